"""`--from debian`: the same pipeline, fed from Debian, conda-forge and PyPI."""

from msgspec.structs import replace

from tfsmith import credentials, releases
from tfsmith.credentials import Login
from tfsmith.host import platforms
from tfsmith.host.platforms import Platform
from tfsmith.problems import Diagnosis, TfsmithError
from tfsmith.releases import Range, Release, selective
from tfsmith.source.plan import BuildPython
from tfsmith.source.request import BuildRequest, kinds
from tfsmith.source.routes.debian import inputs, interpreter, limits, mirrors, pins
from tfsmith.source.routes.upstream import Dependencies, MissingDependency, Route, Tarball
from tfsmith.source.steps import Stage


class DebianRoute(Route):
    """Every input is pinned in pins.toml, and Bazel itself downloads nothing."""

    name = "--from debian"
    bazel_downloads = False
    own_lite = True
    has_llvm = False

    def __init__(self, request: BuildRequest) -> None:
        super().__init__(request)
        self.pins = pins.load(request.pins)
        self.bazel = self.pins.bazel
        self.disk_gb = 20 if request.whole else 5
        versions = dict(self.pins.compilers)
        # clang is too large to send to a worker, and nvcc and a cross gcc have their own.
        row = self._cross_build()
        if request.site.remote_executor or request.cuda or (row and row.gcc):
            versions.pop("clang", None)
        self.compilers = {family: Range.parse(version) for family, version in versions.items()}
        self.quick_clang = versions.get("clang")

    def _cross_build(self) -> selective.CrossBuild | None:
        if not self.request.cross:
            return None
        rows = selective.cross_builds(releases.resolve(self.pins.release), "linux")
        return rows.get(str(platforms.destination(self.request.cross)))

    def pinned(self) -> BuildRequest:
        return replace(self.request, pins=self.pins.revision)

    def as_stored(self) -> BuildRequest:
        # The first revision was not recorded. It had no XNNPACK.
        if self.request.pins:
            return self.request
        return replace(self.request, pins=1, disable=(*self.request.disable, "xnnpack"))

    def is_tested(self) -> bool:
        return not self.request.label

    def other_ways(self) -> str:
        return "set HTTPS_PROXY, or give --mirror a Debian mirror that this machine reaches"

    def logins(self) -> tuple[Login, ...]:
        found = (credentials.split(url)[1] for url in mirrors.configured())
        return (*super().logins(), *filter(None, found))

    def source(self, release: Release) -> Tarball:
        if release.version != self.pins.release:
            asked = self.request.platform
            platform = platforms.parse(asked) if asked else platforms.current()
            raise TfsmithError(*self.refusals(release, platform))
        download = inputs.download(self.pins, "tensorflow", self.request.mirror)
        if self.request.sha256 not in (None, download.sha256):
            evidence = [f"expected  {self.request.sha256}", f"pinned    {download.sha256}"]
            fix = "leave out --sha256: Debian's tarball is checked against its pinned hash"
            raise TfsmithError.of("checksum-mismatch", evidence, fix, file="Debian's tarball")
        return Tarball(download, f"Debian's tarball of {release.tag}")

    def refusals(self, release: Release, platform: Platform) -> list[Diagnosis]:
        return limits.refusals(self.pins, self.request, release, platform)

    def newer_kernels(self, release: Release) -> tuple[selective.NewerKernel, ...]:
        return selective.newer_kernels(release)

    def python_packages(self) -> tuple[str, ...]:
        return self.pins.pip if self.request.kind is kinds.WHEEL else ()

    def dependencies(
        self, tree: str, work: str, python: BuildPython, *, flex: bool
    ) -> list[Dependencies]:
        archives = inputs.dependencies(self.pins, self._groups(flex), self.request.mirror, tree)
        if self.request.kind is kinds.WHEEL:
            return [archives, interpreter.for_wheel(python, work)]
        return [archives, interpreter.for_tools(python, work)]

    def _groups(self, flex: bool) -> list[str]:
        """Return the groups of pins that the target needs. A label may need either runtime."""
        request, engine = self.request, self.request.kind.engine
        needed = {
            "common": True,
            "lite": engine != "tensorflow" or request.whole,
            "tensorflow": engine != "lite" or flex,
            "tests": engine is None,
            "onednn": engine == "tensorflow" and request.onednn,
            "dll": engine == "tensorflow" and bool(request.cross),
            "whole": request.whole,
            "python": request.kind is kinds.WHEEL,
        }
        groups = [name for name, is_needed in needed.items() if is_needed]
        if needed["lite"] and (row := self._cross_build()):
            groups += row.pins
        return groups

    def emulator(self, program: str) -> tuple[Stage, str]:
        return inputs.emulator(self.pins, self.request.mirror, program)

    def missing_dependency(self, log: str, refused: str | None) -> MissingDependency | None:
        return limits.unpinned(self.pins, log, refused)

    def download_error(self, error: TfsmithError) -> TfsmithError:
        return limits.dropped(error, self.request.mirror)
