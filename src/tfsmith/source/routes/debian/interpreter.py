"""Plans the repositories that stand in for the Python which the tree would download."""

from tfsmith import templates
from tfsmith.host.platforms import Platform
from tfsmith.source.plan import BuildPython
from tfsmith.source.routes import fetching
from tfsmith.source.routes.upstream import Dependencies
from tfsmith.source.steps import Link, Step, Write

# Upstream's packaging script finds the interpreter and its headers by a name like this one.
INTERPRETER = "python_x86_64"

_HEADERS_ALIAS = f"""alias(
    name = "python_headers",
    actual = "@{INTERPRETER}//:headers",
    visibility = ["//visibility:public"],
)
"""
_INTERPRETER_BUILD = """package(default_visibility = ["//visibility:public"])

cc_library(
    name = "headers",
    hdrs = glob(["include/**/*.h"]),
    includes = ["include/python{version}"],
)

filegroup(
    name = "interpreter",
    srcs = ["bin/python3"],
)
"""
_NUMPY_BUILD = f"""package(default_visibility = ["//visibility:public"])

HEADERS = glob(["site-packages/numpy/core/include/**/*.h"])

cc_library(
    name = "numpy_headers",
    hdrs = HEADERS,
    strip_include_prefix = "site-packages/numpy/core/include",
)

py_library(
    name = "pkg",
    data = HEADERS + ["@{INTERPRETER}//:interpreter"],
)
"""
_NUMPY_HEADERS = "numpy/core/include"


def for_tools(python: BuildPython, work: str) -> Dependencies:
    """Return the repository that names the interpreter of the tree's own scripts."""
    folder = f"{work}/python"
    return Dependencies(setup=_named(python, folder, ""), repositories={"python": folder})


def for_wheel(python: BuildPython, work: str) -> Dependencies:
    """Return that repository, and those with the headers of Python and NumPy."""
    why = "extension modules are compiled with its headers, which are the same for every user"
    specs = [f"python={python.version}", "pip"]
    install, prefix = fetching.from_conda(specs, why, None, Platform("linux"))
    folders = {name: f"{work}/{name}" for name in ("python", INTERPRETER, "pypi_numpy")}
    named, interpreter, numpy = folders.values()
    headers = f"include/python{python.version}"
    launcher = f'#!/bin/sh\nexec {templates.sh(python.path)} "$@"\n'
    steps = (
        *_named(python, named, _HEADERS_ALIAS),
        *_repository(interpreter, _INTERPRETER_BUILD.format(version=python.version)),
        Link(f"{prefix}/{headers}", f"{interpreter}/{headers}"),
        Write(f"{interpreter}/bin/python3", launcher, executable=True),
        *_repository(numpy, _NUMPY_BUILD),
        Link(f"{python.site_packages}/{_NUMPY_HEADERS}", f"{numpy}/site-packages/{_NUMPY_HEADERS}"),
    )
    return Dependencies(provisions=(install,), setup=steps, repositories=folders)


def _named(python: BuildPython, folder: str, build: str) -> tuple[Step, ...]:
    definition = Write(f"{folder}/defs.bzl", f'interpreter = "{python.path}"\n')
    return (*_repository(folder, build), definition)


def _repository(folder: str, build: str) -> tuple[Step, ...]:
    return Write(f"{folder}/WORKSPACE", ""), Write(f"{folder}/BUILD", build)
