"""Fills the templates of generated files. Each language has one quoting filter."""

import json
import re
import shlex
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import jinja2


def sh(value: object) -> str:
    """Return one word for a POSIX shell."""
    return shlex.quote(str(value))


def powershell(value: object) -> str:
    """Return a verbatim PowerShell string. Curly quotes can end one too, so they are doubled."""
    return "'" + re.sub("['\u2018-\u201b]", r"\g<0>\g<0>", str(value)) + "'"


def string(value: object) -> str:
    """Return a double-quoted string for Python, TOML or JSON."""
    return json.dumps(str(value), ensure_ascii=False)


def starlark(value: object) -> str:
    """Return a string for a BUILD file. Old Bazel knows octal escapes, but not `\\u`."""
    return '"' + re.sub(r'["\\\x00-\x1f]', _escape, str(value)) + '"'


def c(value: object) -> str:
    """Return a C or C++ string literal; `?` is escaped, as it can start a trigraph."""
    return starlark(value).replace("?", "\\?")


def cmake(value: object) -> str:
    """Return a quoted CMake argument."""
    return '"' + re.sub(r'["\\$;]', r"\\\g<0>", str(value)) + '"'


def _escape(match: re.Match[str]) -> str:
    character = match[0]
    if character in '"\\':
        return "\\" + character
    return f"\\{ord(character):03o}"


@cache
def _environment(folder: Path) -> "jinja2.Environment":
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(folder),
        undefined=jinja2.StrictUndefined,
        keep_trailing_newline=True,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    for quote in (sh, powershell, string, starlark, c, cmake):
        environment.filters[quote.__name__] = quote
    return environment


def render(template: Path, /, **values: object) -> str:
    """Return the Jinja file `template` filled with `values`."""
    return _environment(template.parent).get_template(template.name).render(values)
