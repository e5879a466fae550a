"""Gives Bazel a toolchain that names a provisioned compiler by a path that every user shares.

Bazel's own would write the cache's path into the key of every compile.
"""

from tfsmith import templates
from tfsmith.releases import version_key
from tfsmith.source.plan import BuildCompiler
from tfsmith.source.planning.builder import FILES, PlanBuilder
from tfsmith.source.steps import Link, Run, Write

REPOSITORY = "local_config_cc"
# From this Bazel on, `unix_cc_toolchain_config.bzl` has the attributes that our toolchain sets.
OLDEST_BAZEL = (3,)
# conda's gcc has a specs file that writes its own folder into every binary's search path. This
# takes the link command that gcc was built with, to put in its place.
_PLAIN_SPECS = '"$0" -dumpspecs | sed -n "/^\\*link_command:/,/^$/p" >specs'


def apply(builder: PlanBuilder, compiler: BuildCompiler, runtime: str, bazel: str) -> None:
    """Use the relocatable toolchain if the build can. A CUDA build has TensorFlow's own."""
    if builder.request.cuda or version_key(bazel) < OLDEST_BAZEL:
        return
    if compiler.family != "gcc" and builder.request.site.remote_executor:
        return  # only gcc is small enough to be sent along
    machine = builder.host.platform.machine
    write_toolchain(builder, REPOSITORY, compiler, machine, runtime)
    builder.relocated = True


def write_toolchain(
    builder: PlanBuilder, repository: str, compiler: BuildCompiler, machine: str, runtime: str
) -> None:
    """Give Bazel a provisioned compiler as that repository. `runtime` links the C++ library."""
    assert compiler.prefix
    folder = f"{builder.work}/{repository}"
    build = templates.render(
        FILES / "toolchain.BUILD",
        family=compiler.family,
        quick=compiler.quick,
        machine=machine,
        runtime=runtime,
        repository=repository,
    )
    builder.setup += [
        Write(f"{folder}/WORKSPACE", ""),
        Write(f"{folder}/BUILD", build),
        Link(compiler.prefix, f"{folder}/prefix"),
    ]
    if compiler.family == "gcc":
        builder.setup.append(Run(("sh", "-c", _PLAIN_SPECS, compiler.cc), folder))
    builder.loading.append(f"--override_repository={repository}={folder}")
