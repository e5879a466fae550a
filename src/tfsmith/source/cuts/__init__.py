"""The cuts that let the tree of 2.14 build without some of its parts. cuts.toml lists them."""

import functools
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

import msgspec

from tfsmith import templates
from tfsmith.problems import TfsmithError
from tfsmith.releases.repairs import Substitution
from tfsmith.source.files.repair_script import edited

FOLDER = Path(__file__).parent


class Edit(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """One change to a file of the tree."""

    file: str
    rule: str | None = None
    old: str = ""
    new: str = ""
    drop: tuple[str, ...] = ()

    def substitution(self) -> Substitution:
        """Return the same change as a regular expression, which takes CRLF too."""
        if self.drop:
            starts = "|".join(map(re.escape, self.drop))
            pattern = f'(?m)^ *"(?:{starts})[^"]*",.*\n'
        else:
            pattern = r"\r?\n".join(map(re.escape, self.old.split("\n")))
        return Substitution(self.file, pattern, self.new.replace("\\", r"\\"), self.rule)


class AbsentModule(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """An extension module that needs `what`. `names` are those that `import *` must give."""

    what: str
    names: tuple[str, ...] = ()


class Cut(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Some changes to the tree, with one reason."""

    reason: str
    flags: tuple[str, ...] = ()
    features: tuple[str, ...] = ()
    lacks: tuple[str, ...] = ()
    edits: tuple[Edit, ...] = ()
    files: dict[str, str] = {}
    absent: dict[str, AbsentModule] = {}

    def substitutions(self) -> Iterator[Substitution]:
        """Yield each change to a file that the tree has."""
        yield from (edit.substitution() for edit in self.edits)
        for label in self.absent:
            package, _, name = label.partition(":")
            rule = (
                f'py_library(name = "{name}", srcs = ["{name}.py"],'
                ' visibility = ["//visibility:public"])\n'
            )
            yield Substitution(f"{package}/BUILD", r"(?s)\A.+", rule, name)

    def new_files(self) -> Iterator[tuple[str, str]]:
        """Yield the path in the tree, and the text, of each file that this cut adds."""
        for path, name in self.files.items():
            yield path, (FOLDER / name).read_text(encoding="utf-8")
        for label, module in self.absent.items():
            values = msgspec.structs.asdict(module)
            text = templates.render(FOLDER / "absent.py.jinja", **values)
            yield f"{label.replace(':', '/')}.py", text


def check(cuts: Iterable[Cut], tree: Path) -> None:
    """Raise TfsmithError if the tree lacks the text that an edit changes."""
    texts: dict[str, str] = {}
    for cut in cuts:
        for edit in cut.substitutions():
            file = tree / edit.file
            if edit.file not in texts:
                texts[edit.file] = file.read_bytes().decode("latin-1") if file.is_file() else ""
            texts[edit.file], count = edited(texts[edit.file], edit.old, edit.new, edit.rule)
            if not count:
                wanted = re.sub(r"\\(.)", r"\1", edit.old.partition(r"\r?\n")[0]).strip()
                evidence = [f"looked for  {edit.rule or wanted}", f"so that  {cut.reason}"]
                raise TfsmithError.of("edit-does-not-apply", evidence, file=edit.file)


def named(*names: str) -> tuple[Cut, ...]:
    """Return these cuts."""
    return tuple(_every()[name] for name in names)


@functools.cache
def _every() -> dict[str, Cut]:
    return msgspec.toml.decode((FOLDER / "cuts.toml").read_bytes(), type=dict[str, Cut])
