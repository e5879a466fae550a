"""Offers the repair that `plan` would apply, when a failure shows that repair's symptom."""

import shlex
from collections.abc import Mapping, Sequence

from tfsmith.explain.patterns import matches
from tfsmith.explain.scanner import Line
from tfsmith.releases import repairs, table


def repair_facts(lines: Sequence[Line], facts: Mapping[str, str]) -> dict[str, str]:
    """Return the facts that describe the matching repair, or nothing if none matches."""
    text = b"\n".join(line.text for line in lines)
    for repair in repairs.every():
        if repair.symptom and matches(repair.symptom, text) and _may_apply(repair, facts):
            known = {
                "reason": repair.reason,
                "flags": shlex.join(repair.flags),
                "files": ", ".join(dict.fromkeys(edit.file for edit in repair.edits)),
                "programs": ", ".join(repair.programs),
            }
            return {name: value for name, value in known.items() if value}
    return {}


def _may_apply(repair: repairs.Repair, facts: Mapping[str, str]) -> bool:
    """Return whether a repair suits the log's release and system, as far as it shows them."""
    systems = ["linux", "macos", "windows"]
    if "system" in facts:
        systems = [facts["system"]]
    row = {repair.releases: True}
    return any(table.rows(row, facts.get("release"), system) for system in systems)
