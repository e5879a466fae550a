"""What the targets of one runtime share, whether they make a wheel or a library."""

from collections.abc import Iterator

from tfsmith.problems import Diagnosis
from tfsmith.releases import Range, selective
from tfsmith.source import cuts
from tfsmith.source.cuts import Cut
from tfsmith.source.planning.builder import PlanBuilder
from tfsmith.source.planning.targets.interface import Target, missing_fast_path

# Upstream's release notes: the stock binaries for Linux have XLA from 1.12. Those for Windows and
# macOS have it only from when it is on by default.
STOCK_XLA = Range("1.12")
# Read in 2.14.1 and in a tree of 2023: their C API's resolver has no default delegate.
UNAPPLIED_DELEGATE = Range("2.12", "2.14")
LITERT = "today's LiteRT"


def without_llvm(target: Target, *own: str) -> tuple[Cut, ...]:
    """Return these cuts, with those that every build of TensorFlow without LLVM takes."""
    names = ["optimizer", "cloud", *own]
    if not target.request.onednn:
        names.append("onednn")
    if target.processor.runs_here:
        names.append("tools")
    return cuts.named(*names)


class TensorFlowTarget(Target):
    """A result that holds TensorFlow's own runtime."""

    def cuts(self) -> tuple[Cut, ...]:
        return () if self.route.has_llvm else without_llvm(self, "llvm")

    def debug_folders(self) -> tuple[str, ...]:
        # Symbols for all of TensorFlow overflow the linker's 32-bit offsets.
        return ("tensorflow/c", "tensorflow/core/common_runtime", "tensorflow/core/framework")

    def slower(self, builder: PlanBuilder) -> Iterator[Diagnosis]:
        cut = bool(self.cuts())
        if cut and builder.machine == "x86_64" and self.lacks_unasked(builder, "mkl"):
            effect = "large matrix products and convolutions can take longer"
            fix = "build on that machine, with --mkl" if self.request.cross else "add --mkl"
            yield missing_fast_path("oneDNN", effect, fix)
        stock_has_xla = builder.system == "linux" and builder.release in STOCK_XLA
        if not cut and stock_has_xla and self.lacks_unasked(builder, "xla"):
            yield missing_fast_path("XLA", "nothing can be compiled with it", "add --with xla")


class LiteTarget(Target):
    """A result that holds TensorFlow Lite. `applies_xnnpack` says that it does so unasked."""

    applies_xnnpack = False

    def cost(self) -> str:
        return "lite"

    def debug_folders(self) -> tuple[str, ...]:
        return ("tensorflow/lite/c", "tensorflow/lite/core")

    def slower(self, builder: PlanBuilder) -> Iterator[Diagnosis]:
        if self.lacks_unasked(builder, "xnnpack"):
            effect = "float and int8 models take several times as long as with LiteRT"
            fix = "add --with xnnpack" if "xnnpack" in builder.features else "build 2.14 or later"
            yield missing_fast_path("XNNPACK", effect, fix, LITERT)
        if not builder.features.get("xnnpack"):
            return
        if not self.applies_xnnpack and builder.release in UNAPPLIED_DELEGATE:
            effect = "this release's C API uses XNNPACK only if your program creates the delegate"
            fix = (
                "call TfLiteXNNPackDelegateCreate, or build 2.14.1 with --for MODEL or --from"
                " debian"
            )
            yield missing_fast_path("XNNPACK by default", effect, fix, LITERT)
        if not self.route.own_lite:
            yield from self._undelegated()

    def _undelegated(self) -> Iterator[Diagnosis]:
        selection = self.selection
        known = selective.undelegated(self.recipe.release)
        ops = [op for op in known if not selection or op in selection.kernels]
        if ops:
            effect = "transformers have these ops, which run on slower kernels here"
            fix = "time your model: build with --for MODEL"
            yield missing_fast_path(f"XNNPACK for {', '.join(ops)}", effect, fix, LITERT)
        may_be_dynamic = not selection or any(model.dynamic_range for model in selection.models)
        if known and may_be_dynamic:
            effect = "layers with int8 weights and float inputs run on slower kernels here"
            fix = "build 2.14.1 with --from debian, or convert such a model to full int8"
            yield missing_fast_path("XNNPACK for dynamic-range quantization", effect, fix, LITERT)
