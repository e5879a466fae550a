"""Gathers the facts of this machine that one request depends on, and no others."""

import os
import shutil
import socket
from pathlib import Path

from msgspec.structs import astuple, replace

from tfsmith import cache, disk
from tfsmith.host import compilers, cpus, gpus, platforms, programs, pythons, resources, speed
from tfsmith.host.windows import msys2 as msys2_folder
from tfsmith.host.windows import visual_studios
from tfsmith.problems import TfsmithError
from tfsmith.releases import Recipe
from tfsmith.source import routes
from tfsmith.source.planning.builder import Host
from tfsmith.source.planning.tools.compiler import accepts
from tfsmith.source.request import BuildRequest
from tfsmith.source.steps import Variables
from tfsmith.toolchain import indexes

_PROGRAMS = ("bash", "g++", "git", "patch", "unzip", "zip", "which", "qemu-x86_64", "wine")


def elsewhere(request: BuildRequest, platform: platforms.Platform, recipe: Recipe) -> Host:
    """Return the little that is known of a machine that `--platform` names."""
    host = Host(platform, here=False)
    if python := _python(request, recipe, search=False):
        host = replace(host, python_version=python.minor)
    return host


def here(request: BuildRequest, platform: platforms.Platform, recipe: Recipe) -> Host:
    """Return this machine's facts. Raises TfsmithError for a named tool that does not run."""
    python = _python(request, recipe, search=True)
    host = Host(
        platform,
        here=True,
        cache=str(cache.root()),
        cores=resources.cores(),
        relative_time=speed.relative_time(),
        memory=resources.memory(),
        free_disk=resources.free_disk(cache.root()),
        cpu_features=cpus.current().features,
        loopback=_has_loopback(),
        own_pypi="index-url" in indexes.configured(),
        variables=_feature_variables(recipe),
    )
    if python:
        has_headers = _has_headers(python)
        host = replace(
            host, python=python, python_version=python.minor, python_has_headers=has_headers
        )
    if platform.system == "windows":
        host = replace(host, studios=visual_studios(), msys2=msys2_folder(), symlinks=_can_link())
    else:
        host = _with_compilers(host, request, recipe)
    if not (routes.of(request).bazel or request.bazel):
        host = replace(host, bazels=programs.bazels())
    if recipe.jdk.value:
        host = replace(host, jdks=programs.jdks())
    if request.cuda:
        host = replace(host, gpus=gpus.gpus(), toolkits=gpus.cuda_toolkits())
    host = _with_programs(host, recipe)
    if request.site.self_contained:
        host = _without_own_tools(host)
    return host


def _feature_variables(recipe: Recipe) -> Variables:
    """Return those of the user's variables that an optional feature needs."""
    names: list[str] = []
    for feature in recipe.features.value:
        names += feature.needs
    return tuple((name, os.environ[name]) for name in names if name in os.environ)


def _with_compilers(host: Host, request: BuildRequest, recipe: Recipe) -> Host:
    found = _compilers(request, recipe)
    # Without CUDA, the search stops at the one that will be used.
    usable = found if request.cuda else found[-1:]
    digests = tuple((str(each.cc), disk.digest(each.cc)) for each in usable)
    return replace(host, compilers=found, digests=digests)


def _with_programs(host: Host, recipe: Recipe) -> Host:
    wanted = set(_PROGRAMS)
    for packages in (recipe.system_packages.value, recipe.wheel_packages.value):
        for listed in astuple(packages):
            wanted.update(program for program, _ in listed)
    search = None
    if host.msys2:
        search = str(host.msys2 / "usr/bin")
    found = frozenset(name for name in wanted if _has(name, search))
    return replace(host, programs=found, system_python=_has("python", search))


def _without_own_tools(host: Host) -> Host:
    """Hide the tools that a bundle brings, so that both of its machines make the same plan."""
    return replace(host, python=None, bazels=(), jdks=(), programs=host.programs - {"patchelf"})


def _has(program: str, search: str | None) -> bool:
    if "python" in program:
        # Some of Bazel's actions get only the system's own PATH, and look for Python there.
        search = os.defpath
    return bool(shutil.which(program, path=search))


def _can_link() -> bool:
    """Try a symbolic link, which Windows allows only in developer mode or to an administrator."""
    import tempfile

    with tempfile.TemporaryDirectory() as folder:
        try:
            Path(folder, "link").symlink_to(folder)
        except OSError:
            return False
    return True


def _has_loopback() -> bool:
    """Return whether the loopback interface is up. In a new network namespace it is not."""
    try:
        with socket.socket(type=socket.SOCK_DGRAM) as probe:
            probe.connect(("127.0.0.1", 1))  # finds a route, and sends nothing
    except OSError:
        return False
    return True


def _python(request: BuildRequest, recipe: Recipe, *, search: bool) -> pythons.Python | None:
    """Return the Python that was asked for, or else the active one if the release accepts it.

    Failing both, it is an installed one of the newest version that the release accepts. Without
    `search`, none is looked for by its version.
    """
    spec = request.python
    accepted = recipe.python.value
    if spec and not pythons.VERSION.fullmatch(spec):
        return _named_python(spec)
    if not spec:
        active = pythons.describe(pythons.active())
        if active and active.minor in accepted:
            return active
    version = spec or accepted.high
    if search and version:
        return pythons.find(version)
    return None


def _named_python(spec: str) -> pythons.Python:
    path = pythons.named(spec)
    python = path and pythons.describe(path)
    if not python:
        raise TfsmithError.of("python-not-found", spec=spec)
    return python


def _has_headers(python: pythons.Python) -> bool:
    folder = python.path.resolve().parent
    found = folder.parent.glob(f"include/python{python.minor}*/Python.h")
    return any(found) or python.path.suffix == ".exe"


def _compilers(request: BuildRequest, recipe: Recipe) -> tuple[compilers.Compiler, ...]:
    """Return the installed compilers, up to the first that fits, as each costs a process."""
    if request.compiler:
        if "=" in request.compiler:  # a version to provision
            return ()
        named = compilers.describe(Path(shutil.which(request.compiler) or request.compiler))
        if not named:
            fix = "give --compiler a gcc or clang that runs, or a version such as gcc=12"
            raise TfsmithError.of("compiler-missing", fix=fix, compiler=request.compiler)
        return (named,)
    found = []
    for compiler in compilers.candidates():
        found.append(compiler)
        # Which will do with CUDA depends on its version, which is not chosen yet.
        if not request.cuda and accepts(request, recipe, None, compiler.family, compiler.version):
            break
    return tuple(map(_canonical, found))


def _canonical(compiler: compilers.Compiler) -> compilers.Compiler:
    """Resolve the links in a compiler's folder, as its path is in every one of Bazel's keys.

    Otherwise the order of PATH would decide between /bin and /usr/bin.
    """
    cc = compiler.cc.parent.resolve() / compiler.cc.name
    cxx = compiler.cxx.parent.resolve() / compiler.cxx.name
    return replace(compiler, cc=cc, cxx=cxx)
