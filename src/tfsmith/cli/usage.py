"""Turns click's usage errors into diagnoses."""

from collections.abc import Sequence

import click

from tfsmith.problems import TfsmithError


def as_error(error: click.UsageError, root: click.Group, arguments: Sequence[str]) -> TfsmithError:
    """Return bad usage as one sentence, and the command whose help applies."""
    context = error.ctx or _context_of(root, arguments)
    message = " ".join(error.format_message().split())
    misplaced = isinstance(error, click.NoSuchOption) and error.option_name == "--json"
    if misplaced and isinstance(context.command, click.Group):
        message = "Put --json after the name of a command."
    return TfsmithError.of("bad-usage", message=_sentence(message), command=context.command_path)


def _sentence(message: str) -> str:
    if not message.endswith((".", "?", "?)")):
        message += "."
    return message[0].upper() + message[1:]


def _context_of(root: click.Group, arguments: Sequence[str]) -> click.Context:
    """Find the command that was meant. The errors of click's own parser do not say."""
    context = click.Context(root, info_name=root.name)
    for word in arguments:
        group = context.command
        if not isinstance(group, click.Group):
            break
        command = group.get_command(context, word)
        if not command:
            break
        context = click.Context(command, context, info_name=word)
    return context
