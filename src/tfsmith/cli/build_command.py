"""How `plan`, `build` and `test` read their command line and the settings file."""

import re
from pathlib import Path
from typing import Any, Literal

import click
import msgspec
from click.core import ParameterSource

from tfsmith import settings

# An empty value, as in --compiler "", undoes these options' setting and variable.
CLEARABLE = re.compile(
    r"--(patch|python|bazel|compiler|cuda-arch|cuda-version|with|without|debug-in|jobs|distdir)"
)


class Defaults(msgspec.Struct, frozen=True, rename="kebab"):
    """The `build` table of the settings file. Each key is the default of the flag of its name."""

    target: str | None = None
    origin: Literal["upstream", "debian"] | None = msgspec.field(default=None, name="from")
    mirror: str | None = None
    patch: list[str] | None = None
    python: str | None = None
    bazel: str | None = None
    compiler: str | None = None
    cpu: str | None = None
    mkl: bool | None = None
    cuda: bool | None = None
    cuda_arch: list[str] | None = None
    cuda_version: str | None = None
    enable: list[str] | None = msgspec.field(default=None, name="with")
    disable: list[str] | None = msgspec.field(default=None, name="without")
    debug: bool | None = None
    debug_in: list[str] | None = None
    jobs: int | None = None
    remote_cache: str | None = None
    remote_executor: str | None = None
    remote_upload: bool | None = None
    distdir: list[str] | None = None


class BuildCommand(click.Command):
    """Takes defaults from the settings file, and keeps what follows `--` for Bazel."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        own, for_bazel = _split_at_dashes(args)
        ctx.meta["bazel_args"] = tuple(for_bazel)
        if not ctx.resilient_parsing:
            ctx.default_map = _defaults_from_settings()
        words, cleared = _without_empty_values(own)
        rest = super().parse_args(ctx, words)
        for parameter in self.params:
            if cleared.intersection(parameter.opts):
                _clear_unless_typed(ctx, parameter)
        return rest


def _split_at_dashes(args: list[str]) -> tuple[list[str], list[str]]:
    if "--" not in args:
        return args, []
    dashes = args.index("--")
    return args[:dashes], args[dashes + 1 :]


def _defaults_from_settings() -> dict[str, Any] | None:
    file = settings.find(Path.cwd())
    if not file:
        return None
    defaults = msgspec.structs.asdict(settings.read(file, "build", Defaults))
    return {name: value for name, value in defaults.items() if value is not None}


def _clear_unless_typed(ctx: click.Context, parameter: click.Parameter) -> None:
    name = str(parameter.name)
    if ctx.get_parameter_source(name) is not ParameterSource.COMMANDLINE:
        ctx.params[name] = () if parameter.multiple else None


def _without_empty_values(args: list[str]) -> tuple[list[str], set[str]]:
    """Take out each option that has an empty value. Returns the rest, and those options."""
    words: list[str] = []
    cleared = set()
    for word in args:
        if word == "" and words and CLEARABLE.fullmatch(words[-1]):
            cleared.add(words.pop())
        elif word.endswith("=") and CLEARABLE.fullmatch(word[:-1]):
            cleared.add(word[:-1])
        else:
            words.append(word)
    return words, cleared
