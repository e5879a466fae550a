"""Reads a page of the manual: its examples, links and code spans.

CONTRIBUTING.md describes the markers.
"""

import re
import subprocess
from pathlib import Path
from typing import NamedTuple

from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[2]
AT_THE_TOP = ["README.md", "CONTRIBUTING.md", "CHANGELOG.md"]
MANUAL = sorted(page.relative_to(ROOT).as_posix() for page in ROOT.glob("docs/**/*.md"))
NAMES = AT_THE_TOP + MANUAL
MARKERS = ("not run", "slow", "file", "exit", "varies")
STANDALONE = ("run", "given")


class Block(NamedTuple):
    """A fenced block, or a `run` or `given` marker, whose name is then the language."""

    line: int
    language: str
    text: str
    markers: dict


class Command(NamedTuple):
    """A shell command, what is typed at gdb's prompt, and the output that the page shows."""

    text: str
    typed: list
    shown: list


def tokens(text):
    return MarkdownIt("commonmark").enable("table").parse(text)


def blocks(text):
    """Return a page's blocks in order. A marker that is unknown or marks nothing is an error."""
    found, markers = [], {}
    for token in tokens(text):
        line = token.map[0] + 1 if token.map else None
        if token.type == "html_block" and token.content.lstrip().startswith("<!--"):
            name, _, value = token.content.strip()[4:-3].strip().partition(":")
            assert name in MARKERS + STANDALONE, f"line {line}: no marker is named {name!r}"
            assert value or name in ("slow", "varies"), f"line {line}: `{name}` needs a value"
            if name in MARKERS:
                markers[name] = value.strip()
                continue
            found.append(Block(line, name, value.strip(), markers))
        elif token.type == "fence" and token.content.startswith("(gdb) "):
            assert not markers, f"line {line}: mark the block that starts gdb"
            found[-1] = found[-1]._replace(text=found[-1].text + token.content)
        elif token.type == "fence":
            found.append(Block(line, token.info.strip(), token.content, markers))
        elif token.type == "code_block":
            found.append(Block(line, "indented", token.content, markers))
        else:
            assert not markers, f"line {line}: {list(markers)} must stand directly above a block"
        markers = {}
    assert not markers, f"{list(markers)} marks nothing"
    return found


def commands(block):
    """Split a shell block into its commands."""
    found, whole = [], True
    for line in block.text.splitlines():
        if not whole:
            found[-1] = found[-1]._replace(text=f"{found[-1].text}\n{line}")
        elif block.language != "console" or line.startswith("$ "):
            if not line.strip() or line.startswith("#"):
                continue
            found.append(Command(line.removeprefix("$ "), [], []))
        else:
            assert found, f"line {block.line}: a console block starts with `$ `"
            typed = line.startswith("(gdb) ")
            (found[-1].typed if typed else found[-1].shown).append(line.removeprefix("(gdb) "))
            continue
        whole = _whole(found[-1].text)
    assert whole, f"line {block.line}: bash cannot read the last command"
    return found


def _whole(command):
    checked = subprocess.run(["bash", "-n", "-c", command], capture_output=True)
    # An unfinished here-document is only a warning.
    return not (command.endswith("\\") or checked.returncode or checked.stderr)


def _inline(text):
    return [child for token in tokens(text) for child in token.children or ()]


def spans(text):
    return [token.content for token in _inline(text) if token.type == "code_inline"]


def links(text):
    found = (token.attrGet("href") or token.attrGet("src") for token in _inline(text))
    return [link for link in found if link]


def anchors(text):
    """Return the anchors that GitHub gives a page's headings."""
    every, found = tokens(text), []
    for index, token in enumerate(every):
        if token.type == "heading_open":
            title = "".join(child.content for child in every[index + 1].children)
            found.append(re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-"))
    repeats = [found[:index].count(name) for index, name in enumerate(found)]
    return {f"{name}-{n}" if n else name for name, n in zip(found, repeats, strict=True)}


def read(name):
    return (ROOT / name).read_text(encoding="utf-8")
