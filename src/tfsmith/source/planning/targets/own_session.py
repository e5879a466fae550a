"""libtensorflow with the session C API, and only the kernels of some models."""

from typing import ClassVar

from tfsmith.host import platforms
from tfsmith.releases import Recipe, selective
from tfsmith.source.cuts import Cut
from tfsmith.source.planning.builder import PlanBuilder
from tfsmith.source.planning.targets import programs
from tfsmith.source.planning.targets.engines import TensorFlowTarget, without_llvm
from tfsmith.source.planning.targets.interface import Tools, Verification
from tfsmith.source.planning.targets.own_library import OwnLibrary
from tfsmith.source.request import BuildRequest, kinds
from tfsmith.source.selective.needs import Selection

_SEMAPHORE = ("init", "p", "p_with_deadline", "v")  # what windows_semaphore.cc replaces


class OwnSession(OwnLibrary, TensorFlowTarget):
    """It needs no LLVM, on any route."""

    names: ClassVar = {"linux": "libtensorflow.so.2", "windows": "tensorflow.dll"}
    api = "c"

    def cost(self) -> str:
        return "library"

    @classmethod
    def builds(cls, request: BuildRequest, recipe: Recipe, selection: Selection | None) -> bool:
        return request.kind is kinds.CLIB and selection is not None

    def _runtime(self) -> selective.SessionRuntime:
        runtime = selective.session_runtime(self.recipe.release, self.recipe.system)
        assert runtime
        return runtime

    def cuts(self) -> tuple[Cut, ...]:
        cross = self.request.cross
        if cross and platforms.destination(cross).system == "windows":
            return without_llvm(self, "session", "mingw")
        return without_llvm(self, "session")

    def configure(self, builder: PlanBuilder) -> tuple[str, ...]:
        runtime = self._runtime()
        files = {"BUILD": "clib.BUILD.jinja"}
        if builder.result_system == "windows":
            files["windows_semaphore.cc"] = "windows_semaphore.cc"
            renames = (f"-Dnsync_mu_semaphore_{name}=unused_{name}" for name in _SEMAPHORE)
            builder.building.append(f"--per_file_copt=nsync_semaphore_mutex@{','.join(renames)}")
        label = self.write_package(builder, files, runtime=runtime, separable=runtime.separable)
        builder.choose("target", self.request.target, "the C API with only these kernels")
        return (label,)

    def headers(self, builder: PlanBuilder) -> tuple[str, ...]:
        return self._runtime().headers

    def verify(self, builder: PlanBuilder, tools: Tools, product: str) -> Verification:
        assert self.selection
        return programs.run_models(builder, tools, product, self.selection, None)
