"""Traces the symbol, header or library that an error names to the project that owns it."""

import re
from collections.abc import Callable, Mapping

from tfsmith.releases import api_changes, owners
from tfsmith.versions import Range

_VERSIONED = re.compile(r"\b_?_Z\w+|\blibtensorflow_framework\.[\w.]+", re.ASCII)


def _owner_of_symbol(name: str) -> owners.Owner | None:
    # Mach-O puts an underscore before each name.
    return owners.of_symbol(name) or owners.of_symbol(name.removeprefix("_"))


def _owner_of_scope(name: str) -> owners.Owner | None:
    return owners.of_symbol(f"{name}::")


_LOOK_UPS: dict[str, Callable[[str], owners.Owner | None]] = {
    "symbol": _owner_of_symbol,
    "scope": _owner_of_scope,
    "header": owners.of_header,
    "missing": owners.of_library,
}


def owner_facts(facts: Mapping[str, str]) -> dict[str, str]:
    """Return what is known of the owner of the symbol, header or library in `facts`.

    It reads the facts `symbol`, `scope` (a namespace or class), `header` and `missing` (a library).
    The fact owned_by_KIND gives the owner's kind, which is `user` if no known project owns it.
    """
    name = next((name for name in _LOOK_UPS if name in facts), None)
    if name is None:
        return {}
    owner = _LOOK_UPS[name](facts[name])
    if not owner:
        return {"owned_by_user": ""}
    known = {
        "owner": owner.name,
        "owner_flag": owner.flag,
        "owner_package": _package(owner, facts),
        "debian_package": owner.debian,
    }
    return {f"owned_by_{owner.kind}": ""} | {name: text for name, text in known.items() if text}


def _package(owner: owners.Owner, facts: Mapping[str, str]) -> str | None:
    if "on_redhat" in facts:
        return owner.redhat
    if "on_debian" in facts:
        return owner.debian
    return None


def api_facts(facts: Mapping[str, str]) -> dict[str, str]:
    """Return the name that other releases have for the header in the fact `header`."""
    if "header" not in facts:
        return {}
    moved = api_changes.header_replacements(facts["header"])
    if not moved:
        return {}
    return {"moved_to": moved[0]}


def release_facts(line: str, facts: Mapping[str, str]) -> dict[str, str]:
    """Return the fact `built_for` if a name in `line` exists only in some other releases."""
    names = _VERSIONED.findall(line) or [line]
    span = owners.tensorflow_releases(names[-1])
    if not span or facts.get("release", "") in Range.parse(span):
        return {}
    return {"built_for": str(Range.parse(span))}
