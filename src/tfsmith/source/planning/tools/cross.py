"""Plans a build of lite on x86-64 Linux for 64-bit Arm, with tools from conda-forge."""

from tfsmith.host import platforms
from tfsmith.problems import TfsmithError, diagnose
from tfsmith.releases import Range, selective
from tfsmith.source.plan import BuildCompiler
from tfsmith.source.planning.builder import PlanBuilder
from tfsmith.source.planning.tools import relocatable_toolchain

MACHINE = "aarch64"
REPOSITORY = "tfsmith_cross"
EMULATOR, EMULATOR_GLIBC = "qemu-execve-aarch64=10.2", "2.28"


def choose(builder: PlanBuilder) -> BuildCompiler | None:
    """Return the cross compiler, or None if the result is for the machine that builds it."""
    request, host = builder.request, builder.host.platform
    if not request.cross:
        return None
    target = platforms.parse(request.cross)
    if (target.system, target.machine) == (host.system, host.machine):
        fix = f"leave it out; `tfsmith plan --platform {request.cross} --dockerfile` builds there"
        reason = "the machine that builds already has that kind of processor"
        raise TfsmithError.of("cross-unsupported", fix=fix, platform=request.cross, reason=reason)
    if obstacle := _obstacle(builder, target):
        raise TfsmithError.of("cross-unsupported", platform=request.cross, reason=obstacle)
    if not (facts := selective.cross_build(builder.recipe.release, builder.system)):
        where = {
            "release": builder.release,
            "system": builder.system,
            "able": selective.spans("cross"),
        }
        raise TfsmithError.of("runtime-unsupported", (), None, what="a cross build", **where)
    if host.glibc and host.glibc not in Range(EMULATOR_GLIBC):
        reason = f"the emulator that verifies it needs glibc {EMULATOR_GLIBC} on this machine"
        builder.blockers.append(
            diagnose("cross-unsupported", platform=request.cross, reason=reason)
        )
    specs = [f"gxx_impl_linux-{MACHINE}={facts.gcc}", f"sysroot_linux-{MACHINE}={facts.glibc}"]
    prefix = builder.conda(specs, "this is the cross compiler, with an old C library to link with")
    qemu = builder.conda([EMULATOR], "it runs the program that verifies the result")
    triple = f"{MACHINE}-conda-linux-gnu"
    cc, cxx = (f"{prefix}/bin/{triple}-{name}" for name in ("gcc", "g++"))
    # The Arm machine's libstdc++ may be older than this compiler's.
    runtime = "-l:libstdc++.a"
    compiler = BuildCompiler("gcc", facts.gcc, cc, cxx, prefix)
    relocatable_toolchain.write_toolchain(builder, REPOSITORY, compiler, MACHINE, runtime)
    builder.building += [
        f"--cpu={MACHINE}",
        f"--crosstool_top=@{REPOSITORY}//:toolchain",
        "--host_crosstool_top=@bazel_tools//tools/cpp:toolchain",
        "--linkopt=-static-libgcc",
        *facts.flags,
    ]
    builder.machine = MACHINE
    builder.emulator = (f"{qemu}/bin/qemu-execve-{MACHINE}", "-L", f"{prefix}/{triple}/sysroot")
    builder.tools["cross-gcc"] = facts.gcc
    reason = f"the result needs glibc {facts.glibc} or later, and is verified under qemu-user"
    builder.choose("cross", f"linux/{MACHINE}, with gcc {facts.gcc} (conda-forge)", reason)
    return compiler


def _obstacle(builder: PlanBuilder, target: platforms.Platform) -> str | None:
    host, request = builder.host.platform, builder.request
    if (host.system, host.machine, target.system) != ("linux", "x86_64", "linux"):
        return "the only cross build is from x86-64 Linux to linux/aarch64"
    if "cross" not in request.kind.takes:
        return "only --target lite can be cross-compiled"
    if request.cuda:
        return "lite has no CUDA build"
    if request.native:
        return "--cpu native would describe this machine; name the other's, such as neoverse_n1"
    return None
