"""Says by name what `--from debian` cannot build."""

import re

from tfsmith.host.platforms import Platform
from tfsmith.problems import Diagnosis, TfsmithError, diagnose
from tfsmith.releases import Range, Release
from tfsmith.source.request import BuildRequest
from tfsmith.source.routes.debian.pins import Pins
from tfsmith.source.routes.upstream import MissingDependency

_STUB_TARGET = re.compile(r"no such (?:target|package) '@([\w.-]+)//")


def refusals(
    pins: Pins, request: BuildRequest, release: Release, platform: Platform
) -> list[Diagnosis]:
    """Return the reasons that can be known before Bazel starts."""
    found = []

    def refuse(what: str, why: str, fix: str | None = None) -> None:
        found.append(diagnose("debian-cannot-build", [why], fix, what=what))

    if release.version != pins.release:
        fix = f"build {pins.release}, or leave out --from debian"
        refuse(f"TensorFlow {release.version}", f"Debian has only {pins.release}", fix)
    features = {"xnnpack", "mkl"} if request.kind.engine == "tensorflow" else {"xnnpack"}
    options = [f"--with {name}" for name in request.enable if name.lower() not in features]
    if request.cuda and not request.label:
        options.insert(0, "--cuda")
    for option in options:
        refuse(option, "its libraries are not among the pinned inputs")
    old = platform.glibc and platform.glibc not in Range(pins.glibc)
    if (platform.system, platform.machine) != ("linux", "x86_64") or old:
        why = f"it works on x86-64 Linux with glibc {pins.glibc} or later"
        cross = "build on x86-64 Linux: `plan --cross linux/aarch64` shows that cross build"
        is_arm = (platform.system, platform.machine) == ("linux", "aarch64")
        fix_there = cross if is_arm and "cross" in request.kind.takes else None
        refuse(f"on {platform.distro or platform.system}/{platform.machine}", why, fix_there)
    return found


def dropped(error: TfsmithError) -> TfsmithError:
    """Return the error in this route's terms, if it is for a file that has left Debian's pool."""
    first = error.diagnoses[0]
    if first.id == "download-missing" and "/pool/main/" in first.summary:
        file = first.summary.split()[0].rpartition("/")[2]
        return TfsmithError.of("debian-file-gone", [first.summary], file=file)
    return error


def unpinned(pins: Pins, log: str, refused: str | None) -> MissingDependency | None:
    """Return the error for a repository that Bazel was `refused`, or that is only a stub here."""
    stub = _STUB_TARGET.search(log)
    stubs = {name for name, each in pins.groups["common"].repositories.items() if each.macros}
    if missing := refused or (stub[1] if stub and stub[1] in stubs else None):
        why = f"it needs the repository {missing}, which is not among the pinned inputs"
        return MissingDependency(diagnose("debian-cannot-build", [why], what="this target"))
    return None
