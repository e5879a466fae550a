"""Adds the repairs that a release needs today. Edits go into a copy of the source."""

import msgspec

from tfsmith.releases import Fact, repairs
from tfsmith.source.cuts import Cut
from tfsmith.source.planning.builder import FILES, PlanBuilder
from tfsmith.source.steps import Run, Step, Write

SCRIPT = "repair_script.py"


def apply(builder: PlanBuilder, python: str, cuts: tuple[Cut, ...]) -> tuple[Step, ...]:
    """Add each repair's flags and programs. Returns the steps that make them and the cuts."""
    facts = (builder.system, builder.tools, builder.host.platform.distro, builder.request.target)
    found = repairs.applying(builder.recipe.release, *facts)
    for repair in found:
        builder.building += repair.flags
        for program in repair.programs:
            prefix = builder.conda([program], repair.reason)
            builder.launchers[program] = (f"{prefix}/bin/{program}",)
        files = dict.fromkeys(edit.file.rpartition("/")[2] for edit in repair.edits)
        parts = [*repair.flags, *(f"edits {name}" for name in files)]
        parts += [f"{program} from conda-forge" for program in repair.programs]
        builder.choose("repair", ", ".join(parts), repair.reason, Fact(None, repair.source, False))
    edits = [edit for repair in found for edit in repair.edits]
    steps: list[Step] = []
    for cut in cuts:
        edits += cut.substitutions()
        steps += [Write(f"{builder.tree}/{path}", text) for path, text in cut.new_files()]
    if not edits:
        return ()
    script, listed = f"{builder.work}/patches/{SCRIPT}", f"{builder.work}/patches/repairs.json"
    return (
        *steps,
        Write(script, (FILES / SCRIPT).read_text(encoding="utf-8")),
        Write(listed, msgspec.json.format(msgspec.json.encode(edits)).decode()),
        Run((python, script, listed), builder.tree),
    )
