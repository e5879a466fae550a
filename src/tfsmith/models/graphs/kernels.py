"""Finds the nodes for which a runtime has no kernel: none for the device, the dtype, or XLA."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from tfsmith.models.check.findings import rebuild_advice
from tfsmith.models.graphs.attributes import dtypes_in
from tfsmith.models.graphs.flow import Running
from tfsmith.models.graphs.graph import dtype_name
from tfsmith.models.libraries.providers import Providers
from tfsmith.problems import Diagnosis, diagnose

XLA = "XLA_CPU_JIT"
# XLA drops these, with the strings that they would print, or takes their values from outside.
_XLA_NEEDS_NO_KERNEL = frozenset({"Assert", "Const", "Placeholder", "PlaceholderWithDefault"})


class Kernels:
    """The kernels that a runtime and its chosen libraries have for the ops in use."""

    def __init__(self, providers: Providers) -> None:
        self._providers = providers
        self._by_op: dict[str, list[Any]] = defaultdict(list)
        self.has_xla = False
        for provider in (providers.runtime, *providers.chosen):
            is_runtime = provider is providers.runtime
            for kernel in provider.kernels:
                op = kernel.op
                if op in providers.used:
                    self._by_op[op].append(kernel)
                # Any runtime that has XLA can compile this op.
                if op == "Identity" and kernel.device_type == XLA and is_runtime:
                    self.has_xla = True

    def faults(self, nodes: Iterable[Running]) -> list[Diagnosis]:
        """Return one diagnosis for each op, and each set of dtypes, that cannot run."""
        found: dict[str, Diagnosis] = {}
        # A libtensorflow without XLA runs a compiled function as an ordinary one.
        never_compiles = self._providers.install.standalone and not self.has_xla
        for node, function in nodes:
            fault = None
            if not function or never_compiles:
                fault = self._on_device(node)
            elif self.has_xla and not self.compiles(node):
                fault = self._under_xla(node, function)
            if fault:
                found.setdefault(fault.summary, fault)
        return [found[summary] for summary in sorted(found)]

    def compiles(self, node: Any) -> bool:
        """Return whether XLA has a kernel for a node. An op that is not defined is not judged."""
        return (
            node.op in _XLA_NEEDS_NO_KERNEL
            or not self._providers.owner(node.op)
            or any(self._fits(node, kernel) for kernel in self._on(node.op, (XLA,)))
        )

    def _on_device(self, node: Any) -> Diagnosis | None:
        providers = self._providers
        owner = providers.owner(node.op)
        kernels = self._on(node.op, providers.devices)
        if not owner or any(self._fits(node, kernel) for kernel in kernels):
            return None
        if kernels:
            return self._no_kernel_for_type(node, kernels)
        if owner is providers.runtime:
            return self._no_kernel_for_device(node)
        return None  # reported with the library, whether or not the node runs

    def _no_kernel_for_type(self, node: Any, kernels: Sequence[Any]) -> Diagnosis:
        evidence = [f"node  {node.name}", *_accepted(kernels)]
        dtypes = self._dtypes(node, kernels)
        return diagnose("no-kernel-for-type", evidence, self._rebuild(), op=node.op, dtype=dtypes)

    def _no_kernel_for_device(self, node: Any) -> Diagnosis:
        evidence = [f"node  {node.name}"]
        devices = sorted({kernel.device_type for kernel in self._by_op[node.op]})
        if devices:
            evidence.append(f"it has kernels for  {', '.join(devices)}")
        avoid = "export the model without this op, or check it against a build that has it"
        fix = self._rebuild() or avoid
        return diagnose("no-kernel-for-device", evidence, fix, op=node.op, device="CPU")

    def _rebuild(self) -> str | None:
        """Return the advice to build the runtime again, if it is a library and not a wheel."""
        if self._providers.install.standalone:
            return rebuild_advice(self._providers.install)
        return None

    def _under_xla(self, node: Any, function: str) -> Diagnosis:
        evidence = [f"node  {node.name}, in {function}, which has jit_compile=True"]
        fix = None
        if kernels := self._on(node.op, (XLA,)):
            evidence.append(f"it is used with  {self._dtypes(node, kernels)}")
            evidence += _accepted(kernels)
        elif self._providers.owner(node.op) is not self._providers.runtime:
            fix = (
                "give the op an XLA kernel (a portable op with a shape function gets one when it "
                "is built again), or call it outside the compiled function"
            )
        return diagnose("op-not-compilable-by-xla", evidence, fix, op=node.op)

    def _on(self, op: str, devices: Sequence[str]) -> list[Any]:
        return [kernel for kernel in self._by_op[op] if kernel.device_type in devices]

    def _fits(self, node: Any, kernel: Any) -> bool:
        return all(
            set(self._given(node, rule.name)) <= set(rule.allowed_values.list.type)
            for rule in kernel.constraint
        )

    def _given(self, node: Any, name: str) -> Iterator[int]:
        """Yield the dtypes in a node's attribute. Saving drops an attribute that is the default."""
        if name in node.attr:
            yield from dtypes_in(node.attr[name])
        elif owner := self._providers.owner(node.op):
            for declared in owner.definitions[node.op].attr:
                if declared.name == name:
                    yield from dtypes_in(declared.default_value)

    def _dtypes(self, node: Any, kernels: Sequence[Any]) -> str:
        names = sorted({rule.name for kernel in kernels for rule in kernel.constraint})
        given = {name: ", ".join(map(dtype_name, self._given(node, name))) for name in names}
        if len(given) == 1:
            return given[names[0]]
        return ", ".join(f"{name} = {dtypes}" for name, dtypes in given.items() if dtypes)


def _accepted(kernels: Sequence[Any]) -> list[str]:
    allowed: dict[str, set[str]] = defaultdict(set)
    for kernel in kernels:
        for rule in kernel.constraint:
            allowed[rule.name].update(map(dtype_name, rule.allowed_values.list.type))
    lines = []
    for name, dtypes in allowed.items():
        if dtypes:
            lines.append(f"kernels take  {name}: {', '.join(sorted(dtypes))}")
    return lines
