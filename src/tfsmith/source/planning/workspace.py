"""Plans the folder that Bazel works in, and the run of the release's own configure script.

Bazel never runs in the source itself. It gets a tree of links to the source's top entries, so
that what configure and Bazel write stays out of a checkout, while edits in it show at once.
"""

from tfsmith import templates
from tfsmith.releases import BazelFlags
from tfsmith.source.plan import BuildPython
from tfsmith.source.planning.builder import PlanBuilder
from tfsmith.source.planning.tools.bazel import BuildBazel
from tfsmith.source.routes.origins import Origin
from tfsmith.source.steps import PATH, Copy, Remove, Run, Shadow, Stage, Step, Variables, Write

# WORK/bin, as seen from where actions run: WORK/out/execroot/NAME.
PROGRAMS = "../../../bin"
SYSTEM_PATH = "/bin:/usr/bin:/usr/local/bin"
GENERATED = ("bazel-*", ".tf_configure.bazelrc", "tfsmith-*")
# Of the user's variables, these would change what configure or a compile does.
CLEARED = ("CC", "CXX", "PYTHONHOME", "PYTHONPATH", "CPATH", "CPLUS_INCLUDE_PATH", "C_INCLUDE_PATH")
WATCHED = ("tensorflow", "third_party", "tools", "WORKSPACE", ".bazelrc", "configure.py")
PRIVATE_ANSWERS = ("PYTHON_BIN_PATH", "PYTHON_LIB_PATH", "CLANG_COMPILER_PATH")


def lay_out(builder: PlanBuilder, origin: Origin, repairs: tuple[Step, ...]) -> Stage:
    """Return the stage that makes the tree."""
    source, tree = origin.tree, builder.tree
    patches = builder.request.patches
    # Each kind of tree writes this file, so that one is never taken for the other.
    kind = f"{builder.work}/tree-kind"
    if not (patches or repairs or builder.recipe.configure_edits_tree.value or builder.windows):
        tools = Copy(f"{source}/tools", f"{tree}/tools")
        links = (Shadow(source, tree, ("tools", *GENERATED)), tools, Write(kind, "links\n"))
        reason = "configure and Bazel write there, so the source is not changed"
        return Stage("Prepare the Bazel workspace", reason, links, watch=(kind, *_linked(source)))
    why = "the patches" if patches else "the repairs" if repairs else "this release's configure"
    reason = (
        "most Windows users are not allowed to make links"
        if builder.windows
        else f"{why} would change it"
    )
    steps: list[Step] = [Remove(tree), Copy(source, tree, skip=(".git", *GENERATED))]
    for number, patch in enumerate(patches, 1):
        file, binary = f"{builder.work}/patches/{number}.patch", ["--binary"] * ("\r" in patch.text)
        argv = ("patch", "-p1", "--batch", "--forward", *binary, "--input", file)
        steps += [Write(file, patch.text), Run(argv, tree, environment(builder))]
    steps += [*repairs, Write(kind, "copy\n")]
    applied = "the patch" if len(patches) == 1 else f"{len(patches)} patches"
    title = f"Copy the source and apply {applied}" if patches else "Copy the source"
    return Stage(title, reason, tuple(steps), watch=(kind, *_copied(origin)))


def put_tools_on_path(
    builder: PlanBuilder, python: BuildPython, bazel: BuildBazel, flags: BazelFlags
) -> None:
    """Put the chosen Python and Bazel on PATH, for configure and for Bazel's actions.

    Every compile's cache key holds the actions' environment, so nothing in that names a folder
    of the user's: actions run in the execution root, and reach the programs relative to it.
    """
    builder.answer(PYTHON_BIN_PATH=python.path, PYTHON_LIB_PATH=python.site_packages)
    if builder.windows:
        builder.path[:0] = [program.rpartition("/")[0] for program in (python.path, bazel.start[0])]
        return
    folder = f"{builder.work}/bin"
    builder.path.insert(0, folder)
    builder.launchers |= dict.fromkeys(("python", f"python{python.version[0]}"), (python.path,))
    builder.launchers["bazel"] = bazel.start
    builder.setup += [
        _launcher(f"{folder}/{name}", argv) for name, argv in builder.launchers.items()
    ]
    # Before Bazel 4, --action_env does not reach the build's own tools, which start with
    # `#!/usr/bin/env python`. If the system has none, they must inherit Bazel's PATH.
    builder.inherits_path = not flags.host_action_env and not builder.host.system_python
    if flags.strict_action_env and not builder.inherits_path:
        builder.building.append(flags.strict_action_env)
    if not flags.repo_env:  # such a Bazel has only the actions' environment to tell rules with
        builder.building.append(f"--action_env=PATH={folder}:{SYSTEM_PATH}")
        return
    root = "/proc/self/cwd/" if builder.system == "linux" else ""
    path = f"PATH={root}{PROGRAMS}:{SYSTEM_PATH}"
    builder.building.append(f"--action_env={path}")
    if flags.host_action_env:
        builder.building.append(f"--host_action_env={path}")
    # Repository rules would inherit that PATH, and they do not run in the execution root.
    builder.loading.append(f"--repo_env=PATH={':'.join(builder.path)}:{SYSTEM_PATH}")
    for name in filter(builder.answers.get, PRIVATE_ANSWERS):
        builder.building.append(f"--action_env={name}={'python' if 'BIN' in name else ''}")
        builder.loading.append(f"--repo_env={name}={builder.answers[name]}")


def configure(builder: PlanBuilder, python: BuildPython) -> Stage:
    """Return the stage that runs configure with every answer given."""
    recipe = builder.recipe
    script, output = recipe.configure.value, recipe.configure_output.value
    argv = (python.path if script.endswith(".py") else "bash", script)
    env = (*environment(builder), *sorted(builder.answers.items()))
    steps = (*builder.setup, Run(argv, builder.tree, env, cleared(builder)))
    watch = tuple(f"{builder.tree}/{name}" for name in (script, output, "tools/python_bin_path.sh"))
    return Stage(
        "Configure",
        f"it runs the release's own {script}, with every answer given in advance",
        steps,
        watch=watch,
    )


def environment(builder: PlanBuilder) -> Variables:
    """Return the variables that configure, Bazel and the packaging scripts run with."""
    path = (";" if builder.windows else ":").join([*builder.path, PATH])
    return (("PATH", path), *sorted(builder.env.items()))


def cleared(builder: PlanBuilder) -> tuple[str, ...]:
    """Return the user's variables that must not reach them."""
    kept = {name for feature in builder.recipe.features.value for name in feature.needs}
    return tuple(sorted({*CLEARED, *builder.recipe.variables.value} - kept))


def _launcher(path: str, argv: tuple[str, ...]) -> Write:
    program, words = templates.sh(argv[0]), " ".join(map(templates.sh, argv))
    # Bazel takes --version only as its sole argument.
    text = f'#!/bin/sh\n[ "$*" = --version ] && exec {program} --version\nexec {words} "$@"\n'
    return Write(path, text, executable=True)


def _copied(origin: Origin) -> tuple[str, ...]:
    return () if origin.stage else tuple(f"{origin.tree}/{name}" for name in WATCHED)


def _linked(source: str) -> tuple[str, ...]:
    return (f"{source}/", f"{source}/tools")
