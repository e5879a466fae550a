"""Reads `tfsmith.toml`, or `[tool.tfsmith]` of `pyproject.toml`. Each job has its own table."""

from pathlib import Path
from typing import Any, TypeVar

import msgspec

from tfsmith.problems import TfsmithError

VERSION = 1
TABLES = ("build", "op")
MAX_BYTES = 1 << 20

T = TypeVar("T")


def find(folder: Path) -> Path | None:
    """Return the file in `folder` that holds tfsmith's settings, if there is one.

    A pyproject.toml that never mentions tfsmith is not parsed, so its faults stop no command.
    """
    own = folder / "tfsmith.toml"
    if own.is_file():
        return own
    project = folder / "pyproject.toml"
    if _mentions_tfsmith(project) and _settings(project):
        return project
    return None


def read(file: Path, table: str, shape: type[T]) -> T:
    """Return one table of `file` as `shape`, a Struct. An absent table counts as empty.

    Raises TfsmithError for a malformed file, an unknown key or a value of the wrong type.
    """
    return _convert(file, table, _table(file, table), shape)


def read_tables(file: Path, table: str, shape: type[T]) -> list[T]:
    """Return one value for `[table]`, or one for each entry of `[[table]]`. Raises as `read`."""
    values = _table(file, table)
    if not isinstance(values, list):
        return [_convert(file, table, values, shape)]
    return [_convert(file, f"{table}[{index}]", each, shape) for index, each in enumerate(values)]


def read_toml(file: Path) -> dict[str, Any]:
    """Return a whole TOML file. Raises TfsmithError if it is too large, malformed or not UTF-8."""
    if file.stat().st_size > MAX_BYTES:
        raise TfsmithError.of("bad-settings", file=file, reason="it is larger than 1 MiB")
    try:
        return msgspec.toml.decode(file.read_text(encoding="utf-8-sig"), type=dict[str, Any])
    except UnicodeDecodeError:
        reason = "it is not UTF-8 text, which TOML requires"
        fix = "save it as UTF-8"
    except (msgspec.MsgspecError, RecursionError) as error:
        reason = str(error)
        fix = "correct it, and save it as UTF-8"
    raise TfsmithError.of("bad-settings", fix=fix, file=file, reason=reason)


def _mentions_tfsmith(file: Path) -> bool:
    # NUL bytes are dropped so that a UTF-16 file counts too, and the user is told of its encoding.
    return file.is_file() and b"tfsmith" in file.read_bytes().replace(b"\0", b"")


def _settings(file: Path) -> dict[str, Any]:
    found = read_toml(file)
    if file.name != "pyproject.toml":
        return found
    for name in ("tool", "tfsmith"):
        found = found.get(name, {})
        if not isinstance(found, dict):
            raise TfsmithError.of("bad-settings", file=file, reason=f"`{name}` is not a table")
    return found


def _table(file: Path, table: str) -> object:
    document = _settings(file)
    _refuse_unknown(file, document, ("version", *TABLES))
    _check_version(file, document.get("version", VERSION))
    return document.get(table, {})


def _check_version(file: Path, version: object) -> None:
    if version == VERSION:
        return
    reason = f"it has version {version!r}, and this tfsmith reads {VERSION}"
    if isinstance(version, int):
        raise TfsmithError.of("bad-settings", fix="upgrade tfsmith", file=file, reason=reason)
    fix = f"write `version = {VERSION}`"
    raise TfsmithError.of("bad-settings", fix=fix, file=file, reason=reason)


def _convert(file: Path, table: str, values: object, shape: type[T]) -> T:
    if isinstance(values, dict):
        _refuse_unknown(file, values, shape.__struct_encode_fields__)  # type: ignore[attr-defined]
    try:
        return msgspec.convert(values, shape)
    except msgspec.ValidationError as error:
        reason = str(error).replace("`$", f"`{table}")
        raise TfsmithError.of("bad-settings", file=file, reason=reason) from None


def _refuse_unknown(file: Path, values: dict[str, Any], known: tuple[str, ...]) -> None:
    for key in values:
        if key not in known:
            fix = _fix_for_unknown(key, known)
            raise TfsmithError.of("bad-settings", fix=fix, file=file, reason=f"unknown key `{key}`")


def _fix_for_unknown(key: str, known: tuple[str, ...]) -> str:
    import difflib

    if close := difflib.get_close_matches(key.lower(), known, n=1):
        return f"rename it to `{close[0]}`"
    return f"use one of: {', '.join(known)}"
