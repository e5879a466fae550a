"""The builds of each release that are known to have succeeded, and what a build costs."""

import msgspec

from tfsmith import versions
from tfsmith.releases import table
from tfsmith.releases.facts import Recipe, Release

CUDA_FACTOR = 1.6


class Build(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A build that is known to have succeeded.

    `version` is the compiler's major version, and `cuda` is None in a build for the CPU alone.
    With `cpu_too`, the same makers built it without CUDA as well.
    """

    name: str
    compiler: str
    version: str
    cuda: str | None = None
    cpu_too: bool = False
    targets: tuple[str, ...] = ("wheel",)

    @property
    def tools(self) -> str:
        """Its compiler and CUDA, in words."""
        compiler = f"{self.compiler} {self.version}".strip()
        if self.cuda:
            return f"{compiler} and CUDA {self.cuda}"
        return compiler

    def differences(self, other: "Build") -> list[str]:
        """Return which of "compiler", "version" and "cuda" differ in another build."""
        same = {
            "compiler": self.compiler == other.compiler,
            "version": self.version in ("", other.version),
            "cuda": self.cuda == other.cuda or (self.cpu_too and not other.cuda),
        }
        return [name for name, holds in same.items() if not holds]


class Cost(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The hours that one core would take, and their basis. costs.toml describes the rest."""

    core_hours: float
    basis: str
    onednn_hours: float = 0
    plain_factor: float = 1


def builds(recipe: Recipe, machine: str, target: str) -> list[Build]:
    """Return the published builds of a target, for the recipe's minor release and system."""
    if machine != "x86_64":
        return []
    found = []
    for name in ("published", "reported"):
        for row in table.rows(table.load(name)["builds"], recipe.release.version, recipe.system):
            found += msgspec.convert(row, list[Build])
    is_documented = recipe.compiler.source.startswith("tensorflow/docs")
    if is_documented and not recipe.compiler.inferred:
        found.append(_tested_configuration(recipe))
    return [build for build in found if target in build.targets]


def _tested_configuration(recipe: Recipe) -> Build:
    name = "the tested configuration in upstream's install guide"
    compiler = recipe.compiler.value
    cuda = recipe.cuda.value and versions.minor(recipe.cuda.value)
    return Build(name, compiler.family, versions.major(compiler.version), cuda, cpu_too=True)


def cost(release: Release, kind: str) -> Cost:
    """Return the cost of a kind of build, as costs.toml names them."""
    return msgspec.convert(table.rows(table.load("costs")[kind], release.version)[-1], Cost)
