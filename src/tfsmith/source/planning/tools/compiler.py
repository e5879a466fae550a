"""Chooses the C++ compiler, and makes sure that Bazel's actions use it."""

import re

from tfsmith.problems import diagnose
from tfsmith.releases import Recipe, compilers
from tfsmith.source import routes
from tfsmith.source.plan import BuildCompiler
from tfsmith.source.planning.builder import PlanBuilder
from tfsmith.source.planning.tools import precompiled, relocatable_toolchain
from tfsmith.source.request import BuildRequest
from tfsmith.toolchain import conda, conda_compilers
from tfsmith.versions import Range, major, version_key

LLD = "lld=18"


def ranges(request: BuildRequest, recipe: Recipe, cuda: str | None) -> compilers.Accepted:
    """Return the versions of each family that can do this build, with this version of CUDA."""
    if pinned := routes.of(request).compilers:
        return pinned
    found: dict[str, Range] = {each.family: each.range for each in recipe.compilers.value}
    if cuda and not recipe.hermetic_cuda.value and "gcc" in found:
        return compilers.narrowed({"gcc": found["gcc"]}, compilers.for_cuda(cuda))
    if cuda and recipe.hermetic_cuda.value:
        return {family: span for family, span in found.items() if family == "clang"}
    return found


def accepts(
    request: BuildRequest, recipe: Recipe, cuda: str | None, family: str, version: str
) -> bool:
    """Return whether this compiler can do this build."""
    return compilers.verdict(ranges(request, recipe, cuda), family, version) == "fits"


def choose(builder: PlanBuilder) -> BuildCompiler:
    """Return the compiler for Linux or macOS."""
    request, recipe = builder.request, builder.recipe
    spans = ranges(request, recipe, builder.cuda)
    takes = _in_words(spans)
    reason = f"{builder.route.name or builder.release} takes {takes}"
    if builder.cuda:
        reason += f" with CUDA {builder.cuda}"
    if request.compiler:
        compiler, reason = _asked_for(builder, spans), f"as asked; {reason}"
    elif builder.route.quick_clang:
        compiler = _provision(builder, "clang", builder.route.quick_clang)
        reason += "; this clang compiles in half the time, and makes faster kernels"
    elif recipe.hermetic_clang.value and builder.system == "linux":
        compiler = BuildCompiler("clang", recipe.compiler.value.version)
        reason = "Bazel downloads the Clang that this release was tested with"
        if request.kind.product == "library":
            builder.programs.add("g++")  # to link the program that verifies the library
    elif installed := _installed(builder):
        compiler = installed
    elif builder.system == "macos":
        fix = "xcode-select --install"
        builder.blockers.append(diagnose("compiler-missing", (), fix, compiler="Apple's Clang"))
        compiler = BuildCompiler("xcode", "")
    else:
        family = "gcc" if "gcc" in spans else "clang"
        tested = recipe.compiler.value
        version = spans[family].high or (tested.version if tested.family == family else None)
        reason += _why_provisioned(builder)
        compiler = _provision(builder, family, major(version or str(spans[family].low)))
    where = "conda-forge" if compiler.prefix else compiler.cc or "found by Bazel"
    name = f"{compiler.family} {compiler.version}".strip()
    fact = None if builder.route.compilers else recipe.compilers
    builder.choose("compiler", f"{name} ({where})", reason, fact)
    builder.tools[compiler.family] = compiler.version
    return compiler


def apply(builder: PlanBuilder, compiler: BuildCompiler, bazel: str, python: str) -> None:
    """Tell configure and Bazel of the compiler."""
    clang = str(int(compiler.family == "clang" and bool(compiler.cc)))
    builder.answer(TF_NEED_CLANG=clang)
    if not compiler.cc or compiler.family == "xcode":
        return
    builder.env |= {"CC": compiler.cc, "CXX": compiler.cxx}
    if compiler.family == "clang":
        builder.answer(CLANG_COMPILER_PATH=compiler.cc, CLANG_CUDA_COMPILER_PATH=compiler.cc)
    else:
        builder.answer(GCC_HOST_COMPILER_PATH=compiler.cc)
    if builder.recipe.hermetic_clang.value:
        builder.building.append("--config=clang_local")
    if builder.cuda and compiler.family == "clang":
        _give_lld(builder)
    if not compiler.prefix:
        return
    # Bazel's own toolchain looks for ar and ld under these plain names.
    tools = f"{compiler.prefix}/{builder.host.platform.machine}-conda-linux-gnu/bin"
    builder.path.append(tools)
    runtime = "-lstdc++"
    if not _system_runtime_suffices(builder, compiler):
        runtime = "-l:libstdc++.a"
        builder.env["BAZEL_LINKLIBS"] = "-l%:libstdc++.a:-lm"
        builder.choose(
            "libstdc++", "linked statically", "the system's copy may be older than the compiler"
        )
    relocatable_toolchain.apply(builder, compiler, runtime, bazel)
    if compiler.quick:
        precompiled.apply(builder, python, f"{builder.work}/{relocatable_toolchain.REPOSITORY}")


