# mypy: ignore-errors
"""Makes the edits that a JSON file lists, in the current folder. It runs on Python 2.7 too."""

import json
import os
import re
import sys

RULE = r'(?ms)^\w+\(\r?\n    name = "{}",.*?^\)\r?\n'


def edited(text, old, new, rule=None):
    # type: (str, str, str, str | None) -> tuple[str, int]
    """Returns the new text, and the number of changes. `rule` names the only rule to change."""
    if not rule:
        return re.subn(old, new, text)
    found = re.search(RULE.format(re.escape(rule)), text)
    if not found:
        return text, 0
    inside, count = re.subn(old, new, found.group())
    return text[: found.start()] + inside + text[found.end() :], count


def apply(file, old, new, rule=None):
    count = 0
    if os.path.isfile(file):
        with open(file, "rb") as stream:
            text, count = edited(stream.read().decode("latin-1"), old, new, rule)
    if count:
        with open(file, "wb") as stream:
            stream.write(text.encode("latin-1"))
    print("{}: {} changed".format(file, count))


if __name__ == "__main__":
    with open(sys.argv[1], "rb") as listed:
        for edit in json.loads(listed.read().decode("utf-8")):
            apply(**edit)
