"""Tells the server's owner what a rollout has changed, and what is still not served."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from tfsmith import progress
from tfsmith.problems import Diagnosis, TfsmithError, diagnose
from tfsmith.serving.options import Source
from tfsmith.serving.supervisor import versions
from tfsmith.serving.supervisor.pool import Lineup
from tfsmith.serving.worker_protocol import Listing


class Announcer:
    """Remembers what has been said, so that a look at the folders does not repeat it."""

    def __init__(self) -> None:
        self._warned: set[Diagnosis] = set()
        self._unreachable: set[str] = set()  # the names of models whose store does not answer

    def warn_once(self, diagnoses: Iterable[Diagnosis]) -> None:
        """Give each warning that has not been given before."""
        for diagnosis in diagnoses:
            if diagnosis not in self._warned:
                self._warned.add(diagnosis)
                progress.warn(diagnosis)

    def unreachable(self, source: Source, error: TfsmithError) -> None:
        """Warn that a model's store does not answer, once for each outage."""
        if source.name not in self._unreachable:
            self._unreachable.add(source.name)
            progress.warn(error.diagnoses[0])

    def reachable(self, source: Source) -> None:
        """Say that a model's store answers again, if it had stopped."""
        if source.name in self._unreachable:
            self._unreachable.remove(source.name)
            progress.note(f"{source.path} can be reached again")

    def unserved(self, sources: Sequence[Source], listings: Sequence[Listing]) -> None:
        """Warn once of each model and each label that has no version to serve."""
        for source, listing in zip(sources, listings, strict=True):
            self.warn_once(_missing_versions(source, listing))
            self.warn_once(_dangling_labels(listing))


def changes(before: Lineup, after: Lineup, *, fresh: bool) -> None:
    """Name each version that came or went. `fresh` says that the workers were replaced."""
    if fresh:
        progress.note("Replaced the workers")
    for version in after.versions:
        if version not in before.versions:
            progress.note(f"Serving {version.model} version {version.number}")
    kept = {(version.model, version.number) for version in after.versions}
    for version in before.versions:
        if (version.model, version.number) not in kept:
            progress.note(f"Unloaded {version.model} version {version.number}")


def _missing_versions(source: Source, listing: Listing) -> Sequence[Diagnosis]:
    if not listing.versions and not listing.failures:
        return [diagnose("waiting-for-model", model=source.name, path=source.path)]
    if isinstance(source.path, Path) and not versions.folders(source):
        return versions.no_versions(source).diagnoses
    return []


def _dangling_labels(listing: Listing) -> Iterator[Diagnosis]:
    served = {version.number for version in listing.versions}
    for label, number in listing.labels.items():
        if served and number not in served:
            yield diagnose("label-not-served", label=label, model=listing.name, number=number)
