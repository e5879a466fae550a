"""Checks the models and the ops of a request, and selects their kernels from a tree."""

from pathlib import Path

from tfsmith.models.formats import tflite
from tfsmith.problems import Diagnosis, TfsmithError
from tfsmith.releases import Recipe, selective
from tfsmith.source.request import BuildRequest, kinds
from tfsmith.source.selective import linked_ops, lite_kernels, session_kernels
from tfsmith.source.selective.needs import Selection

MAX_MODELS = 1000


def check(request: BuildRequest) -> None:
    """Raise TfsmithError for each model or op that is wrong whatever the source is."""
    if request.ops:
        linked_ops.check(request)
    if "models" not in request.kind.takes:
        raise _usage("--for needs --target lite, for a .tflite file, or --target clib")
    if len(request.models) > MAX_MODELS:
        raise _usage(f"--for can be given {MAX_MODELS} times at most")
    if request.kind.engine == "tensorflow" and (request.cuda or request.site.self_contained):
        raise _usage("--target clib --for cannot go with --cuda, --prefetch or --offline")
    problems: list[Diagnosis] = []
    for path in map(Path, request.models):
        try:
            _CHECKS[request.kind](path)
        except TfsmithError as error:
            problems += error.diagnoses
    if problems:
        raise TfsmithError(*problems)


def check_release(request: BuildRequest, recipe: Recipe) -> None:
    """Raise TfsmithError if the release cannot be built with `--for` or `--ops`."""
    find = selective.lite_runtime if request.kind.engine == "lite" else selective.session_runtime
    if not find(recipe.release, recipe.system):
        facts = {"release": recipe.release.version, "system": recipe.system}
        able = selective.spans(request.target)
        what = f"--target {request.target} {'--for' if request.models else '--ops'}"
        raise TfsmithError.of("runtime-unsupported", what=what, able=able, **facts)


def select(request: BuildRequest, recipe: Recipe, tree: Path) -> Selection:
    """Return what the models need. Raises TfsmithError with each op that the release lacks."""
    check_release(request, recipe)
    paths, release = list(map(Path, request.models)), recipe.release
    custom = linked_ops.for_stock_runtime(request, release.version)
    if request.kind.engine == "lite" and (lite := selective.lite_runtime(release, recipe.system)):
        return lite_kernels.select(paths, lite, tree, release, custom)
    session = selective.session_runtime(release, recipe.system)
    assert session
    return session_kernels.select(paths, session, tree, release, custom, onednn=request.onednn)


def _check_for_session(path: Path) -> None:
    if not path.exists():
        raise TfsmithError.of("model-not-found", path=path)
    if path.is_file() and tflite.is_model(path):
        raise _other_runtime(path, "a TensorFlow Lite model", "clib", "lite")
    session_kernels.read(path)


def _check_for_lite(path: Path) -> None:
    if path.is_file() and (tflite.is_model(path) or not _is_graph(path)):
        tflite.read(path)
    elif path.exists() and _is_graph(path):
        raise _other_runtime(path, "a SavedModel or a frozen graph", "lite", "clib")
    else:
        near = [f"did you mean {file}?" for file in sorted(path.glob("*.tflite"))[:5]]
        raise TfsmithError.of("model-not-found", near, "give --for a .tflite file", path=path)


_CHECKS = {kinds.CLIB: _check_for_session, kinds.LITE: _check_for_lite}


def _is_graph(path: Path) -> bool:
    from tfsmith.models.formats import files

    try:
        files.read(files.locate(path), None)
    except TfsmithError:
        return False
    return True


def _other_runtime(path: Path, what: str, target: str, other: str) -> TfsmithError:
    facts = {"path": path, "what": what, "target": target, "other": other}
    return TfsmithError.of("model-for-other-runtime", (), None, **facts)


def _usage(message: str) -> TfsmithError:
    return TfsmithError.of("bad-usage", message=message, command="tfsmith build")
