"""Plans the source and the external repositories, from the pins."""

from collections.abc import Iterator
from pathlib import Path
from urllib.parse import quote

from tfsmith import cache
from tfsmith.host import platforms
from tfsmith.problems import TfsmithError
from tfsmith.releases import Release
from tfsmith.source import fetching
from tfsmith.source.debian import limits, mirrors
from tfsmith.source.debian.pins import Repository, route
from tfsmith.source.request import Request
from tfsmith.source.steps import CACHE, Copy, Download, Link, Stage, Step, Unpack, Write

OVERLAYS = Path(__file__).with_name("repositories")


def source(release: Release, request: Request) -> Download:
    """Return the download of TensorFlow itself. Raises TfsmithError for another release."""
    if release.version != route().release:
        platform = platforms.parse(request.platform) if request.platform else platforms.current()
        raise TfsmithError(*limits.refusals(request, release, platform))
    return _download("tensorflow", request)


def inputs(request: Request, tree: str) -> tuple[list[Stage], list[str]]:
    """Return the stages that make the repositories, and the flags that point Bazel at them."""
    pins = route()
    libraries, prefix = fetching.from_conda(pins.conda, "code generators, and their libraries")
    overlays = {
        file.relative_to(OVERLAYS).as_posix(): file.read_text(encoding="utf-8")
        for file in sorted(OVERLAYS.rglob("*"))
        if file.is_file()
    }
    entry = f"repositories/{pins.release}-{cache.key(pins, overlays, tree)[:8]}"
    folder = f"{CACHE}/{entry}"
    names = dict.fromkeys(each.archive for each in pins.repositories.values() if each.archive)
    steps: list[Step] = [_download(name, request) for name in names]
    for name, repository in pins.repositories.items():
        steps += _lay_out(repository, f"{folder}/{name}", request, tree, prefix)
    steps += [Write(f"{folder}/{name}", text) for name, text in overlays.items()]
    reason = "in place of Bazel's downloads from GitHub and Google"
    flags = [f"--override_repository={name}={folder}/{name}" for name in pins.repositories]
    stage = Stage("Get the dependencies", reason, tuple(steps), entry)
    return [libraries, stage], ["--experimental_repository_disable_download", *flags]


def python_repository(folder: str, interpreter: str) -> tuple[list[Step], str]:
    """Return the files and the flag that give the tree our Python, where it would download one."""
    files = {"WORKSPACE": "", "BUILD": "", "defs.bzl": f'interpreter = "{interpreter}"\n'}
    steps: list[Step] = [Write(f"{folder}/{name}", text) for name, text in files.items()]
    return steps, f"--override_repository=python={folder}"


def _lay_out(
    repository: Repository, folder: str, request: Request, tree: str, prefix: str
) -> Iterator[Step]:
    if repository.archive:
        archive = _download(repository.archive, request).path
        yield Unpack(archive, folder, repository.strip, repository.only)
    yield Write(f"{folder}/WORKSPACE", "")
    if repository.conda:
        yield Link(prefix, f"{folder}/prefix")
    for name, path in repository.from_tree.items():
        yield Copy(f"{tree}/{path}", f"{folder}/{name}")
    for label, macros in repository.macros.items():
        package, _, name = label.partition(":")
        text = "".join(f"def {macro}(*args, **kwargs):\n    pass\n" for macro in macros)
        yield Write(f"{folder}/{package}/{name}".replace("//", "/"), text)
        if package or not repository.archive:
            yield Write(f"{folder}/{package}/BUILD".replace("//", "/"), "")


def _download(name: str, request: Request) -> Download:
    pin = route().archives[name]
    if "://" in pin.file:
        return fetching.download(pin.file, pin.sha256)
    hosts = [request.mirror.rstrip("/")] if request.mirror else mirrors.configured()
    return fetching.download([f"{host}/pool/main/{quote(pin.file)}" for host in hosts], pin.sha256)
