"""Turns the options of `plan`, `build` and `test` into the keyword arguments of the library."""

from typing import Any, NamedTuple, cast

import click

from tfsmith.cli.options import typed
from tfsmith.source.job import WITH_MANIFEST
from tfsmith.source.request.options import BuildOptions, split

_LIBRARY_NAMES = {"patch": "patches", "distdir": "distdirs", "remote_header": "remote_headers"}
_DEFAULTS = {"target": "wheel", "origin": "upstream", "remote_upload": True}


class _Feature(NamedTuple):
    """A feature to turn on or off. One that was not typed comes from a setting or a variable."""

    name: str
    was_typed: bool


def library_options(options: dict[str, Any]) -> BuildOptions:
    """Return those of a command's options that were set, under the library's names for them.

    With `--manifest`, a setting or a variable counts only if the manifest leaves that open.
    """
    enable, disable = _features(options)
    merged = options | {
        "enable": enable,
        "disable": disable,
        "bazel_args": click.get_current_context().meta["bazel_args"],
    }
    del merged["mkl"]  # it is among the features now
    chosen = {}
    for name, value in merged.items():
        key = _LIBRARY_NAMES.get(name, name)
        fixed_by_manifest = options.get("manifest") and key not in WITH_MANIFEST
        if fixed_by_manifest and not _is_from_command_line(name):
            continue
        if typed(name) or not _is_default(name, value):
            chosen[key] = value
    return cast(BuildOptions, chosen)


def _is_from_command_line(name: str) -> bool:
    if name in ("enable", "disable"):
        return typed(name) or typed("mkl")
    return name == "bazel_args" or typed(name)


def _is_default(name: str, value: object) -> bool:
    if name in _DEFAULTS:
        return value == _DEFAULTS[name]
    return not value


def _features(options: dict[str, Any]) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Return the features to turn on and off. What was typed undoes what a setting says."""
    on = [_Feature(name, typed("enable")) for name in split(options["enable"])]
    if options["mkl"]:
        on.append(_Feature("mkl", typed("mkl")))
    off = [_Feature(name, typed("disable")) for name in split(options["disable"])]

    typed_on = _typed_names(on)
    typed_off = _typed_names(off)
    if typed("mkl") and not options["mkl"]:
        typed_off.add("mkl")
    if "mkl" in typed_off and options["origin"] == "debian":  # where it is on by default
        off.append(_Feature("mkl", was_typed=True))
    return _remaining(on, undone=typed_off), _remaining(off, undone=typed_on)


def _typed_names(features: list[_Feature]) -> set[str]:
    return {feature.name.lower() for feature in features if feature.was_typed}


def _remaining(features: list[_Feature], undone: set[str]) -> tuple[str, ...]:
    names = []
    for feature in features:
        if feature.was_typed or feature.name.lower() not in undone:
            names.append(feature.name)
    return tuple(names)
