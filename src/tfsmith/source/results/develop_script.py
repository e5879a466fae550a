"""Replaces each installed TensorFlow module that equals the checkout's by a link to that one.

Generated modules have no equal there, so they stay. Answers with the number of links.
"""

import filecmp
import json
import os
import sys
import sysconfig


def modules(folder):
    # type: (str) -> list[str]
    found = []
    for parent, _, names in os.walk(folder):
        found += [os.path.join(parent, name) for name in names if name.endswith(".py")]
    return found


def replace_by_link(path, target):
    # type: (str, str) -> None
    replace = getattr(os, "replace", os.rename)  # Python 2 has only the second
    os.symlink(target, path + ".link")
    replace(path + ".link", path)


def link(checkout):
    # type: (str) -> int
    count = 0
    for package in ("tensorflow", "tensorflow_core"):  # 1.15 to 2.1 use the second
        installed = os.path.join(sysconfig.get_path("platlib"), package)
        for path in modules(installed):
            source = os.path.join(checkout, "tensorflow", os.path.relpath(path, installed))
            if os.path.isfile(source) and filecmp.cmp(source, path, shallow=False):
                replace_by_link(path, source)
                count += 1
    return count


if __name__ == "__main__":
    with open(sys.argv[1], "rb") as question, open(sys.argv[2], "w") as answer:
        asked = json.loads(question.read().decode("utf-8"))
        json.dump(link(asked["checkout"]), answer)
