"""Gathers the facts of this machine that one request depends on, and no others."""

import os
import shutil
import socket
from pathlib import Path

import msgspec

from tfsmith import cache, disk
from tfsmith.host import compilers, cpus, gpus, platforms, programs, pythons, resources
from tfsmith.host.windows import msys2 as msys2_folder
from tfsmith.host.windows import visual_studios
from tfsmith.problems import TfsmithError
from tfsmith.releases import Recipe
from tfsmith.source import routes
from tfsmith.source.planning.builder import Host
from tfsmith.source.planning.tools.compiler import accepts
from tfsmith.source.request import BuildRequest

_PROGRAMS = ("bash", "g++", "git", "patch", "unzip", "zip", "which", "qemu-x86_64")


def elsewhere(request: BuildRequest, platform: platforms.Platform, recipe: Recipe) -> Host:
    """Return the little that is known of a machine that `--platform` names."""
    python = _python(request, recipe, search=False)
    return Host(platform, here=False, python_version=python.minor if python else None)


def here(request: BuildRequest, platform: platforms.Platform, recipe: Recipe) -> Host:
    """Return this machine's facts. Raises TfsmithError for a named tool that does not run."""
    python = _python(request, recipe, search=True)
    windows = platform.system == "windows"
    msys2 = msys2_folder() if windows else None
    search = str(msys2 / "usr/bin") if msys2 else None
    wanted = {*_PROGRAMS}
    for packages in (recipe.system_packages.value, recipe.wheel_packages.value):
        wanted |= {name for listed in msgspec.structs.astuple(packages) for name, _ in listed}
    found = () if windows else _compilers(request, recipe)
    host = Host(
        platform,
        here=True,
        cache=str(cache.root()),
        cores=resources.cores(),
        memory=resources.memory(),
        free_disk=resources.free_disk(cache.root()),
        python=python,
        python_version=python.minor if python else None,
        python_has_headers=bool(python and _has_headers(python)),
        compilers=found,
        digests=tuple(
            (str(each.cc), disk.digest(each.cc)) for each in found[0 if request.cuda else -1 :]
        ),
        cpu_features=cpus.current().features,
        loopback=_has_loopback(),
        own_pypi="PIP_INDEX_URL" in os.environ,
        bazels=_bazels(request),
        jdks=programs.jdks() if recipe.jdk.value else (),
        gpus=gpus.gpus() if request.cuda else (),
        toolkits=gpus.cuda_toolkits() if request.cuda else (),
        studios=visual_studios() if windows else (),
        msys2=msys2,
        programs=frozenset(name for name in wanted if _has(name, search)),
        symlinks=not windows or _can_link(),
        system_python=_has("python", search),
        variables=tuple(
            (name, os.environ[name])
            for feature in recipe.features.value
            for name in feature.needs
            if name in os.environ
        ),
    )
    return _bare(host) if request.site.self_contained else host


def _bare(host: Host) -> Host:
    """A bundle brings every tool that can be provisioned, so both of its machines plan alike."""
    programs = host.programs - {"patchelf"}
    return msgspec.structs.replace(host, python=None, bazels=(), jdks=(), programs=programs)


def _has(program: str, search: str | None) -> bool:
    """Some of Bazel's actions get only the system's own PATH, and look for Python there."""
    return bool(shutil.which(program, path=os.defpath if "python" in program else search))


def _can_link() -> bool:
    """Windows allows it only in developer mode, or to an administrator."""
    import tempfile

    with tempfile.TemporaryDirectory() as folder:
        try:
            Path(folder, "link").symlink_to(folder)
        except OSError:
            return False
    return True


def _has_loopback() -> bool:
    """A new network namespace has none until someone brings it up."""
    try:
        with socket.socket(type=socket.SOCK_DGRAM) as probe:
            probe.connect(("127.0.0.1", 1))  # finds a route, and sends nothing
    except OSError:
        return False
    return True


def _python(request: BuildRequest, recipe: Recipe, *, search: bool) -> pythons.Python | None:
    """The one asked for; else the active one if the release accepts it; else its newest."""
    spec, accepted = request.python, recipe.python.value
    if spec and not pythons.VERSION.fullmatch(spec):
        path = pythons.named(spec)
        if not (named := path and pythons.describe(path)):
            raise TfsmithError.of("python-not-found", spec=spec)
        return named
    if not spec and (active := pythons.describe(pythons.active())) and active.minor in accepted:
        return active
    version = spec or accepted.high
    return pythons.find(version) if search and version else None


def _has_headers(python: pythons.Python) -> bool:
    folder = python.path.resolve().parent
    found = folder.parent.glob(f"include/python{python.minor}*/Python.h")
    return any(found) or python.path.suffix == ".exe"


def _compilers(request: BuildRequest, recipe: Recipe) -> tuple[compilers.Compiler, ...]:
    """Those found, up to the first that will do: each costs a process."""
    if request.compiler:
        if request.compiler.partition("=")[1]:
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
    """Its path is in every key, and the order of PATH decides between /bin and /usr/bin."""
    cc, cxx = (each.parent.resolve() / each.name for each in (compiler.cc, compiler.cxx))
    return msgspec.structs.replace(compiler, cc=cc, cxx=cxx)


def _bazels(request: BuildRequest) -> tuple[programs.Bazel, ...]:
    return () if routes.of(request).bazel or request.bazel else programs.bazels()
