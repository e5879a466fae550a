"""A fault as the user meets it: the cause, the evidence and the fix."""

import re
from collections.abc import Iterable

import msgspec

from tfsmith.problems import catalogue

_CONTROLS = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]|[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def printable(text: str) -> str:
    """Return text without the colour codes and control characters that drive a terminal."""
    return _CONTROLS.sub("", text)


def quoted(output: str) -> list[str]:
    """Return a program's output as lines of evidence: none empty, and none very long."""
    return [line[:300] for line in output.splitlines() if line.strip()]


class Diagnosis(msgspec.Struct, frozen=True):
    """One problem. `id` is its stable name in the catalogue."""

    id: str
    summary: str
    evidence: tuple[str, ...]
    fix: str

    def render(self, severity: str = "error") -> str:
        """Return the text for a terminal: the cause first, the fix last."""
        lines = [f"{severity}[{self.id}]: {self.summary}"]
        lines += [f"  {line}" for line in self.evidence]
        lines.append("  fix: " + self.fix.replace("\n", "\n       "))
        return printable("\n".join(lines))


def diagnose(
    id: str, /, evidence: Iterable[str] = (), fix: str | None = None, **facts: object
) -> Diagnosis:
    """Return the catalogue's entry `id`, worded with `facts`.

    `fix` replaces the entry's advice where the caller knows the exact command.
    """
    entry = catalogue.entry(id)
    summary = catalogue.word(entry.summary, facts)
    return Diagnosis(id, summary, tuple(evidence), fix or catalogue.word(entry.fix, facts))


class TfsmithError(Exception):
    """A job that cannot go on. `diagnoses` holds its problems, most likely cause first.

    `log` is the output of the program that failed, if one did, for `explain` to read.
    """

    def __init__(self, *diagnoses: Diagnosis, log: str = "") -> None:
        super().__init__(*diagnoses)
        self.diagnoses = diagnoses
        self.log = log

    def __str__(self) -> str:
        return "\n".join(diagnosis.render() for diagnosis in self.diagnoses)

    @classmethod
    def of(
        cls, id: str, /, evidence: Iterable[str] = (), fix: str | None = None, **facts: object
    ) -> "TfsmithError":
        """Return the error for one entry of the catalogue."""
        return cls(diagnose(id, evidence, fix, **facts))

    @property
    def exit_code(self) -> int:
        """2 for bad usage or input, 1 for a job that failed."""
        if any(catalogue.entry(diagnosis.id).usage for diagnosis in self.diagnoses):
            return 2
        return 1
