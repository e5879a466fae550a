"""Sorts what a compiler printed: the user's errors and warnings first, TensorFlow's noise out."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator

import msgspec

from tfsmith.problems import Diagnosis, diagnose, printable

MAX_LINES = 12
MAX_WIDTH = 400
MAX_ERRORS = 5
MAX_PLACES = 200
IsOwn = Callable[[str], bool]

# gcc and clang write file:line:column, and cl.exe and nvcc write file(line).
_PLACE = (
    r"(?P<file>(?:[A-Za-z]:)?[^:\s][^:]*?)(?::(?P<line>\d+)(?::\d+)?|\((?P<row>\d+)(?:,\d+)?\))"
)
_HEAD = re.compile(
    _PLACE + r" ?: (?:fatal |catastrophic )?(?P<kind>error|warning)[^:]{0,12}: (?P<text>.*)"
)
_MENTION = re.compile(
    r"(?:In file included from|\s+from|\s+inlined from .* at)? ?" + _PLACE + "[:,]"
)
_LEAD_IN = re.compile(
    r"In file included from |\s+from \S|\s+inlined from |In \w[\w ]* [\u2018']"
    r"|\S.*?: +(In |At |(recursively )?required |in .{0,12}expansion of)"
)
_INCLUDED = re.compile(r"^(?:In file included )?from (.*)[:,]$")
_TOTAL = re.compile(r"\d+ (warning|error).* generated\.")
_DEPRECATED = re.compile(
    r"[\u2018'\"](.+?)[\u2019'\"].* (?:is|was declared) deprecated(?:: (.*?))?(?: \[-W.*)?$"
)


class Message(msgspec.Struct, frozen=True):
    """An error or warning: the lines that lead to it, then its own with their notes."""

    kind: str
    file: str
    place: str
    text: str
    before: list[str]
    lines: list[str]


def parse(output: str) -> Iterator[Message]:
    """Yield each error and warning that has a place in a file."""
    before: list[str] = []
    current: Message | None = None
    for line in (line[: 20 * MAX_WIDTH] for line in printable(output).splitlines()):
        if head := _HEAD.match(line):
            if current:
                yield current
            place = f"{head['file']}:{head['line'] or head['row']}"
            current = Message(head["kind"], head["file"], place, head["text"], before, [line])
            before = []
        elif _LEAD_IN.match(line):
            before.append(line)
        elif current and not _TOTAL.fullmatch(line):
            # What led up to a note belongs to the same message.
            before = [] if ": note: " in line else before
            (before or current.lines).append(line)
    if current:
        yield current


def own_errors(output: str, is_own: IsOwn) -> dict[str, Message]:
    """Return the first error at each of the user's lines, by its `file:line`."""
    found: dict[str, Message] = {}
    for message in parse(output):
        if message.kind == "error" and (place := _own_place(message, is_own)):
            found.setdefault(place, message)
    return found


def first_errors(
    output: str, is_own: IsOwn, explained: Collection[str] = ()
) -> tuple[str | None, list[str]]:
    """Return the user's line that the first error comes from, and the lines to show.

    The first errors are shown whole, and each further line of the user's with one error. Those at
    the `explained` places are left out.
    """
    unique = {(one.place, one.text): one for one in parse(output) if one.kind == "error"}
    errors = [one for one in unique.values() if _own_place(one, is_own) not in explained]
    if unique and not errors:
        return None, []
    if not errors:
        return None, _clip(
            [line for line in printable(output).splitlines() if line.strip()][-MAX_LINES:]
        )
    lines = []
    for error in errors[:MAX_ERRORS]:
        cause = _own_mention(error, is_own)
        lines += (
            [_INCLUDED.sub(r"\1: included from here", cause.string.strip())]
            if cause and not is_own(error.file)
            else []
        )
        lines += _shown(error, is_own)
    shown = {*explained, *(_own_place(error, is_own) for error in errors[:MAX_ERRORS])}
    others = [item for item in own_errors(output, is_own).items() if item[0] not in shown]
    lines += [f"{place}: error: {error.text}" for place, error in others[:MAX_PLACES]]
    if (more := len(errors) - MAX_ERRORS - len(others[:MAX_PLACES])) > 0:
        lines.append(f"and {more} more errors")
    place = _own_place(errors[0], is_own) or errors[0].place
    return f"{place}: {errors[0].text[:MAX_WIDTH]}", _clip(lines)


def warnings(output: str, is_own: IsOwn) -> tuple[tuple[str, ...], Diagnosis | None]:
    """Return the warnings in the user's files, each once, and one summary of the deprecations."""
    own = {
        (message.place, message.text): message
        for message in parse(output)
        if message.kind == "warning" and is_own(message.file)
    }
    kept, places, advice = [], defaultdict[str, list[str]](list), dict[str, str]()
    for message in own.values():
        if match := _DEPRECATED.search(message.text):
            name = _name(match[1])
            places[name].append(message.place)
            advice[name] = advice.get(name) or match[2] or ""
        else:
            kept.append("\n".join(_clip(_shown(message, is_own))))
    evidence = []
    for name, found in sorted(places.items(), key=lambda item: -len(item[1])):
        where = f"{len(found)} {'use, at' if len(found) == 1 else 'uses, from'} {found[0]}"
        evidence.append(f"{name}: {where}. {advice[name]}".strip())
    return tuple(kept), diagnose("deprecated-api", _clip(evidence)) if places else None


def _name(declaration: str) -> str:
    """Return the bare name in a declaration such as `int f<const char *>(int) [with ...]`."""
    plain, count = declaration, 1
    while count:
        plain, count = re.subn(r"<[^<>]*>", "", plain)
    return re.split(r"\(| = | \[with ", plain)[0].strip().rpartition(" ")[2]


def _own_mention(message: Message, is_own: IsOwn) -> re.Match[str] | None:
    """Return the line that names the user's code; an #include counts last."""
    matches = filter(None, map(_MENTION.match, [*message.lines, *message.before]))
    own = [match for match in matches if is_own(match["file"])]
    return min(own, key=lambda match: "from" in match.string[: match.start("file")], default=None)


def _own_place(message: Message, is_own: IsOwn) -> str | None:
    match = _own_mention(message, is_own)
    return match and f"{match['file']}:{match['line'] or match['row']}"


def _shown(message: Message, is_own: IsOwn) -> list[str]:
    """Return a message's first lines. A warning stops at its first note in another's header."""
    for count, line in enumerate(message.lines if message.kind == "warning" else []):
        if (match := _MENTION.match(line)) and not line[0].isspace() and not is_own(match["file"]):
            return message.lines[: min(count, MAX_LINES)]
    return message.lines[:MAX_LINES]


def _clip(lines: list[str]) -> list[str]:
    return [line if len(line) <= MAX_WIDTH else line[:MAX_WIDTH] + "..." for line in lines]
