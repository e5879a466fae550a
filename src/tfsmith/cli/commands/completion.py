"""`tfsmith completion`."""

import click
from click.shell_completion import get_completion_class

SHELLS = ("bash", "zsh", "fish")


@click.command("completion")
@click.argument("shell", metavar="SHELL", type=click.Choice(SHELLS, case_sensitive=False))
@click.pass_context
def command(context: click.Context, shell: str) -> None:
    """Print the script for Tab completion in bash, zsh or fish.

    Add the line for your shell to its start-up file:

    \b
      ~/.bashrc                    eval "$(tfsmith completion bash)"
      ~/.zshrc, after compinit     eval "$(tfsmith completion zsh)"
      ~/.config/fish/config.fish   tfsmith completion fish | source

    The script asks tfsmith at each Tab, so a saved copy outlasts an upgrade.
    """
    completer = get_completion_class(shell)
    assert completer
    click.echo(completer(context.find_root().command, {}, "tfsmith", "_TFSMITH_COMPLETE").source())
