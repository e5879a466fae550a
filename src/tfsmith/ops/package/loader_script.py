"""Loads this package's ops from the binaries that fit the installed TensorFlow.

tfsmith writes this file on every build. It needs nothing but TensorFlow.
"""
# mypy: ignore-errors

# Imports are inside the functions, and every name starts with an underscore, so that this module
# exports only the ops. tfsmith adds the line that calls _load() when it copies the file.


def _load():
    import json
    import os

    here = os.path.dirname(os.path.abspath(__file__))
    with open(os.path.join(here, "tfsmith-ops.json")) as file:
        manifest = json.load(file)
    package = __name__.rpartition(".")[0]
    libraries = manifest["libraries"]
    built_for = [library["tensorflow"] for library in libraries]
    errors = _Errors(package, built_for)

    try:
        import tensorflow as tf
    except ImportError as error:
        if getattr(error, "name", None) != "tensorflow":
            raise
        raise errors.no_tensorflow() from None

    chosen = _choose(built_for, tf.__version__)
    if not chosen:
        raise errors.no_binary(tf.__version__)
    paths = [os.path.join(here, *libraries[index]["file"].split("/")) for index in chosen]
    _refuse_second_copy(tf, package, manifest["ops"], paths)
    functions = {}
    try:
        for path in paths:
            module = tf.load_op_library(path)
            if os.path.basename(os.path.dirname(path)) == "portable":
                _refuse_untraceable(tf, module)
            functions.update(_functions(module, manifest["ops"]))
    except tf.errors.NotFoundError as error:
        # The same release can be built in other ways than for PyPI, as conda's is.
        raise errors.other_build(tf.__version__) from error
    return functions


class _Errors:
    """The errors of a package that does not fit the installed TensorFlow, each with its fix."""

    def __init__(self, package, built_for):
        import sys

        self.package = package
        self.releases = sorted(set(filter(None, built_for)), key=_parse)
        if self.releases:
            self.supported = ", ".join(self.releases)
            wanted = "==" + self.releases[-1]
        else:
            self.supported = "2.5 and later"
            wanted = ">=2.5"
        self.install = "pip install 'tensorflow%s' (or tensorflow-cpu)" % wanted
        self.rebuild = (
            "rebuild it here, in its source folder: tfsmith op wheel --python %s" % sys.executable
        )

    def no_tensorflow(self):
        return ImportError(
            "%s needs TensorFlow, which is not installed. It supports %s.\n  fix: %s"
            % (self.package, self.supported, self.install)
        )

    def no_binary(self, version):
        fix = self.install
        if self.releases:
            fix += ",\n  or " + self.rebuild
        return ImportError(
            "%s has no binary for TensorFlow %s. It supports %s.\n  fix: %s"
            % (self.package, version, self.supported, fix)
        )

    def other_build(self, version):
        return ImportError(
            "%s does not fit this build of TensorFlow %s. It supports %s, as built for PyPI.\n"
            "  fix: %s,\n  or %s"
            % (self.package, version, self.supported, self.install, self.rebuild)
        )


def _choose(built_for: "list[str | None]", version: str) -> "list[int]":
    """Return the positions in `built_for` of the binaries to load in TensorFlow `version`.

    Those of that very release come first, then those of its newest other patch release, then the
    portable ones, whose release is None. `tfsmith serve` and `model check` call this too.
    """
    best = _best_release(list(filter(None, built_for)), version)
    runs_portable_ops = _parse(version)[:2] >= (2, 5)
    if best is None and not runs_portable_ops:
        return []
    return [index for index, release in enumerate(built_for) if release == best]


def _best_release(releases, version):
    """Return the one of `releases` whose binaries suit TensorFlow `version` best, or None."""
    if version in releases:
        return version
    installed = _parse(version)
    exact = [release for release in releases if _parse(release) == installed]
    near = [release for release in releases if _same_interface(_parse(release), installed)]
    return max(exact or near, key=lambda release: (_parse(release), release), default=None)


def _same_interface(first, second):
    # The C++ interface still changes between nightly builds and release candidates.
    either_is_early = first[3] or second[3]
    return first[:2] == second[:2] and not either_is_early


def _parse(version):
    """Return (2, 22, 0, "rc1") for TensorFlow's 2.22.0-rc1 and for pip's 2.22.0rc1."""
    import re

    match = re.match(r"(\d+)\.(\d+)\.?(\d*)[-.]?((?:a|b|rc|dev)\w*)?", version)
    major, minor, patch, early = match.groups("")
    return int(major), int(minor), int(patch or 0), early


def _refuse_second_copy(tf, package, ops, paths):
    """Raise ImportError if this process already has one of the ops, from another file.

    TensorFlow would silently load a second op of the same name, and then run neither.
    """
    import ctypes
    import os

    taken = _already_defined(tf, ops)
    if not taken or not hasattr(os, "RTLD_NOLOAD"):
        return
    try:
        # If the ops came from these very files, the package is only being reloaded.
        ctypes.CDLL(paths[0], os.RTLD_NOLOAD | os.RTLD_LAZY)
    except OSError:
        raise ImportError(
            "%s cannot be loaded: this process already has an op called %s, from TensorFlow or "
            "another library.\n  fix: if %s was rebuilt, restart Python; if not, rename one of "
            "the two ops" % (package, ", ".join(taken), package)
        ) from None


def _already_defined(tf, ops):
    import sys

    # The first look-up in the op registry takes 20 ms, so look at modules instead. Each library
    # that tf.load_op_library has loaded is a module whose name is a digest.
    modules = [one for name, one in list(sys.modules.items()) if len(name) >= 32 and name.isalnum()]
    modules.append(getattr(tf, "raw_ops", None))
    taken = []
    for op in ops:
        if any(hasattr(module, op.replace(">", "_")) for module in modules):
            taken.append(op)
    return taken


def _refuse_untraceable(tf, module):
    """Make a portable op fail as soon as it is traced for XLA, if its output shapes are unknown.

    TensorFlow's generated functions call `_apply_op_helper` only when they build a graph.
    """
    original = getattr(module, "_op_def_library", None)

    class Checked:
        def __getattr__(self, name):
            return getattr(original, name)

        def _apply_op_helper(self, *arguments, **keywords):
            result = original._apply_op_helper(*arguments, **keywords)
            op = result[2]
            unknown = [out for out in op.outputs if not out.shape.is_fully_defined()]
            inputs_known = all(tensor.shape.is_fully_defined() for tensor in op.inputs)
            if unknown and inputs_known and _is_for_xla(op.graph):
                raise tf.errors.InvalidArgumentError(
                    op.node_def,
                    op,
                    "%s cannot run under XLA: its shape function does not give the whole shape of "
                    "output %d. If that depends on the data, call the op outside the function that "
                    "has jit_compile=True" % (op.type, unknown[0].value_index),
                )
            return result

    if original:
        module._op_def_library = Checked()


def _is_for_xla(graph):
    for _ in range(100):
        if graph is None:
            break
        if type(graph._get_control_flow_context()).__name__ == "XLAControlFlowContext":
            return True
        graph = getattr(graph, "outer_graph", None)
    return False


def _functions(module, ops):
    """Return each op's function, and its keyword-only form, which has the op's own name."""
    raw_names = [op.replace(">", "_") for op in ops]
    functions = {}
    for name, value in vars(module).items():
        if name.startswith(("_", "TV_")) or name.endswith("_eager_fallback"):
            continue
        defined_here = getattr(value, "__module__", None) == module.__name__
        if defined_here or name in raw_names:
            functions[name] = value
    return functions
