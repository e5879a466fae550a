"""Read a recipe from a checkout, fork or nightly. What the tree states wins over the table."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from tfsmith.releases import table
from tfsmith.releases.checkout import Checkout
from tfsmith.releases.facts import Fact, Feature, LibraryTarget, Recipe, WheelTarget
from tfsmith.releases.recipes import recipe, targets_ever
from tfsmith.releases.resolver import named
from tfsmith.systems import System
from tfsmith.versions import Range, major, minor, version_key

Findings = Iterator[tuple[str, Fact[Any]]]

_VERSION = r"[0-9]{1,9}(?:\.[0-9]{1,9}){1,2}"
_READ_IN_PYTHON = r"""["']([A-Z]\w+)["'](?!\] = )"""
_READ_IN_SHELL = r"\$\{?([A-Z]\w+)"
_RC_FILES = (".bazelrc", "tools/bazel.rc", "tools/bazel.rc.template")
_FOR_UPSTREAM_CI = ("rbe", "release_", "tensorflow_testing")
_PYTHON_RULES = (
    "third_party/xla/third_party/py/python_repo.bzl",
    "third_party/py/python_repo.bzl",
    "tensorflow/tools/toolchains/python/python_repo.bzl",
)


def read_tree(folder: str | os.PathLike[str], system: System) -> Recipe:
    """Return the recipe for the source in `folder`, without running any of it.

    Raises not-a-tensorflow-tree, unreadable-tree-file, and whatever `recipe` does.
    """
    tree = Checkout(Path(folder))
    version = tree.version()
    if version is None:
        raise tree.not_a_tree()
    found = recipe(named(version), system)
    for reader in (_configure, _bazel, _configs, _python, _targets, _features):
        found = replace(found, **dict(reader(tree, found)))
    return found


def _stated(value: Any, *files: str) -> Fact[Any]:
    return Fact(value, f"the tree's {' and '.join(files)}", inferred=False)


def _configure(tree: Checkout, known: Recipe) -> Findings:
    name = tree.first("configure.py", "configure")
    if not name:
        return
    script = tree.text(name)
    mention = _READ_IN_PYTHON
    if not name.endswith(".py"):
        mention = _READ_IN_SHELL
        # The shell script leaves the Python questions to a second one.
        script += tree.text("util/python/python_config.sh")
    defaults = table.merged(table.rows(table.load("tensorflow")["answers"], None, known.system))
    variables = _variables(re.findall(mention, script), defaults)
    yield "configure", _stated(name, name)
    yield "variables", _stated(variables, name)
    yield "answers", _stated(_answers(variables, defaults, known), name)
    if ".tf_configure.bazelrc" in script:
        yield "configure_output", _stated(".tf_configure.bazelrc", name)
    edits_tree = not re.search(r"_TF_WORKSPACE_ROOT *= *args\.workspace", script)
    if edits_tree != known.configure_edits_tree.value:
        yield "configure_edits_tree", Fact(edits_tree, f"the tree's {name}", inferred=True)
    if known.cuda.value:
        yield "hermetic_cuda", _stated("HERMETIC_CUDA_VERSION" in variables, name)


def _variables(mentioned: list[str], defaults: dict[str, str]) -> tuple[str, ...]:
    """Return those of the names in a configure script that are variables which it reads."""
    familiar = set(defaults)
    for row in table.load("tensorflow")["variables"].values():
        familiar.update(row)
    found = set()
    for name in mentioned:
        if name in familiar or name.startswith(("TF_NEED_", "HERMETIC_")):
            found.add(name)
    return tuple(sorted(found))


def _answers(
    variables: tuple[str, ...], defaults: dict[str, str], known: Recipe
) -> tuple[tuple[str, str], ...]:
    """Return the answer to each of configure's questions. One that a fork added gets a no."""
    # The table leaves these unset, as they only override something or follow up a question.
    unanswered = set(known.variables.value) - dict(known.answers.value).keys()
    answers = []
    for name in variables:
        is_question = name in defaults or name.startswith("TF_NEED_")
        if is_question and name not in unanswered:
            answers.append((name, defaults.get(name, "0")))
    return tuple(answers)


def _bazel(tree: Checkout, known: Recipe) -> Findings:
    script = known.configure.value
    low, high = _bazel_limits(tree.text(script))
    pin = _bazel_pin(tree)
    accepted = _bazel_range(known, low, high, pin)
    yield "bazel_range", accepted
    if pin:
        yield "bazel", _stated(pin, ".bazelversion")
    elif low and known.bazel.value not in accepted.value:
        yield "bazel", _stated(low, script)


def _bazel_pin(tree: Checkout) -> str | None:
    """Return the version in .bazelversion, if it is a whole one."""
    pinned = re.match(rf"\s*({_VERSION})\s", tree.text(".bazelversion") + "\n")
    if pinned and pinned[1].count(".") == 2:
        return pinned[1]
    return None


def _bazel_range(known: Recipe, low: str | None, high: str | None, pin: str | None) -> Fact[Range]:
    script = known.configure.value
    if low and high:
        return _stated(Range(low, high.removesuffix(".99.0")), script)
    if pin:
        source = "the tree's .bazelversion, or a later one of the same major version"
        return Fact(Range(pin, _series(pin)), source, inferred=True)
    in_table = known.bazel_range.value
    if not low or low == in_table.low:
        return known.bazel_range
    high = in_table.high
    if low not in Range(None, high):
        high = _series(low)
    source = f"the minimum in the tree's {script}; the maximum is an estimate"
    return Fact(Range(low, high), source, inferred=True)


def _bazel_limits(script: str) -> tuple[str | None, str | None]:
    quoted = f"""["']({_VERSION})["']"""
    if call := re.search(rf"check_bazel_version\(\s*{quoted}(?:,\s*{quoted})?", script):
        return call[1], call[2]
    limits = dict(re.findall(rf"""(MIN|MAX)_BAZEL_VERSION *= *["']?({_VERSION})""", script))
    return limits.get("MIN"), limits.get("MAX")


def _series(bazel: str) -> str:
    """Return the versions that stay compatible with this one: 6 for 6.1.0, 0.26 for 0.26.1."""
    if major(bazel) == "0":
        return minor(bazel)
    return major(bazel)


def _configs(tree: Checkout, known: Recipe) -> Findings:
    files = [name for name in _RC_FILES if tree.text(name).strip()]
    if not files:
        return
    rc = "\n".join(map(tree.text, files))
    defined = set(re.findall(r"(?m)^[ \t]*(?:build|common):([\w.+-]+)", rc))
    defined_in = list(files)
    script = known.configure.value
    if written := re.findall(r"""["']build:([\w.+-]+) """, tree.text(script)):
        defined.update(written)
        defined_in.append(script)
    wanted = sorted(name for name in defined if not name.startswith(_FOR_UPSTREAM_CI))
    yield "configs", _stated(tuple(wanted), *defined_in)
    if not defined.issuperset(known.default_configs.value):
        yield "default_configs", _stated((), *files)
    if known.system == "linux":
        yield "hermetic_clang", _stated("clang_local" in defined, *files)
    if known.cuda.value:
        yield from _default_cuda(rc, files)


def _default_cuda(rc: str, files: list[str]) -> Findings:
    for field in ("cuda", "cudnn"):
        default = rf'(?m)^\w+:cuda(?:_version)? .*HERMETIC_{field.upper()}_VERSION="?({_VERSION})'
        if found := re.search(default, rc):
            yield field, _stated(found[1], *files)


def _python(tree: Checkout, known: Recipe) -> Findings:
    if locked := _locked_pythons(tree):
        yield "python", _stated(locked, "requirements_lock files")
    for name in _PYTHON_RULES:
        read = re.search(r"""environ\.get\(\s*["'](\w+_PYTHON_VERSION)["']""", tree.text(name))
        if read:
            yield "hermetic_python", _stated(read[1], name)
            return


def _locked_pythons(tree: Checkout) -> Range | None:
    """Return the versions of Python for which the tree has a lock file of requirements."""
    versions = []
    for path in tree.folder.glob("requirements_lock_*"):
        if lock := re.fullmatch(r"requirements_lock_3_([0-9]+)\.txt", path.name):
            versions.append(f"3.{lock[1]}")
    if not versions:
        return None
    versions.sort(key=version_key)
    gaps = []
    for older, newer in pairwise(versions):
        if version_key(newer)[1] > version_key(older)[1] + 1:
            gaps.append((older, newer))
    return Range(versions[0], versions[-1], tuple(gaps))


def _targets(tree: Checkout, known: Recipe) -> Findings:
    for field in ("wheel", "clib", "cclib", "lite"):
        target = _declared_target(tree, known, field)
        if not target:
            continue
        if isinstance(target, WheelTarget):
            configs = tuple(name for name in target.cuda_configs if name in known.configs.value)
            target = replace(target, cuda_configs=configs)
        build_files = dict.fromkeys(map(tree.build_file, _labels(target)))
        yield field, _stated(target, *build_files)


def _declared_target(
    tree: Checkout, known: Recipe, field: str
) -> WheelTarget | LibraryTarget | None:
    """Return the first form of a target that the tree declares, trying the table's own first."""
    expected = getattr(known, field).value
    if expected is None and field != "lite":
        return None
    forms = targets_ever(field, known.system)
    if expected:
        forms.insert(0, expected)
    for target in forms:
        if all(map(tree.declares, _labels(target))):
            return target
    return None


def _labels(target: WheelTarget | LibraryTarget) -> tuple[str, ...]:
    if isinstance(target, WheelTarget):
        return (target.label,)
    return target.labels


def _features(tree: Checkout, known: Recipe) -> Findings:
    """Keep the table's features that this tree has, and add those that a fork asks about."""
    if not tree.first("configure.py", "configure"):
        return

    def usable(feature: Feature) -> bool:
        configs = set(re.findall(r"--config=(\S+)", " ".join(feature.on + feature.off)))
        asked = feature.variable is None or feature.variable in known.variables.value
        return asked and configs.issubset(known.configs.value)

    features = list(filter(usable, known.features.value))
    upstream = table.merged(table.load("tensorflow")["answers"].values())
    for variable, _ in known.answers.value:
        if variable not in upstream:
            features.append(Feature(variable.removeprefix("TF_NEED_").lower(), variable))
    yield "features", _stated(tuple(features), known.configure.value)
