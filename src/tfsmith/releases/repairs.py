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

    def holds(self, tools: dict[str, str], distro: str | None, target: str) -> bool:
        """Return whether a build meets each part of the condition that is given."""
        for tool, span in (("gcc", self.gcc), ("cuda", self.cuda)):
            if span and tools.get(tool, "") not in Range.parse(span):
                return False
        if self.distros and distro not in self.distros:
            return False
        return not self.targets or target in self.targets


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
    found = []
    for repair in every():
        covers_release = table.covers(repair.releases, release.version, system)
        if covers_release and repair.when.holds(tools, distro, target):
            found.append(repair)
    return found
