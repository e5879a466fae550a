"""Prints docs/diagnose/causes.md, from the causes that can be read in a log."""

import sys
import textwrap

from tfsmith.problems import catalogue

HEAD = """\
# Troubleshooting

The causes that [`tfsmith explain`](explain.md) can read in a log. Given the log, it also fits the
fix to the versions and platform that the log shows.

This page is generated from the catalogue by `python scripts/troubleshooting.py`.
"""


def section(topic):
    title = catalogue.topics()[topic].splitlines()[0].removeprefix("# ")
    yield f"## {title}\n"
    for id, entry in catalogue.topic(topic).items():
        summary, fix = (escaped(catalogue.word(text, {})) for text in (entry.summary, entry.fix))
        yield f"### {id}\n"
        yield textwrap.indent(entry.example, "    ") + "\n"
        source = f"- Source: <{entry.source}>\n" if entry.source else ""
        yield f"- Cause: {summary}.\n- Fix: {fix}\n{source}"


def escaped(text):
    """Keep Markdown from reading a command's signs as markup, outside code spans."""
    parts = text.split("`")
    signs = str.maketrans({sign: f"\\{sign}" for sign in "\\*<$["})
    parts[::2] = [part.translate(signs) for part in parts[::2]]
    return "`".join(parts)


if __name__ == "__main__":
    topics = [name for name in catalogue.topics() if name.startswith("log_")]
    page = "\n".join([HEAD, *(part for topic in topics for part in section(topic))])
    sys.stdout.buffer.write(page.encode())
