"""The files that a page can take as given. Each function makes one at the path that it gets."""

import shutil
from pathlib import Path

import saved_models
import serving_checkouts

from docs import pages, terminal
from tfsmith.source.request import BuildRequest
from tfsmith.source.routes import origins
from tfsmith.source.running import stages

CLONED = ("src", "docs", "scripts", "tests", "pyproject.toml", *pages.AT_THE_TOP, "LICENSE")


def zero_out(path):
    """The op that the guide to portable ops shows."""
    blocks = pages.blocks(pages.read("docs/ops/portable.md"))
    path.write_text(next(each.text for each in blocks if each.markers.get("file") == path.name))


def kept(path):
    shutil.copy(Path(__file__).with_name("given") / path.name, path)


def classic_library(path):
    shutil.copy(saved_models.library(saved_models.CLASSIC, terminal.RELEASE), path)


def model(kind):
    def copy(path):
        shutil.copytree(saved_models.exported(terminal.RELEASE) / kind, path)

    return copy


def tensorflow(path):
    """A checkout of 2.14.1. It is a link into the cache, so a page must not edit it."""
    if not path.exists():
        path.symlink_to(
            stages.provide(origins.locate(BuildRequest("2.14.1", origin="debian")).stage)
        )


def clone(path):
    """Makes the reader's folder itself a copy of this project."""
    for name in CLONED:
        source, copy = pages.ROOT / name, path.parent / name
        if source.is_dir():
            shutil.copytree(source, copy, ignore=shutil.ignore_patterns("__pycache__"))
        else:
            shutil.copy(source, copy)


PROPS = {
    "zero_out.cc": zero_out,
    "times_two.cc": kept,
    "fragments.cc": kept,
    "app.cc": kept,
    "classic.so": classic_library,
    "model": model("classic"),
    "keras_model": model("keras"),
    "tf-2.14": lambda path: terminal.environment(path, "2.14.1"),
    "~/tensorflow": tensorflow,
    "~/serving": serving_checkouts.make,
    "clone": clone,
}
