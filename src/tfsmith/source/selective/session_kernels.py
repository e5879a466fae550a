"""Selects TensorFlow's kernels for SavedModels and frozen graphs.

The stock wheel of the same release is asked, as only it knows which class serves a node, and
what its graph optimizer turns a graph into.
"""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import msgspec

from tfsmith import cache, disk, process, progress
from tfsmith.ops.build.options import Built
from tfsmith.problems import Diagnosis, TfsmithError, diagnose
from tfsmith.releases import Release
from tfsmith.releases.selective import SessionRuntime
from tfsmith.source.selective import kernel_sources
from tfsmith.source.selective.needs import GIVE_OPS, Call, Model, Selection

SCRIPT = Path(__file__).with_name("kernels_script.py")


class Kernel(msgspec.Struct, frozen=True, order=True):
    """An op for some types, and the C++ class that TensorFlow registers for it."""

    op: str
    types: str
    class_name: str


class _Answer(msgspec.Struct, frozen=True):
    kernels: tuple[Kernel, ...]
    lacking: tuple[str, ...]
    calls: tuple[Call, ...]
    damage: str | None


def read(path: Path) -> Any:
    """Return the graph of a model that a session can load. Raises TfsmithError for any other."""
    from tfsmith.models.graphs.graph import Graph

    graph = Graph(path)
    file, kind = graph.model.path, graph.model.kind
    if kind == "meta_graph" or (kind == "frozen_graph" and not graph.binary):
        what = "a .meta file" if kind == "meta_graph" else "a graph in text form"
        fix = "export a SavedModel, or write the frozen graph with as_text=False"
        raise TfsmithError.of("model-not-for-session", fix=fix, path=file, what=what)
    if absent := graph.absent_files():
        raise TfsmithError.of("model-incomplete", map(str, absent[:5]), path=file.parent)
    return graph


def select(
    paths: Sequence[Path],
    runtime: SessionRuntime,
    tree: Path,
    release: Release,
    custom: Sequence[Built] = (),
    *,
    onednn: bool = False,
) -> Selection:
    """Return the kernels of these models, given the libraries of `--ops`.

    A library with `onednn` uses it on some processors only, so it gets both sets of kernels.

    Raises TfsmithError with each op that neither they nor the tree has.
    """
    linked = {op for library in custom for op in library.ops}
    libraries = tuple(str(library.library) for library in custom)
    index = kernel_sources.Index(tree)
    models, problems, kernels = [], list[Diagnosis](), set[Kernel]()
    for path in paths:
        model, answer = _ask(read(path).model, release, libraries, onednn=False)
        if onednn:
            more = _ask(read(path).model, release, libraries, onednn=True)[1].kernels
            answer = msgspec.structs.replace(answer, kernels=(*answer.kernels, *more))
        ops = {kernel.op for kernel in answer.kernels} - runtime.elsewhere.keys() - linked
        beyond = [f"{op}, which needs XLA or another part" for op in sorted(ops) if op not in index]
        if lacking := [*answer.lacking, *beyond]:
            facts = {"path": model.path, "release": release.version}
            fix = "export the model without these ops, or run it on a wheel: tfsmith model check"
            fix = GIVE_OPS if any("custom op" in line for line in lacking) else fix
            problems.append(diagnose("release-lacks-ops", lacking, fix, **facts))
        models.append(model)
        kernels.update(answer.kernels)
    if problems:
        raise TfsmithError(*problems)
    labels, classes = set[str](), dict[str, set[str]]()
    for kernel in kernels:
        labels.update(runtime.elsewhere.get(kernel.op, ()))
        for label, source in index.sources(kernel.op, kernel.class_name):
            labels.add(label)
            classes.setdefault(source, set()).add(kernel.class_name)
    return Selection(
        models=tuple(models),
        kernels=tuple(sorted({f"{k.op}[{k.types}]" if k.types else k.op for k in kernels})),
        labels=tuple(sorted(labels)),
        classes=tuple((source, tuple(sorted(names))) for source, names in sorted(classes.items())),
        op_libraries=libraries,
    )


def _ask(
    model: Any, release: Release, libraries: Sequence[str], *, onednn: bool
) -> tuple[Model, _Answer]:
    from tfsmith.toolchain import tensorflows

    saved = model.kind == "saved_model"
    opened = model.path.parent if saved else model.path
    sha256, tags = disk.digest(model.path), ",".join(model.tags) if saved else None

    def make(folder: Path) -> None:
        python = tensorflows.provision(release.version).path
        argv: list[str | Path] = [python, "-I", SCRIPT, model.path, folder / "answer.json"]
        argv += [] if tags is None else [tags]
        env = os.environ | {"TF_ENABLE_ONEDNN_OPTS": str(int(onednn)), "TF_CPP_MIN_LOG_LEVEL": "3"}
        env["OP_LIBRARIES"] = "\n".join(libraries)
        with progress.step(f"Find the kernels of {opened}"):
            process.run(argv, env=env).check(f"reading {model.path}")

    weights = [(str(f), f.stat().st_size, f.stat().st_mtime_ns) for f in opened.glob("variables/*")]
    # The path of an op library in the cache is named for its content.
    key = cache.key(sha256, tags, sorted(weights), disk.digest(SCRIPT), onednn, *libraries)
    name = f"{release.version}-{key[:16]}"
    text = (cache.obtain("kernels", name, make) / "answer.json").read_bytes()
    answer = msgspec.json.decode(text, type=_Answer)
    if answer.damage:
        raise TfsmithError.of("model-weights-damaged", [answer.damage[:300]], path=opened)
    return Model(str(opened), sha256, tags, answer.calls), answer
