"""Plans a build of lite on x86-64 Linux for 64-bit Arm, with tools from conda-forge."""

from tfsmith.host import platforms
from tfsmith.problems import TfsmithError, diagnose
from tfsmith.releases import Range, selective
from tfsmith.source.plan import BuildCompiler
from tfsmith.source.planning.builder import PlanBuilder
from tfsmith.source.planning.tools import relocatable_toolchain

MACHINE = "aarch64"
REPOSITORY = "tfsmith_cross"
TRIPLE = f"{MACHINE}-conda-linux-gnu"
EMULATOR = "qemu-execve-aarch64=10.2"
EMULATOR_GLIBC = "2.28"


def choose(builder: PlanBuilder) -> BuildCompiler | None:
    """Return the cross compiler, or None if the result is for the machine that builds it."""
    if not builder.request.cross:
        return None
    _check_platform(builder, builder.request.cross)
    facts = _facts(builder)
    specs = [f"gxx_impl_linux-{MACHINE}={facts.gcc}", f"sysroot_linux-{MACHINE}={facts.glibc}"]
    prefix = builder.conda(specs, "this is the cross compiler, with an old C library to link with")
    _provision_emulator(builder, sysroot=f"{prefix}/{TRIPLE}/sysroot")
    drivers = f"{prefix}/bin/{TRIPLE}"
    compiler = BuildCompiler("gcc", facts.gcc, f"{drivers}-gcc", f"{drivers}-g++", prefix)
    # The Arm machine's libstdc++ may be older than this compiler's.
    runtime = "-l:libstdc++.a"
    relocatable_toolchain.write_toolchain(builder, REPOSITORY, compiler, MACHINE, runtime)
    builder.building += [
        f"--cpu={MACHINE}",
        f"--crosstool_top=@{REPOSITORY}//:toolchain",
        "--host_crosstool_top=@bazel_tools//tools/cpp:toolchain",
        "--linkopt=-static-libgcc",
        *facts.flags,
    ]
    builder.machine = MACHINE
    builder.tools["cross-gcc"] = facts.gcc
    reason = f"the result needs glibc {facts.glibc} or later, and is verified under qemu-user"
    builder.choose("cross", f"linux/{MACHINE}, with gcc {facts.gcc} (conda-forge)", reason)
    return compiler


def _check_platform(builder: PlanBuilder, named: str) -> None:
    host = builder.host.platform
    target = platforms.parse(named)
    if (target.system, target.machine) == (host.system, host.machine):
        fix = f"leave it out; `tfsmith plan --platform {named} --dockerfile` builds there"
        reason = "the machine that builds already has that kind of processor"
        raise TfsmithError.of("cross-unsupported", fix=fix, platform=named, reason=reason)
    if obstacle := _obstacle(builder, target):
        raise TfsmithError.of("cross-unsupported", platform=named, reason=obstacle)


def _facts(builder: PlanBuilder) -> selective.CrossBuild:
    facts = selective.cross_build(builder.recipe.release, builder.system)
    if not facts:
        raise TfsmithError.of(
            "runtime-unsupported",
            what="a cross build",
            release=builder.release,
            system=builder.system,
            able=selective.spans("cross"),
        )
    return facts


def _provision_emulator(builder: PlanBuilder, sysroot: str) -> None:
    glibc = builder.host.platform.glibc
    if glibc and glibc not in Range(EMULATOR_GLIBC):
        reason = f"the emulator that verifies it needs glibc {EMULATOR_GLIBC} on this machine"
        blocker = diagnose("cross-unsupported", platform=builder.request.cross, reason=reason)
        builder.blockers.append(blocker)
    prefix = builder.conda([EMULATOR], "it runs the program that verifies the result")
    builder.emulator = (f"{prefix}/bin/qemu-execve-{MACHINE}", "-L", sysroot)


def _obstacle(builder: PlanBuilder, target: platforms.Platform) -> str | None:
    host = builder.host.platform
    request = builder.request
    if (host.system, host.machine, target.system) != ("linux", "x86_64", "linux"):
        return "the only cross build is from x86-64 Linux to linux/aarch64"
    if "cross" not in request.kind.takes:
        return "only --target lite can be cross-compiled"
    if request.cuda:
        return "lite has no CUDA build"
    if request.native:
        return "--cpu native would describe this machine; name the other's, such as neoverse_n1"
    return None
