"""Says where a SavedModel or a frozen graph can run: TensorFlow, XLA, `serve` and Lite."""

from collections.abc import Sequence

from tfsmith.models import rowwise
from tfsmith.models.graphs.graph import Graph
from tfsmith.models.graphs.kernels import Kernels
from tfsmith.models.libraries import search
from tfsmith.models.libraries.providers import Providers
from tfsmith.models.report import Support, Targets
from tfsmith.problems import Diagnosis

PYTHON_OPS = ("EagerPyFunc", "PyFunc", "PyFuncStateless")
_SHOWN = 4
_ONLY_IN_A_SESSION = "variable-not-restored"
# These stay outside a compiled function, and are passed to it.
_HANDLES = frozenset({"VarHandleOp", "VariableV2"})


def judge(
    graph: Graph, providers: Providers, kernels: Kernels, problems: Sequence[Diagnosis]
) -> Targets:
    """Return the four verdicts. `problems` are those that stop the model from running."""
    running = [node for node, _ in graph.running(graph.ancestors(graph.outputs))]
    ops = {node.op for node in running}
    blocking = [one.id for one in problems]
    if blocking == [_ONLY_IN_A_SESSION] and not providers.install.standalone:
        tensorflow = Support(True, "only through tf.saved_model.load in Python, not in a session")
    else:
        tensorflow = _blocked(blocking) or Support(True)

    refused = {
        node.op for node in running if node.op not in _HANDLES and not kernels.compiles(node)
    }
    if not kernels.has_xla:
        known = providers.install.standalone
        xla = Support(False, "this library has no XLA") if known else Support(None, "not checked")
    elif refused:
        xla = Support(False, f"there is no XLA kernel for {_listed(refused)}")
    else:
        xla = _blocked(blocking) or Support(True, "every op has an XLA kernel")
    return Targets(tensorflow, xla, _serve(graph, providers, blocking), _lite(ops, providers))


def _blocked(ids: Sequence[str]) -> Support | None:
    return Support(False, f"see {ids[0]}") if ids else None


def _serve(graph: Graph, providers: Providers, blocking: Sequence[str]) -> Support:
    if graph.model.kind != "saved_model":
        return Support(False, "it needs a SavedModel")
    if not graph.model.signatures:
        return Support(False, "the model has no signature")
    if not providers.install.cc:
        return Support(False, "this TensorFlow has no libtensorflow_cc")
    if blocked := _blocked(blocking):
        return blocked
    for name in graph.model.signatures:
        if reason := rowwise.why_not(graph.meta, name):
            return Support(True, f"batching does not merge requests to {name}: {reason}")
    return Support(True, "batching can merge its requests")


def _lite(ops: set[str], providers: Providers) -> Support:
    """Only the converter knows which of TensorFlow's own ops it can translate."""
    if callbacks := ops.intersection(PYTHON_OPS):
        return Support(False, f"{_listed(callbacks)} calls Python")
    owners = {op: owner for op in providers.custom if op in ops and (owner := providers.owner(op))}
    classic = {op for op, one in owners.items() if not search.is_portable(one.path)}
    if classic:
        return Support(False, f"only a portable op runs in Lite, and {_listed(classic)} is not one")
    return Support(None, "convert it with tfsmith.convert_to_lite, then check the .tflite file")


def _listed(ops: set[str]) -> str:
    more = f" and {len(ops) - _SHOWN} more" if len(ops) > _SHOWN else ""
    return ", ".join(sorted(ops)[:_SHOWN]) + more
