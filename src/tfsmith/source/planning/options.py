"""Turns --with, --without and --debug into answers and flags."""

import re

from tfsmith.problems import diagnose
from tfsmith.releases import Feature
from tfsmith.source.cuts import Cut
from tfsmith.source.planning import nearest
from tfsmith.source.planning.builder import PlanBuilder


def features(builder: PlanBuilder, cuts: tuple[Cut, ...]) -> None:
    """Switch the optional parts on and off. A cut tree decides some of them itself."""
    known = {feature.name: feature for feature in builder.recipe.features.value}
    if cuts:
        known["mkl"] = Feature("mkl", default=builder.request.whole)
    for cut in cuts:
        known |= {name: Feature(name) for name in cut.features}
        builder.building += cut.flags
    wanted = {name.lower(): True for name in builder.request.enable}
    for name in map(str.lower, builder.request.disable):
        if wanted.setdefault(name, False):
            message = f"{name} is given to both --with and --without"
            builder.problems.append(diagnose("bad-usage", message=message, command="tfsmith plan"))
    for name, on in wanted.items():
        if not (feature := known.get(name)):
            _unknown(builder, name, list(known))
            continue
        if feature.variable:
            builder.answers[feature.variable] = str(int(on))
        builder.building += feature.on if on else feature.off
        if on:
            _pass_on(builder, name, feature.needs)
    states = {name: wanted.get(name, feature.default) for name, feature in known.items()}
    builder.features = states
    on_names = ", ".join(name for name, on in states.items() if on) or "none"
    off_names = ", ".join(name for name, on in states.items() if not on) or "none"
    builder.choose("features", on_names, f"off: {off_names}", builder.recipe.features)
    _describe(builder, cuts)


def _describe(builder: PlanBuilder, cuts: tuple[Cut, ...]) -> None:
    if not cuts:
        return
    reasons = "; ".join(cut.reason for cut in cuts)
    builder.choose("edits", f"{len(cuts)} cuts, in a copy of the source", reasons)
    lacks = ", ".join(each for cut in cuts for each in cut.lacks)
    builder.choose("lacks", lacks, "the stock binary has these")


def debug(builder: PlanBuilder, default: tuple[str, ...]) -> None:
    """Compile the chosen folders with symbols and without optimisation."""
    request = builder.request
    if not request.debug:
        return
    folders = [each.replace("\\", "/").strip("/") for each in request.debug_in or default]
    options = "/Z7,/Od" if builder.windows else "-g,-O0"
    for folder in folders:
        # Bazel ends the pattern at @ and splits it at commas. It matches labels and paths.
        pattern = re.sub(r"[^\w/]", ".", folder.removeprefix("./"))
        builder.building.append(f"--per_file_copt=^{pattern}(/|$)@{options}")
    builder.building.append("--features=generate_pdb_file" if builder.windows else "--strip=never")
    builder.choose(
        "debug",
        ", ".join(folders),
        "only these folders get symbols, because all of them would overflow the linker",
    )


def _pass_on(builder: PlanBuilder, feature: str, needs: tuple[str, ...]) -> None:
    """Where a feature's own toolkit lies is something that only the user knows."""
    given = dict(builder.host.variables)
    builder.answers |= {name: given[name] for name in needs if name in given}
    if missing := [name for name in needs if name not in given]:
        names = ", ".join(missing)
        builder.blockers.append(diagnose("feature-needs-variables", feature=feature, names=names))


def _unknown(builder: PlanBuilder, name: str, known: list[str]) -> None:
    other = nearest.release_that(
        builder.recipe, lambda recipe: any(each.name == name for each in recipe.features.value)
    )
    evidence = [f"it has  {', '.join(known)}"]
    facts = {"release": builder.release, "feature": name, "nearest": other}
    builder.problems.append(diagnose("unknown-feature", evidence, None, **facts))
