"""Chooses Bazel and its JDK: an installed one, a download, conda-forge's, or a bootstrap."""

import re

import msgspec

from tfsmith import releases, versions
from tfsmith.problems import TfsmithError, diagnose
from tfsmith.releases import Range, version_key
from tfsmith.source.plan import BuildCompiler
from tfsmith.source.planning.builder import PlanBuilder
from tfsmith.source.routes import fetching
from tfsmith.source.steps import CACHE, PATH, Copy, Download, Remove, Run, Stage, Step, Unpack
from tfsmith.toolchain import bazel as conda_bazel

# Earlier ones link their compiler wrapper with no UUID (bazel pull requests 27463 and 27088).
FOR_MACOS_26 = {"6": "6.6.0", "7": "7.7.0"}


class BuildBazel(msgspec.Struct, frozen=True):
    """A version of Bazel, and the start of its command line."""

    version: str
    start: tuple[str, ...]


def choose(builder: PlanBuilder, compiler: BuildCompiler, python: str) -> BuildBazel:
    """Return the build's Bazel. A bootstrap needs the compiler and an interpreter."""
    recipe = builder.recipe
    accepted, version = recipe.bazel_range.value, _version(builder)
    reason = f"{builder.release} was tested with {recipe.bazel.value} and takes {accepted}"
    usable = (
        each for each in builder.host.bazels if each.version == _running(builder, each.version)
    )
    installed = next((each for each in usable if each.version in accepted), None)
    if not builder.request.bazel and version != (builder.route.bazel or recipe.bazel.value):
        reason += f"; macOS 26 needs {version}"
    if refused := [each.version for each in builder.host.bazels if not installed]:
        reason += f", which rules out the installed {', '.join(refused)}"
    if recipe.jdk.value:
        _jdk(builder, recipe.jdk.value, "this version of Bazel does not include a JDK")
    if builder.route.bazel:
        prefix = builder.conda([f"bazel={version}"], reason, conda_bazel.INSTALL_BASE)
        where, start = "conda-forge", conda_bazel.conda_command(prefix)
    else:
        if installed:
            version, where, program = installed.version, str(installed.path), str(installed.path)
        else:
            where, program = _obtain(builder, version, compiler, python)
        start = [program, f"--output_user_root={builder.work}/bazel"]
    fact = recipe.bazel_range if installed or recipe.bazel_range.inferred else recipe.bazel
    builder.choose("bazel", f"{version} ({where})", reason, fact)
    builder.tools["bazel"] = version
    return BuildBazel(version, tuple(start))


def _version(builder: PlanBuilder) -> str:
    recipe, asked = builder.recipe, builder.request.bazel
    default = builder.route.bazel or _running(builder, recipe.bazel.value)
    if not asked:
        return default
    if not re.fullmatch(r"\d+\.\d+(\.\d+)?", asked):
        builder.problems.append(diagnose("unknown-bazel", version=asked))
        return default
    accepted = recipe.bazel_range.value
    version = asked if asked.count(".") == 2 else f"{asked}.0"
    if version in accepted:
        return version
    old = version_key(version) < version_key(accepted.low or "")
    facts = {"bazel": version, "release": builder.release, "needed": accepted}
    fix = f"leave out --bazel, and tfsmith provisions {default}"
    builder.problems.append(diagnose("bazel-too-old" if old else "bazel-too-new", (), fix, **facts))
    return default


def _running(builder: PlanBuilder, version: str) -> str:
    """Returns this version, or on macOS the first of its series that macOS 26 runs."""
    first = FOR_MACOS_26.get(versions.major(version)) if builder.system == "macos" else None
    later = first and first in builder.recipe.bazel_range.value and version not in Range(first)
    return first if first and later else version


