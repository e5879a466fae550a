"""Checks versions before any worker loads them, and finds the op libraries that they need."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from tfsmith import models
from tfsmith.models.formats import tuning
from tfsmith.models.formats.tuning import Settings
from tfsmith.models.report import ModelReport
from tfsmith.models.runtimes import Runtimes
from tfsmith.problems import Diagnosis, TfsmithError, diagnose
from tfsmith.runtime.capi import Code
from tfsmith.serving.options import Options
from tfsmith.serving.supervisor import ways
from tfsmith.serving.supervisor.children import Unfit
from tfsmith.serving.supervisor.places import Places
from tfsmith.serving.supervisor.ways import Choice
from tfsmith.serving.worker_protocol import Version, Way

if TYPE_CHECKING:
    from tfsmith.installs import Installation


class Needs(msgspec.Struct):
    """What some versions need of one process, and how each is run."""

    ways: dict[Version, Way] = {}
    libraries: tuple[Path, ...] = ()
    custom_ops: tuple[str, ...] = ()
    warnings: tuple[Diagnosis, ...] = ()

    def add(self, report: ModelReport) -> None:
        """Take in a check's report. Raises TfsmithError if it has found a fault."""
        if report.diagnoses:
            raise TfsmithError(*report.diagnoses)
        self.libraries = tuple(dict.fromkeys((*self.libraries, *report.libraries)))
        self.custom_ops += tuple(report.custom_ops)
        self.warnings += report.warnings


def tensorflow(runtimes: Runtimes) -> "Installation":
    """Return the TensorFlow that runs SavedModels. Raises TfsmithError."""
    install = runtimes.tensorflow
    if not install.cc:
        raise TfsmithError.of("runtime-too-old", release=install.version)
    return install


class Checker:
    """Runs the model check on versions that are to share one process."""

    def __init__(self, options: Options, runtimes: Runtimes, places: Places) -> None:
        self._options = options
        self._runtimes = runtimes
        self._places = places

    def check(self, present: Sequence[Version], new: Sequence[Version]) -> Needs:
        """Return what the `present` versions need. Raises Unfit.

        Those of them that are `new` are downloaded first, and are the first to be blamed.
        """
        try:
            for version in new:
                self._places.fetch(version)
            return self._check(present)
        except TfsmithError as error:
            fault = error
        except OSError as error:
            fault = TfsmithError.of("file-error", path=error.filename, reason=error.strerror)

        if len(present) > 1:
            for version in new:
                self.check([version], [version])  # raises for one that fails by itself
        suspects = new or present
        raise Unfit(suspects[0], fault, Code.FAILED_PRECONDITION)

    def _check(self, present: Sequence[Version]) -> Needs:
        needs = Needs()
        for version in present:
            choice = ways.choose(version.folder, self._options)
            if choice.is_lite:
                choice = self._check_lite(version, choice, needs)
            needs.ways[version] = self._way(version, choice, needs)
        folders = [way.model for way in needs.ways.values() if not way.is_lite]
        if folders:
            self._check_saved_models(list(dict.fromkeys(folders)), needs)
        return needs

    def _way(self, version: Version, choice: Choice, needs: Needs) -> Way:
        needs.warnings += tuple(choice.warnings)
        if choice.is_lite:
            runtime = self._runtimes.lite.location
        else:
            models.require_saved_model(choice.model)
            install = tensorflow(self._runtimes)
            assert install.cc
            runtime = install.cc
        original = None
        if choice.tuned:
            name = self._runtimes.name(is_lite=choice.is_lite)
            doubts = ways.doubts(choice.tuned, version.location, self._options, name)
            needs.warnings += tuple(doubts)
        if choice.tuned and choice.model != version.folder:
            original = version.folder
        return Way(runtime, choice.model, choice.settings, original)

    def _check_lite(self, version: Version, choice: Choice, needs: Needs) -> Choice:
        """Return the same choice, or the original if that is a tuned copy which cannot run here."""
        from tfsmith.models.lite import verdict

        try:
            needs.add(verdict.of_file(choice.model, self._runtimes.lite, self._options.ops))
        except TfsmithError as error:
            if not choice.tuned:
                raise
            reason = error.diagnoses[0].summary
            warning = diagnose("tuning-not-used", path=version.folder / tuning.FILE, reason=reason)
            return Choice(version.folder, Settings(), warnings=[warning])
        return choice

    def _check_saved_models(self, folders: Sequence[Path], needs: Needs) -> None:
        from tfsmith.models.check import verdict
        from tfsmith.ops import support

        ops = self._options.ops
        if any(way.is_lite for way in needs.ways.values()):
            ops = tuple(path for path in ops if not support.is_for_lite(path))
        install = self._runtimes.tensorflow
        needs.add(verdict.check(folders, install, ops, tags=self._options.runtime.tags))