def _give_lld(builder: PlanBuilder) -> None:
    """--config=cuda_clang links with lld, which neither a system's clang nor conda's comes with."""
    prefix = builder.conda([LLD], "a CUDA build with clang uses this linker")
    builder.launchers["ld.lld"] = (f"{prefix}/bin/ld.lld",)


def _system_runtime_suffices(builder: PlanBuilder, compiler: BuildCompiler) -> bool:
    """The result, and the tools that the build makes for itself, run on the system's libstdc++."""
    found = [each.version for each in builder.host.compilers if each.family == "gcc"]
    system = builder.host.platform.gcc or next(iter(found), "")
    needed = compiler.version if compiler.family == "gcc" else compiler.libstdcxx
    return needed is not None and version_key(system) >= version_key(needed)[:1]


def _installed(builder: PlanBuilder) -> BuildCompiler | None:
    host, platform = builder.host, builder.host.platform
    if _glibc_too_new(builder) or (
        builder.request.site.self_contained and builder.system == "linux"
    ):
        return None
    for found in host.compilers:
        if accepts(builder.request, builder.recipe, builder.cuda, found.family, found.version):
            return BuildCompiler(found.family, found.version, str(found.cc), str(found.cxx))
    if host.here:
        return None
    if builder.system == "macos":
        return BuildCompiler("xcode", "", "/usr/bin/clang", "/usr/bin/clang++")
    if platform.gcc and accepts(builder.request, builder.recipe, builder.cuda, "gcc", platform.gcc):
        builder.programs.add("g++")
        return BuildCompiler("gcc", platform.gcc, "/usr/bin/gcc", "/usr/bin/g++")
    return None


def _asked_for(builder: PlanBuilder, spans: compilers.Accepted) -> BuildCompiler:
    asked = str(builder.request.compiler)
    if named := re.fullmatch(r"(gcc|clang)=(\d[\d.]*)", asked, re.IGNORECASE):
        compiler = _provision(builder, named[1].lower(), named[2])
    elif builder.host.compilers:
        found = builder.host.compilers[0]
        compiler = BuildCompiler(found.family, found.version, str(found.cc), str(found.cxx))
    else:
        message = f"--compiler {asked}: give gcc=VERSION or clang=VERSION, or a program here"
        builder.problems.append(diagnose("bad-usage", message=message, command="tfsmith plan"))
        return BuildCompiler("gcc", "")
    if (verdict := compilers.verdict(spans, compiler.family, compiler.version)) != "fits":
        fix = "leave out --compiler, and tfsmith finds or provisions one that fits"
        facts = {"compiler": f"{compiler.family} {compiler.version}", "release": builder.release}
        builder.warnings.append(
            diagnose(f"compiler-{verdict}", (), fix, needed=_in_words(spans), **facts)
        )
    return compiler


def _provision(builder: PlanBuilder, family: str, version: str) -> BuildCompiler:
    platform = builder.host.platform
    oldest = conda_compilers.OLDEST[family]
    if version_key(version) < version_key(oldest):
        fix = f"build on a system that has it: tfsmith plan {builder.release} --platform centos7"
        fix += " --cuda --script sh" if builder.request.cuda else " --dockerfile"
        needed = f"{family} {version} or older (conda-forge starts at {oldest})"
        builder.blockers.append(diagnose("compiler-missing", (), fix, compiler=needed))
    quick = (family, version) == ("clang", builder.route.quick_clang)
    libstdcxx = ranges(builder.request, builder.recipe, None)["gcc"].high if quick else None
    specs = conda_compilers.specs(family, version, conda.subdir(platform), libstdcxx)
    if quick:
        specs.append(f"lld={version}")
    prefix = builder.conda(specs, "this compiler and C library are old enough for the release")
    cc, cxx = conda_compilers.drivers(family, prefix, platform.machine)
    return BuildCompiler(family, version, cc, cxx, prefix, quick, libstdcxx)


def _glibc_too_new(builder: PlanBuilder) -> bool:
    limit, glibc = builder.recipe.max_glibc.value, builder.host.platform.glibc
    return bool(limit and glibc and glibc not in Range(None, limit))


def _why_provisioned(builder: PlanBuilder) -> str:
    if builder.request.site.self_contained:
        return "; a bundle includes its own compiler"
    if _glibc_too_new(builder):
        limit = builder.recipe.max_glibc.value
        clash = f"; its gRPC clashes with the gettid of glibc after {limit}"
        return f"{clash}, so it is built for glibc {conda_compilers.SYSROOT}"
    found = [f"{each.family} {each.version}" for each in builder.host.compilers]
    if gcc := None if builder.host.here else builder.host.platform.gcc:
        found.append(f"gcc {gcc}")
    return f"; the system has {', '.join(dict.fromkeys(found))}" if found else ""


def _in_words(spans: compilers.Accepted) -> str:
    return " or ".join(f"{family} {span}" for family, span in spans.items())
