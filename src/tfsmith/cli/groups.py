"""A group whose commands are the modules of a package, imported only when they run."""

import os
from collections.abc import Iterator
from importlib import import_module
from typing import Any

import click


class ModuleGroup(click.Group):
    """Takes each module of `package` for a command of that name."""

    def __init__(self, package: str, **settings: Any) -> None:
        super().__init__(**settings)
        self.package = package

    def list_commands(self, ctx: click.Context) -> list[str]:
        (folder,) = import_module(self.package).__path__
        return sorted(name.removesuffix(".py") for name in os.listdir(folder) if name[0].isalpha())

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        command: click.Command = import_module(f"{self.package}.{cmd_name}").command
        return command

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        word = args[0]
        unknown = not (ctx.resilient_parsing or word in self.list_commands(ctx))
        if unknown and (meant := self._meant(ctx, word)):
            ctx.fail(f"No such command {word!r}. Did you mean {' or '.join(map(repr, meant))}?")
        return super().resolve_command(ctx, args)

    def _meant(self, ctx: click.Context, word: str) -> list[str]:
        """Return an inner command or a flag of that name, or else the nearest spelling."""
        import difflib

        names = self.list_commands(ctx)
        if len(names) == 1:
            return names
        flags = [flag for param in self.get_params(ctx) for flag in param.opts]
        exact = [path for path in self._inner(ctx) if path.endswith(f" {word}")]
        exact += [flag for flag in flags if flag == f"--{word}"]
        return exact or difflib.get_close_matches(word.lower(), names, 1)

    def _inner(self, ctx: click.Context) -> Iterator[str]:
        for name in self.list_commands(ctx):
            if isinstance(group := self.get_command(ctx, name), click.Group):
                yield from (f"{name} {inner}" for inner in group.list_commands(ctx))
