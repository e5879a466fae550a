"""Every command of the command line, for the tests that hold for all of them."""

import click

from tfsmith.cli.main import root


def _walk(command, path):
    yield " ".join(path), command
    if isinstance(command, click.Group):
        context = click.Context(command)
        for name in command.list_commands(context):
            yield from _walk(command.get_command(context, name), [*path, name])


COMMANDS = dict(_walk(root, []))
"""By the words that follow `tfsmith`, groups included."""
LEAVES = {name: one for name, one in COMMANDS.items() if not isinstance(one, click.Group)}


def options(command):
    return [param for param in command.params if isinstance(param, click.Option)]


def spellings(param):
    """Returns each way to give a parameter, as tests/cli/released.toml writes it."""
    if isinstance(param, click.Argument):
        return [("ARG" if param.required else "[ARG]") + "..." * (param.nargs == -1)]
    if param.is_flag:
        return param.opts + param.secondary_opts
    choices = param.type.choices if isinstance(param.type, click.Choice) else [""]
    return [f"{flag}={choice}{'...' * param.multiple}" for flag in param.opts for choice in choices]
