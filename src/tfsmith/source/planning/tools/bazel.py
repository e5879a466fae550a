"""Chooses Bazel and its JDK: an installed one, a download, conda-forge's, or a bootstrap."""

import re

import msgspec

from tfsmith import releases, versions
from tfsmith.host import programs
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
    version = _version(builder)
    installed = _installed(builder)
    reason = _reason(builder, version, installed)
    if recipe.jdk.value:
        _jdk(builder, recipe.jdk.value, "this version of Bazel does not include a JDK")
    user_root = f"--output_user_root={builder.work}/bazel"
    if builder.route.bazel:
        prefix = builder.conda([f"bazel={version}"], reason, conda_bazel.INSTALL_BASE)
        where = "conda-forge"
        start = conda_bazel.conda_command(prefix)
    elif installed:
        version = installed.version
        where = str(installed.path)
        start = [str(installed.path), user_root]
    else:
        where, program = _obtain(builder, version, compiler, python)
        start = [program, user_root]
    rests_on_range = installed or recipe.bazel_range.inferred
    fact = recipe.bazel_range if rests_on_range else recipe.bazel
    builder.choose("bazel", f"{version} ({where})", reason, fact)
    builder.tools["bazel"] = version
    return BuildBazel(version, tuple(start))


def _installed(builder: PlanBuilder) -> programs.Bazel | None:
    for bazel in builder.host.bazels:
        runs_here = bazel.version == _runnable_version(builder, bazel.version)
        if runs_here and bazel.version in builder.recipe.bazel_range.value:
            return bazel
    return None


def _reason(builder: PlanBuilder, version: str, installed: programs.Bazel | None) -> str:
    tested = builder.recipe.bazel.value
    accepted = builder.recipe.bazel_range.value
    reason = f"{builder.release} was tested with {tested} and takes {accepted}"
    if not builder.request.bazel and version != (builder.route.bazel or tested):
        reason += f"; macOS 26 needs {version}"
    if builder.host.bazels and not installed:
        refused = ", ".join(each.version for each in builder.host.bazels)
        reason += f", which rules out the installed {refused}"
    return reason


def _version(builder: PlanBuilder) -> str:
    recipe = builder.recipe
    default = builder.route.bazel or _runnable_version(builder, recipe.bazel.value)
    version = builder.request.bazel
    if not version:
        return default
    if not re.fullmatch(r"\d+\.\d+(\.\d+)?", version):
        builder.problems.append(diagnose("unknown-bazel", version=version))
        return default
    if version.count(".") == 1:
        version += ".0"
    accepted = recipe.bazel_range.value
    if version in accepted:
        return version
    problem = "bazel-too-old" if accepted.starts_after(version) else "bazel-too-new"
    facts = {"bazel": version, "release": builder.release, "needed": accepted}
    fix = f"leave out --bazel, and tfsmith provisions {default}"
    builder.problems.append(diagnose(problem, (), fix, **facts))
    return default


def _runnable_version(builder: PlanBuilder, version: str) -> str:
    """Return this version, or on macOS the first of its series that macOS 26 can run."""
    first = FOR_MACOS_26.get(versions.major(version))
    if builder.system != "macos" or not first:
        return version
    too_early = version not in Range(first)
    if too_early and first in builder.recipe.bazel_range.value:
        return first
    return version


def _obtain(
    builder: PlanBuilder, version: str, compiler: BuildCompiler, python: str
) -> tuple[str, str]:
    """Provision a Bazel. Returns where it comes from, in words, and the program."""
    platform = builder.host.platform
    entry = f"bazel/{version}-{platform.system}-{platform.machine}"
    folder = f"{CACHE}/{entry}"
    program = f"{folder}/bazel"
    if builder.windows:
        program += ".exe"
    if obstacle := _why_no_binary(builder, version):
        title = f"Bootstrap Bazel {version}"
        where = f"bootstrapped, as {obstacle}"
        steps = _bootstrap(builder, version, folder, program, compiler, python)
    else:
        title = f"Get Bazel {version}"
        where = "official download"
        steps = _official(builder, version, folder, program)
    if not builder.windows:
        steps += (Run(("chmod", "+x", program), folder),)
    builder.provisions.append(Stage(title, where, steps, entry))
    return where, program


def _official(builder: PlanBuilder, version: str, folder: str, program: str) -> tuple[Step, ...]:
    platform = builder.host.platform
    file = releases.bazel_download(version, platform.system, platform.machine)
    fetch = _download(builder, file)
    if file.kind != "installer":
        return fetch, Copy(fetch.path, program)
    # An installer is a shell script with a zip file at its end.
    builder.programs |= {"unzip", "which"}
    install = Run(("bash", fetch.path, f"--prefix={folder}"), folder, _java_home(builder))
    return fetch, install, Copy(f"{folder}/lib/bazel/bin/bazel-real", program)


def _why_no_binary(builder: PlanBuilder, version: str) -> str | None:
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
    fetch = _download(builder, releases.bazel_dist(version))
    dist = f"{folder}/dist"
    env = dict(_java_home(builder))
    env["PATH"] = f"{python.rpartition('/')[0]}:{PATH}"
    if compiler.cc:
        env |= {"CC": compiler.cc, "CXX": compiler.cxx}
    # From 0.20 on, the bootstrap would download a JDK unless it is told to use the local one.
    if version_key(version) >= (5,):
        env["EXTRA_BAZEL_ARGS"] = "--tool_java_runtime_version=local_jdk"
    elif version_key(version) >= (0, 20):
        env["EXTRA_BAZEL_ARGS"] = "--host_javabase=@local_jdk//:jdk"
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
    installed = [each for each in builder.host.jdks if str(each.major) == major]
    if installed:
        home = where = str(installed[0].home)
    else:
        home = _provision_jdk(builder, major, reason)
        where = "conda-forge"
    builder.env["JAVA_HOME"] = home
    builder.choose("jdk", f"{major} ({where})", reason, builder.recipe.jdk)
    builder.tools["jdk"] = major


def _provision_jdk(builder: PlanBuilder, major: str, reason: str) -> str:
    """Provision conda-forge's JDK, and return its home."""
    prefix = builder.conda([f"openjdk={major}"], reason)
    if int(major) <= 8:
        return prefix
    if builder.windows:
        return f"{prefix}/Library/lib/jvm"
    return f"{prefix}/lib/jvm"


def _java_home(builder: PlanBuilder) -> tuple[tuple[str, str], ...]:
    return tuple((name, value) for name, value in builder.env.items() if name == "JAVA_HOME")


def _download(builder: PlanBuilder, file: releases.Download) -> Download:
    sidecar = file.sha256_url and builder.route.mirrored(file.sha256_url)
    return fetching.download(builder.route.mirrored(file.url), file.sha256, sidecar)
