"""The repairs that old releases need today. repairs.toml describes the fields."""

import msgspec

from tfsmith.releases import table
from tfsmith.releases.facts import Release
from tfsmith.systems import System
from tfsmith.versions import Range


class Substitution(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """The arguments of `re.sub`, for one file of the tree, or for one `rule` of a BUILD file."""

    file: str
    old: str
    new: str
    rule: str | None = None


class Condition(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """What must hold of a build, besides its release and system."""

    gcc: str | None = None
    cuda: str | None = None
    distros: tuple[str, ...] = ()
    targets: tuple[str, ...] = ()


class Repair(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """One fault, and its cure."""

    releases: str
    reason: str
    source: str
    symptom: str = ""
    when: Condition = Condition()
    flags: tuple[str, ...] = ()
    edits: tuple[Substitution, ...] = ()
    programs: tuple[str, ...] = ()


def every() -> list[Repair]:
    """Return all the repairs."""
    return msgspec.convert(table.load("repairs")["repair"], list[Repair])


def applying(
    release: Release, system: System, tools: dict[str, str], distro: str | None, target: str
) -> list[Repair]:
    """Return the repairs for one build. `tools` gives the version of each that it uses."""

    def holds(when: Condition) -> bool:
        spans = (("gcc", when.gcc), ("cuda", when.cuda))
        return (
            all(tools.get(tool, "") in Range.parse(span) for tool, span in spans if span)
            and (not when.distros or distro in when.distros)
            and (not when.targets or target in when.targets)
        )

    return [
        repair
        for repair in every()
        if table.rows({repair.releases: True}, release.version, system) and holds(repair.when)
    ]
