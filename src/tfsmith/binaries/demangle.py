"""Turns mangled C++ names into the words of the source."""

import re
import sys

# The demangler recurses, so a longer name could overflow its stack.
MAX_SYMBOL = 1000

_STRING = re.compile(
    r"basic_string(_view|)<char, ?std::(?:__1::)?char_traits<char>"
    r"(?:, ?std::(?:__1::)?allocator<char> ?)? ?>"
)


def demangle(name: str) -> str:
    """Return a symbol as it is written in C++. A name that is not mangled stays as it is."""
    if len(name) > MAX_SYMBOL:
        return name
    if sys.version_info >= (3, 11):
        from pycxxfilt import demangle as plain

        refusal = ValueError
    else:  # pycxxfilt needs 3.11; cxxfilt calls the system's C++ runtime, so it knows no MSVC name
        from cxxfilt import Error as refusal
        from cxxfilt import demangle as plain
    mangled = name
    if name.startswith("__Z"):  # Mach-O adds an underscore
        mangled = name[1:]
    try:
        words: str | None = plain(mangled)
    except refusal:
        return name
    if not words:
        return name
    return _STRING.sub(r"string\1", words)[:MAX_SYMBOL]
