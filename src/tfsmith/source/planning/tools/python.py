"""Chooses the Python to build for, and gives it the release's prerequisites."""

from tfsmith import cache, versions
from tfsmith.problems import diagnose
from tfsmith.source.plan import BuildPython
from tfsmith.source.planning import nearest
from tfsmith.source.planning.builder import PlanBuilder
from tfsmith.source.steps import CACHE, Environment, Stage


def interpreter(environment: str, windows: bool) -> str:
    """Return the interpreter of a virtual environment."""
    return f"{environment}/Scripts/python.exe" if windows else f"{environment}/bin/python"


def choose(builder: PlanBuilder) -> BuildPython:
    """Return the build's Python."""
    recipe, host = builder.recipe, builder.host
    version = _version(builder)
    # Bazel's own Python brings its headers; before it, the build reads the interpreter's.
    if host.python and (host.python_has_headers or recipe.hermetic_python.value):
        base, where = host.python.path.as_posix(), str(host.python.path)
    else:
        why = (
            "the installed one has no Python.h" if host.python else "none is known to be installed"
        )
        prefix = builder.conda([f"python={version}", "pip"], f"Python {version}: {why}")
        base = f"{prefix}/python.exe" if builder.windows else f"{prefix}/bin/python"
        where = "conda-forge"
        if builder.windows:  # where its DLLs are, OpenSSL's among them
            builder.path.append(f"{prefix}/Library/bin")
    accepted = f"{builder.release} takes {recipe.python.value}"
    reason = f"as asked; {accepted}" if builder.request.python else accepted
    builder.choose("python", f"{version} ({where})", reason, recipe.python)
    builder.tools["python"] = version

    wanted = builder.route.python_packages() or recipe.pip.value
    bare = recipe.pip_no_deps.value
    entry = f"venv/build-py{version}-{cache.key(base, wanted, bare)[:8]}"
    folder = f"{CACHE}/{entry}"
    step = Environment(base, version, folder, wanted, bare)
    reason = "they go into a separate environment, so yours is not changed"
    builder.provisions.append(Stage("Install the Python prerequisites", reason, (step,), entry))
    listed = ", ".join([*wanted, *(f"{name} (--no-deps)" for name in bare)])
    builder.choose("pip", listed, "this release's build imports these packages", recipe.pip)

    lib = "Lib" if builder.windows else f"lib/python{version}"
    path = interpreter(folder, builder.windows)
    if variable := recipe.hermetic_python.value:
        builder.env[variable] = version
        builder.loading.append(f"--repo_env={variable}={version}")
    return BuildPython(version, base, path, f"{folder}/{lib}/site-packages")


def _version(builder: PlanBuilder) -> str:
    accepted = builder.recipe.python.value
    newest = accepted.high or "3"
    version = versions.minor(builder.host.python_version or builder.request.python or newest)
    if "." not in version:
        version = "2.7" if version == "2" else newest if version == "3" else f"{version}.0"
    if version not in accepted:
        fix = f"use --python {newest}"
        if other := nearest.release_that(builder.recipe, lambda r: version in r.python.value):
            fix += f", or build {other}, the nearest release that takes Python {version}"
        facts = {"release": builder.release, "python": version, "accepted": accepted}
        builder.problems.append(diagnose("python-unsupported", (), fix, **facts))
    return version
