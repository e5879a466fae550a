"""Finds the nodes for which a runtime has no kernel: none for the device, the dtype, or XLA."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from tfsmith.models.check.findings import rebuild_advice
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
            for kernel in provider.kernels:
                if (op := kernel.op) in providers.used:
                    self._by_op[op].append(kernel)
                # Any runtime that has XLA can compile this op.
                if op == "Identity" and kernel.device_type == XLA and provider is providers.runtime:
                    self.has_xla = True

    def faults(self, nodes: Iterable[Running]) -> list[Diagnosis]:
        """Return one diagnosis for each op, and each set of dtypes, that cannot run."""
        found: dict[str, Diagnosis] = {}
        # A libtensorflow without XLA runs a compiled function as an ordinary one.
        plain = self._providers.install.standalone and not self.has_xla
        for node, function in nodes:
            fault = None
            if not function or plain:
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
        kernels = self._on(node.op, providers.devices)
        if not (owner := providers.owner(node.op)) or any(self._fits(node, k) for k in kernels):
            return None
        if not kernels and owner is not providers.runtime:
            return None  # reported with the library, whether or not the node runs
        evidence = [f"node  {node.name}"]
        fix = rebuild_advice(providers.install) if providers.install.standalone else None
        if kernels:
            evidence += self._accepted(kernels)
            dtypes = self._dtypes(node, kernels)
            return diagnose("no-kernel-for-type", evidence, fix, op=node.op, dtype=dtypes)
        if others := sorted({kernel.device_type for kernel in self._by_op[node.op]}):
            evidence.append(f"it has kernels for  {', '.join(others)}")
        fix = fix or "export the model without this op, or check it against a build that has it"
        return diagnose("no-kernel-for-device", evidence, fix, op=node.op, device="CPU")

    def _under_xla(self, node: Any, function: str) -> Diagnosis:
        evidence = [f"node  {node.name}, in {function}, which has jit_compile=True"]
        if kernels := self._on(node.op, (XLA,)):
            evidence += [
                f"it is used with  {self._dtypes(node, kernels)}",
                *self._accepted(kernels),
            ]
        fix = None
        if not kernels and self._providers.owner(node.op) is not self._providers.runtime:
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
        owner = self._providers.owner(node.op)
        declared = owner.definitions[node.op].attr if owner else ()
        defaults = [one.default_value for one in declared if one.name == name]
        for value in [node.attr[name]] if name in node.attr else defaults:
            yield from [value.type] if value.HasField("type") else value.list.type

    def _dtypes(self, node: Any, kernels: Sequence[Any]) -> str:
        names = sorted({rule.name for kernel in kernels for rule in kernel.constraint})
        given = {name: ", ".join(map(dtype_name, self._given(node, name))) for name in names}
        if len(given) == 1:
            return given[names[0]]
        return ", ".join(f"{name} = {dtypes}" for name, dtypes in given.items() if dtypes)

    def _accepted(self, kernels: Sequence[Any]) -> list[str]:
        allowed: dict[str, set[str]] = defaultdict(set)
        for rule in (rule for kernel in kernels for rule in kernel.constraint):
            allowed[rule.name].update(map(dtype_name, rule.allowed_values.list.type))
        return [
            f"kernels take  {name}: {', '.join(sorted(its))}"
            for name, its in allowed.items()
            if its
        ]
