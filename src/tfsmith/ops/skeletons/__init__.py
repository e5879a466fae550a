"""Writes a new op project, which builds and passes its tests as it is."""

import keyword
import os
import re
import sys
from pathlib import Path

import msgspec

from tfsmith import disk, templates
from tfsmith.installs import Installation
from tfsmith.ops import testing
from tfsmith.ops.package import function_name
from tfsmith.ops.skeletons import origin
from tfsmith.problems import TfsmithError

_HERE = Path(__file__).parent
_EVERY = {
    "pyproject.toml": "every/pyproject.toml",
    "README.md": "every/README.md",
    ".gitignore": "every/gitignore",
}
_TENSOR_OP = {
    "src/{name}/__init__.py": "elementwise/__init__.py",
    "tests/test_{name}.py": "elementwise/test.py",
}
_CLASSIC = {"kernels/status.h": "classic/status.h"}
KINDS = {
    "portable": {"kernels/{name}.cc": "portable/kernel.cc", **_TENSOR_OP},
    "basic": {
        "kernels/{name}.cc": "basic/kernel.cc",
        **_CLASSIC,
        **_TENSOR_OP,
        "tests/test_demo.py": "basic/test_demo.py",
    },
    "cuda": {
        "kernels/{name}.cc": "cuda/kernel.cc",
        "kernels/{name}.cu.cc": "cuda/kernel.cu.cc",
        "kernels/launch.h": "cuda/launch.h",
        **_CLASSIC,
        **_TENSOR_OP,
    },
    "dataset": {
        "kernels/{name}.cc": "dataset/kernel.cc",
        **_CLASSIC,
        "src/{name}/__init__.py": "dataset/__init__.py",
        "tests/test_{name}.py": "dataset/test.py",
    },
}
"""Each kind's files, and the template of each."""

MAX_NAME = 64
# Modules that a project would hide from its own tests, and names that its files use.
_TAKEN = {"tensorflow", "tfsmith", "tfsmith_testing", "numpy", "pytest", "keras", "absl", "google"}
_TAKEN |= {"tf", "tests", "conftest", "demo", "print", "exec"}


class Written(msgspec.Struct, frozen=True):
    """A new project: its folder, its Python package, its op, and its files within the folder."""

    folder: Path
    package: str
    op: str
    files: tuple[str, ...]


def write(folder: Path, kind: str, installation: Installation | None = None) -> Written:
    """Write a project named after `folder`, whole or not at all.

    Raises TfsmithError if the folder holds anything, if its name cannot be an op's, or if
    `installation` already has an op of that name.
    """
    folder = Path(os.path.abspath(folder))
    name = _package_name(folder.name)
    op = _op_name(name, kind)
    if installation and op in _built_in_ops(installation):
        reason = f"TensorFlow already has an op called {op}"
        raise TfsmithError.of("bad-op-name", name=folder.name, reason=reason, better=f"my_{name}")
    if _is_occupied(folder):
        raise TfsmithError.of("project-exists", folder=folder)
    files = _files(name, op, kind)
    _publish(folder, files)
    return Written(folder, name, op, tuple(sorted(files)))


def _op_name(package: str, kind: str) -> str:
    op = "".join(word.capitalize() for word in package.split("_"))
    if kind == "dataset" and not op.endswith("Dataset"):
        op += "Dataset"
    return op


def _is_occupied(folder: Path) -> bool:
    if not folder.is_dir():
        return os.path.lexists(folder)
    return any(name != ".git" for name in os.listdir(folder))


def _files(name: str, op: str, kind: str) -> dict[str, str]:
    values = {
        "name": name,
        "op": op,
        "function": function_name(op),
        "kind": kind,
        "doc": templates.render(_HERE / "doc.j2"),
        "requirement": origin.requirement(),
    }
    files = {}
    for path, template in (_EVERY | KINDS[kind]).items():
        files[path.format(name=name)] = templates.render(_HERE / f"{template}.j2", **values)
    files[f"tests/{testing.CHECKS_NAME}"] = testing.CHECKS.read_text(encoding="utf-8")
    files[f"src/{name}/py.typed"] = ""
    return files


def _package_name(given: str) -> str:
    """Return zero_out for ZeroOut, zero-out or zero_out."""
    name = re.sub(r"[-_ .]+", "_", function_name(given)).strip("_")
    is_plain = given.isascii() and re.fullmatch(r"[a-z][a-z0-9_]*", name)
    if not is_plain or len(name) > MAX_NAME:
        reason = f"it takes up to {MAX_NAME} ASCII letters, digits, _ and -, a letter first"
        raise TfsmithError.of("bad-op-name", name=given, reason=reason, better="zero_out")
    is_keyword = keyword.iskeyword(given) or keyword.iskeyword(name)
    if is_keyword or name in _TAKEN or name in sys.stdlib_module_names:
        reason = f"Python or the project's tests already use the name `{name}`"
        raise TfsmithError.of("bad-op-name", name=given, reason=reason, better=f"my_{name}")
    return name


def _built_in_ops(installation: Installation) -> set[str]:
    listings = installation.package.glob("_api/v[12]/raw_ops/__init__.py")
    text = "".join(listing.read_text(encoding="utf-8") for listing in listings)
    return set(re.findall(r" import ([A-Z]\w*)", text))


def _publish(folder: Path, files: dict[str, str]) -> None:
    # An empty folder is filled and not replaced, since a shell may be standing in it.
    if not folder.exists():
        with disk.replacing(folder) as draft:
            _fill(draft, files)
        return
    try:
        _fill(folder, files)
    except BaseException:
        for path in files:
            disk.remove_tree(folder / Path(path).parts[0])
        raise


def _fill(folder: Path, files: dict[str, str]) -> None:
    for path, text in files.items():
        disk.write(folder / path, text)
