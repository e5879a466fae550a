"""Turns what a check found into diagnoses."""

import shlex
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

from tfsmith import cache
from tfsmith.host import pythons
from tfsmith.installs import Installation
from tfsmith.models.graphs.graph import Graph
from tfsmith.models.libraries import packages
from tfsmith.models.report import Attribute
from tfsmith.problems import Diagnosis, TfsmithError, diagnose, quoted
from tfsmith.runtime import probe
from tfsmith.versions import version_key

_SHOWN = 8


def missing_ops(
    ops: Iterable[str], graphs: Sequence[Graph], install: Installation
) -> list[Diagnosis]:
    """Return a diagnosis for the ops of each known package, and one for all the others."""
    by_requirement: dict[str | None, list[str]] = defaultdict(list)
    for op in ops:
        by_requirement[packages.requirement(op, install)].append(op)
    return [
        _not_registered(group, requirement, graphs, install)
        for requirement, group in by_requirement.items()
    ]


def _not_registered(
    ops: Sequence[str], requirement: str | None, graphs: Sequence[Graph], install: Installation
) -> Diagnosis:
    evidence = [f"missing   {op}, as in node {_first_node(op, graphs)}" for op in ops[:_SHOWN]]
    if len(ops) > _SHOWN:
        evidence.append(f"and {len(ops) - _SHOWN} more")
    if install.standalone:
        fix = rebuild_advice(install)
    elif requirement:
        fix = _install_command(requirement, install)
    else:
        fix = "give the op's library or sources with --ops PATH"
        affected = [graph for graph in graphs if not graph.nodes.keys().isdisjoint(ops)]
        if newer := _newer(affected, install):
            evidence.append(f"saved by  TensorFlow {newer}, and this is {install.version}")
            fix += f"; or, if it is one of TensorFlow's own, use --tf {newer}"
    return diagnose("op-not-registered", evidence, fix, op=ops[0])


def rebuild_advice(install: Installation) -> str:
    """Return the fix for an op or a kernel that a libtensorflow was built without."""
    command = f"tfsmith build {install.version} --target clib --for MODEL"
    return f"build the library for this model too: {command}, with --ops SOURCES for a custom op"


def unknown_attribute(
    attribute: Attribute, graph: Graph, library: Path | None, install: Installation
) -> Diagnosis:
    """Return the diagnosis for an attribute that the runtime's op, or a library's, lacks."""
    used = attribute.name
    if attribute.value:
        used += f" = {attribute.value}"
    if library:
        return other_version(attribute.op, f"does not take {used}", library)
    evidence = [f"model     {graph.model.path}"]
    if graph.model.saved_by:
        evidence.append(f"saved by  TensorFlow {graph.model.saved_by}")
    fix = None
    if newer := _newer([graph], install):
        fix = f"use the release that saved it: --tf {newer}"
    return diagnose(
        "model-newer-than-runtime",
        evidence,
        fix,
        op=attribute.op,
        attribute=used,
        release=install.version,
    )


def other_version(op: str, difference: str, provider: Path) -> Diagnosis:
    """Return the diagnosis for an op that has changed since the model was saved."""
    return diagnose("op-definition-differs", [f"from  {provider}"], op=op, difference=difference)


def python_ops(ops: Sequence[str], graph: Graph) -> Diagnosis:
    """Return the diagnosis for ops that call back into Python."""
    nodes = [f"node  {node.name} ({op})" for op in ops for node in graph.nodes[op]]
    return diagnose("python-op-in-model", nodes[:_SHOWN])


def conflict(ops: Sequence[str], first: Path, second: Path) -> Diagnosis:
    """Return the diagnosis for two different providers of the same ops."""
    evidence = [f"first   {first}", f"second  {second}"]
    fix = "keep only the one that the model was saved with"
    return diagnose("duplicate-registration", evidence, fix, op=", ".join(ops[:_SHOWN]))


def failed_library(library: Path, failure: probe.Failure, install: Installation) -> list[Diagnosis]:
    """Return why a library did not load: the cause in its symbols, or else the loader's message."""
    said = quoted(failure.message)[-_SHOWN:]
    if failure.crashed:
        return [diagnose("library-crashed", said, library=library, how=failure.crashed)]
    causes: Sequence[Diagnosis] = ()
    if _can_compare_symbols(install):
        from tfsmith.ops.check import checker

        try:
            causes = checker.check(library, install)
        except TfsmithError as error:
            causes = error.diagnoses
    general = diagnose("library-not-loaded", said, library=library, release=install.version)
    return list(causes) or [general]


def cautions(library: Path, install: Installation) -> Sequence[Diagnosis]:
    """Return what may still go wrong with a library that loads."""
    from tfsmith.ops.check import checker

    if not _can_compare_symbols(install):
        return ()
    return checker.cautions(library, install)


def _can_compare_symbols(install: Installation) -> bool:
    return install.system == "linux" and not install.standalone


def _first_node(op: str, graphs: Sequence[Graph]) -> str:
    return next(str(graph.nodes[op][0].name) for graph in graphs if op in graph.nodes)


def _newer(graphs: Iterable[Graph], install: Installation) -> str | None:
    """Return the newest release that saved any of the graphs, if it is newer than this one."""
    versions = [graph.model.saved_by for graph in graphs if graph.model.saved_by]
    newer = [version for version in versions if version_key(version)[:2] > install.release]
    return max(newer, key=version_key, default=None)


def _install_command(requirement: str, install: Installation) -> str:
    alone = ["--no-deps", requirement]
    if not install.python or install.package.is_relative_to(cache.root()):
        return f"pip install {shlex.join(alone)} --target ops  # then add --ops ops"
    # These packages require `tensorflow`. pip must not change it, or lay it over tensorflow-cpu.
    if install.distribution == "tensorflow":
        return pythons.pip(install.python, "install", requirement, f"tensorflow=={install.version}")
    return pythons.pip(install.python, "install", *alone)
