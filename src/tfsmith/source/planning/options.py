"""Turns --with, --without and --debug into answers and flags."""

import re

from tfsmith.problems import diagnose
from tfsmith.releases import Feature, Recipe
from tfsmith.source.cuts import Cut
from tfsmith.source.planning import nearest
from tfsmith.source.planning.builder import PlanBuilder


def features(builder: PlanBuilder, cuts: tuple[Cut, ...]) -> None:
    """Switch the optional parts on and off. A cut tree decides some of them itself."""
    for cut in cuts:
        builder.building += cut.flags
    known = _known_features(builder, cuts)
    builder.features = {name: feature.default for name, feature in known.items()}
    for name, on in _asked_for(builder).items():
        if name in known:
            builder.features[name] = on
            _switch(builder, known[name], on)
        else:
            _unknown(builder, name, list(known))
    _describe_features(builder)
    _describe_cuts(builder, cuts)


def _known_features(builder: PlanBuilder, cuts: tuple[Cut, ...]) -> dict[str, Feature]:
    """Return the features by name. One that a cut decides needs no answer and no flag."""
    known = {feature.name: feature for feature in builder.recipe.features.value}
    if cuts:
        known["mkl"] = Feature("mkl", default=builder.request.whole)
    for cut in cuts:
        known |= {name: Feature(name) for name in cut.features}
    return known


def _asked_for(builder: PlanBuilder) -> dict[str, bool]:
    """Return each feature that --with or --without names, and whether it is to be on."""
    wanted = {name.lower(): True for name in builder.request.enable}
    for name in map(str.lower, builder.request.disable):
        if wanted.get(name):
            builder.bad_usage(f"{name} is given to both --with and --without")
        else:
            wanted[name] = False
    return wanted


def _switch(builder: PlanBuilder, feature: Feature, on: bool) -> None:
    if feature.variable:
        builder.answers[feature.variable] = str(int(on))
    if on:
        builder.building += feature.on
        _pass_variables(builder, feature)
    else:
        builder.building += feature.off


def _describe_features(builder: PlanBuilder) -> None:
    states = builder.features.items()
    on_names = ", ".join(name for name, on in states if on) or "none"
    off_names = ", ".join(name for name, on in states if not on) or "none"
    builder.choose("features", on_names, f"off: {off_names}", builder.recipe.features)


def _describe_cuts(builder: PlanBuilder, cuts: tuple[Cut, ...]) -> None:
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
    if builder.windows:
        options = "/Z7,/Od"
        keep_symbols = "--features=generate_pdb_file"
    else:
        options = "-g,-O0"
        keep_symbols = "--strip=never"
    for folder in folders:
        # Bazel ends the pattern at @ and splits it at commas. It matches labels and paths.
        pattern = re.sub(r"[^\w/]", ".", folder.removeprefix("./"))
        builder.building.append(f"--per_file_copt=^{pattern}(/|$)@{options}")
    builder.building.append(keep_symbols)
    builder.choose(
        "debug",
        ", ".join(folders),
        "only these folders get symbols, because all of them would overflow the linker",
    )


def _pass_variables(builder: PlanBuilder, feature: Feature) -> None:
    """Give configure the user's variables that say where a feature's own toolkit lies."""
    given = dict(builder.host.variables)
    builder.answers |= {name: given[name] for name in feature.needs if name in given}
    missing = ", ".join(name for name in feature.needs if name not in given)
    if missing:
        blocker = diagnose("feature-needs-variables", feature=feature.name, names=missing)
        builder.blockers.append(blocker)


def _unknown(builder: PlanBuilder, name: str, known: list[str]) -> None:
    def has_it(recipe: Recipe) -> bool:
        return any(feature.name == name for feature in recipe.features.value)

    other = nearest.release_that(builder.recipe, has_it)
    evidence = [f"it has  {', '.join(known)}"]
    facts = {"release": builder.release, "feature": name, "nearest": other}
    builder.problems.append(diagnose("unknown-feature", evidence, None, **facts))
