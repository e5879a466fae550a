"""Brings what the workers serve into line with what is in the models' folders."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from tfsmith import models, progress
from tfsmith.installs import Installation
from tfsmith.models.check import verdict
from tfsmith.problems import Diagnosis, TfsmithError, diagnose
from tfsmith.runtime.capi import Code
from tfsmith.serving.options import Options, Source
from tfsmith.serving.supervisor import versions
from tfsmith.serving.supervisor.downloads import Downloads
from tfsmith.serving.supervisor.pool import Lineup, Pool, Unfit
from tfsmith.serving.worker_protocol import Failure, Listing, Version, sendable


class Rollout:
    """Checks each change, and hands it to the pool. `sources` may be replaced between updates."""

    def __init__(
        self, options: Options, install: Installation, pool: Pool, downloads: Downloads
    ) -> None:
        self.sources = options.sources
        self._options, self._install, self._pool = options, install, pool
        self._downloads = downloads
        watch = options.watch
        self._tracker = versions.VersionTracker(watch.retry, watch.max_retries, self._find)
        self._stamps: dict[Path, str] = {}  # of each library in the workers, when it was loaded
        self._ops_seen = self._ops_tried = self._ops_stamp()
        self._warned: set[Diagnosis] = set()
        self._unreachable: set[str] = set()  # the names of models whose store does not answer
        self._has_been_ready = False

    def begin(self) -> None:
        """Serve the first versions. Raises TfsmithError if a model has some, but none loads."""
        self._replace(self.sources, waits=self.sources)
        self._ops_seen = self._ops_tried = self._ops_stamp()

    def reload(self, sources: tuple[Source, ...]) -> None:
        """Serve other models. Raises TfsmithError, and changes nothing, if one cannot be served."""
        self._tracker.next_look(settled=True)
        self._tracker.retry_all()
        self._replace(sources, waits=self.sources)

    def update(self) -> None:
        """Look for changes once. What goes wrong is reported, and leaves all as it was."""
        served, stranded = self._pool.lineup.versions, self._pool.stranded
        self._tracker.next_look(settled=bool(stranded))
        if stranded:
            self._set_aside(stranded)
            served = [version for version in served if version != stranded.version]
        seen, self._ops_seen = self._ops_seen, self._ops_stamp()
        if recheck := seen == self._ops_seen != self._ops_tried:
            self._ops_tried = seen
            self._tracker.retry_all()
        while True:
            listings = tuple(self._listing_or_last(source, served) for source in self.sources)
            try:
                self._adopt(self.sources, listings, fresh=bool(stranded), recheck=recheck)
                return
            except Unfit as unfit:
                if self._set_aside(unfit):
                    for diagnosis in unfit.error.diagnoses:
                        progress.warn(diagnosis)
                if unfit.version in served:
                    # It does not load beside the new ones, so it is they that must wait.
                    new = [one for one in Lineup((), listings).versions if one not in served]
                    for version in new:
                        self._set_aside(Unfit(version, unfit.error, unfit.code))
                    if stranded and not new:
                        served.remove(unfit.version)
                    recheck = False

    def _replace(self, sources: tuple[Source, ...], waits: Sequence[Source]) -> None:
        """Serve all of `sources`. Only those in `waits` may have no version yet."""
        errors: dict[str, TfsmithError] = {}
        # The old versions of a model that has changed must not stand in for its new ones.
        same = {source.name for source in sources if _same_model(source, self.sources)}
        while True:
            served = [one for one in self._pool.lineup.versions if one.model in same]
            listings = tuple(self._listing(source, served) for source in sources)
            for source, listing in zip(sources, listings, strict=True):
                if not listing.versions and (source.name in errors or source not in waits):
                    raise errors.get(source.name) or versions.no_versions(source)
            try:
                self._adopt(sources, listings, fresh=not self._pool.started)
                break
            except Unfit as unfit:
                if unfit.version in served:
                    raise unfit.error from None
                self._set_aside(unfit)
                errors.setdefault(unfit.version.model, unfit.error)
        self.sources = sources
        for error in errors.values():
            self._warn(error.diagnoses)

    def _find(self, source: Source) -> Iterable[Version]:
        is_local = isinstance(source.path, Path)
        return versions.on_disk(source) if is_local else self._downloads.find(source)

    def _listing(self, source: Source, served: Sequence[Version]) -> Listing:
        chosen = self._tracker.choose(source, [old for old in served if old.model == source.name])
        numbers = {version.number for version in chosen}
        failed = self._tracker.failures(source.name).items()
        return Listing(
            source.name, chosen, source.labels, {n: f for n, f in failed if n not in numbers}
        )

    def _listing_or_last(self, source: Source, served: Sequence[Version]) -> Listing:
        """A store that cannot be reached is named once, and its models stay as they are."""
        try:
            listing = self._listing(source, served)
        except TfsmithError as error:
            if source.name not in self._unreachable:
                progress.warn(error.diagnoses[0])
            self._unreachable.add(source.name)
            kept = tuple(old for old in served if old.model == source.name)
            return Listing(source.name, kept, source.labels, {})
        if source.name in self._unreachable:
            self._unreachable.remove(source.name)
            progress.note(f"{source.path} can be reached again")
        return listing

    def _adopt(
        self,
        sources: Sequence[Source],
        listings: tuple[Listing, ...],
        *,
        fresh: bool,
        recheck: bool = False,
    ) -> None:
        before, started = self._pool.lineup, self._pool.started
        wanted = Lineup(before.libraries, listings).versions
        new = [version for version in wanted if version not in before.versions]
        libraries = before.libraries
        if new or recheck or fresh:
            needed = self._check(wanted, new)
            added = tuple(library for library in needed if library not in libraries)
            # A process never unloads a library, so one that is changed or replaced needs new ones.
            changed = any(versions.stamp([file]) != stamp for file, stamp in self._stamps.items())
            fresh = fresh or changed or bool(added and set(libraries) - set(needed))
            libraries = needed if fresh else libraries + added
        stamps = {library: versions.stamp([library]) for library in libraries}
        # A model that is added later, and has no version yet, must not take the others off line.
        has_been_ready = self._has_been_ready or all(listing.versions for listing in listings)
        lineup = Lineup(libraries, listings, has_been_ready and bool(wanted or not listings))
        if not fresh and lineup == before:
            return
        notes = self._pool.renew(lineup) if fresh else self._pool.change(lineup)
        self._stamps = stamps if fresh else stamps | self._stamps
        self._has_been_ready = has_been_ready
        self._downloads.keep_only(wanted)
        if started:
            _tell(before, lineup, fresh)
        for note in (note for version in new for note in notes.get(version, ())):
            progress.note(note)
        self._warn(_unserved(sources, listings))

    def _check(self, wanted: Sequence[Version], new: Sequence[Version]) -> tuple[Path, ...]:
        """Return the libraries that these versions need. Raises Unfit."""
        # A version that is served may have been deleted or overwritten since it was checked.
        present = [version for version in wanted if version in new or versions.is_intact(version)]
        if not present:
            return self._pool.lineup.libraries
        try:
            for version in new:
                self._prepare(version)
            paths, tags = [version.folder for version in present], self._options.runtime.tags
            report = verdict.check(paths, self._install, self._options.ops, tags=tags)
            # The runtime would load a model that lacks its variables, and fail each request.
            incomplete = [found for found in report.warnings if found.id == "model-incomplete"]
            if report.diagnoses or incomplete:
                raise TfsmithError(*report.diagnoses, *incomplete)
        except (TfsmithError, OSError) as fault:
            if len(present) > 1:
                for version in new:
                    self._check([version], [version])
            blamed = (new or present)[0]
            if isinstance(fault, OSError):
                fault = TfsmithError.of("file-error", path=fault.filename, reason=fault.strerror)
            raise Unfit(blamed, fault, Code.FAILED_PRECONDITION) from None
        self._warn(report.warnings)
        return report.libraries

    def _prepare(self, version: Version) -> None:
        self._downloads.fetch(version)
        models.require_saved_model(version.folder)
        if self._options.runtime.refuse_tflite and (version.folder / "model.tflite").exists():
            raise TfsmithError.of("tflite-not-served", path=version.url or version.folder)

    def _set_aside(self, unfit: Unfit) -> bool:
        first, version = unfit.error.diagnoses[0], unfit.version
        message = sendable("; ".join([first.summary, *first.evidence]))
        failure = Failure(unfit.code, message, sendable(version.url or version.folder))
        return self._tracker.fail(version, failure)

    def _ops_stamp(self) -> str:
        return versions.stamp([*self._stamps, *self._options.ops])

    def _warn(self, diagnoses: Sequence[Diagnosis]) -> None:
        for diagnosis in diagnoses:
            if diagnosis not in self._warned:
                self._warned.add(diagnosis)
                progress.warn(diagnosis)


def _same_model(source: Source, others: Sequence[Source]) -> bool:
    return any((source.name, source.path) == (other.name, other.path) for other in others)


def _unserved(sources: Sequence[Source], listings: Sequence[Listing]) -> list[Diagnosis]:
    found: list[Diagnosis] = []
    for source, listing in zip(sources, listings, strict=True):
        numbers = {version.number for version in listing.versions}
        if not (numbers or listing.failures):
            found.append(
                diagnose("waiting-for-model", (), None, model=source.name, path=source.path)
            )
        elif isinstance(source.path, Path) and not versions.folders(source):
            found += versions.no_versions(source).diagnoses
        for label, number in listing.labels.items():
            if numbers and number not in numbers:
                facts = {"label": label, "model": source.name, "number": number}
                found.append(diagnose("label-not-served", (), None, **facts))
    return found


def _tell(before: Lineup, after: Lineup, fresh: bool) -> None:
    if fresh:
        progress.note("Replaced the workers")
    for version in after.versions:
        if version not in before.versions:
            progress.note(f"Serving {version.model} version {version.number}")
    kept = {(version.model, version.number) for version in after.versions}
    for version in before.versions:
        if (version.model, version.number) not in kept:
            progress.note(f"Unloaded {version.model} version {version.number}")
