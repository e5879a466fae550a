"""Runs Bazel for `tfsmith test`, and reads the labels that a query prints."""

import re

from tfsmith.source.running.bazel_commands import BazelRunner


def quoted(word: str) -> str:
    """Return a word in quotes, for a query.

    Its own quotes are dropped: the language has no escapes, and no label of TensorFlow's has any.
    """
    return '"' + word.replace('"', "") + '"'


def labels(bazel: BazelRunner, expression: str, *flags: str, verb: str = "query") -> list[str]:
    """Return the targets of a query. `cquery` follows only the branches of this configuration."""
    output = call(bazel, verb, *flags, expression)
    return re.findall(r"^(@?[\w.~-]*//\S*:\S+)(?: \(\w+\))?$", output, re.MULTILINE)


def call(bazel: BazelRunner, verb: str, *arguments: str) -> str:
    """Return what one Bazel command prints. Raises TfsmithError if it fails."""
    finished = bazel.run(bazel.plan.bazel.command(verb, *arguments), f"bazel {verb}")
    return finished.output.replace("\r\n", "\n")


def path_of(label: str) -> str:
    """Return where a target lies under the tree, or under one of Bazel's output folders."""
    repository, _, rest = label.lstrip("@").partition("//")
    parts = [part for part in rest.split(":") if part]
    if repository:
        parts = ["external", repository, *parts]
    return "/".join(parts)