def _obtain(
    builder: PlanBuilder, version: str, compiler: BuildCompiler, python: str
) -> tuple[str, str]:
    """Returns where it comes from, in words, and the program."""
    platform = builder.host.platform
    entry = f"bazel/{version}-{platform.system}-{platform.machine}"
    folder = f"{CACHE}/{entry}"
    program = f"{folder}/bazel.exe" if builder.windows else f"{folder}/bazel"
    steps: tuple[Step, ...]
    if obstacle := _no_binary(builder, version):
        title, where = f"Bootstrap Bazel {version}", f"bootstrapped, as {obstacle}"
        steps = _bootstrap(builder, version, folder, program, compiler, python)
    else:
        title, where = f"Get Bazel {version}", "official download"
        official = releases.bazel_download(version, platform.system, platform.machine)
        fetch = _download(builder, official)
        steps = (fetch, Copy(fetch.path, program))
        if official.kind == "installer":  # a shell script with a zip file at its end
            builder.programs |= {"unzip", "which"}
            install = Run(("bash", fetch.path, f"--prefix={folder}"), folder, _env(builder))
            steps = (fetch, install, Copy(f"{folder}/lib/bazel/bin/bazel-real", program))
    if not builder.windows:
        steps += (Run(("chmod", "+x", program), folder),)
    builder.provisions.append(Stage(title, where, steps, entry))
    return where, program


def _no_binary(builder: PlanBuilder, version: str) -> str | None:
    platform = builder.host.platform
    try:
        releases.bazel_download(version, platform.system, platform.machine)
    except TfsmithError:
        return f"it has no binary for {platform.machine}"
    floor = releases.bazel_min_glibc(version).value
    if platform.glibc and platform.glibc not in Range(floor):
        return f"its binary needs glibc {floor} and the system has {platform.glibc}"
    return None


def _bootstrap(
    builder: PlanBuilder,
    version: str,
    folder: str,
    program: str,
    compiler: BuildCompiler,
    python: str,
) -> tuple[Step, ...]:
    _jdk(builder, releases.bazel_jdk(version), "to bootstrap Bazel, and to run it")
    builder.programs |= {"zip", "unzip", "which"}
    fetch, dist = _download(builder, releases.bazel_dist(version)), f"{folder}/dist"
    env = dict(_env(builder)) | {"PATH": f"{python.rpartition('/')[0]}:{PATH}"}
    if compiler.cc:
        env |= {"CC": compiler.cc, "CXX": compiler.cxx}
    if version_key(version) >= (0, 20):  # from here on it would download a JDK
        flag = "--host_javabase=@local_jdk//:jdk"
        env["EXTRA_BAZEL_ARGS"] = (
            flag if version_key(version) < (5,) else "--tool_java_runtime_version=local_jdk"
        )
    return (
        fetch,
        Unpack(fetch.path, dist),
        Run(("bash", "compile.sh"), dist, tuple(env.items())),
        Copy(f"{dist}/output/{program.rpartition('/')[2]}", program),
        Remove(dist),
    )


def _jdk(builder: PlanBuilder, major: str, reason: str) -> None:
    if "jdk" in builder.tools:
        return
    found = next((each for each in builder.host.jdks if str(each.major) == major), None)
    home = str(found.home) if found else builder.conda([f"openjdk={major}"], reason)
    if not found and int(major) > 8:
        home += "/Library/lib/jvm" if builder.windows else "/lib/jvm"
    builder.env["JAVA_HOME"] = home
    where = home if found else "conda-forge"
    builder.choose("jdk", f"{major} ({where})", reason, builder.recipe.jdk)
    builder.tools["jdk"] = major


def _env(builder: PlanBuilder) -> tuple[tuple[str, str], ...]:
    return tuple((name, value) for name, value in builder.env.items() if name == "JAVA_HOME")


def _download(builder: PlanBuilder, file: releases.Download) -> Download:
    sidecar = builder.route.mirrored(file.sha256_url) if file.sha256_url else None
    return fetching.download(builder.route.mirrored(file.url), file.sha256, sidecar)
