"""Runs a plan's Bazel commands, and carries on without a remote cache that stops answering."""

import re
import tempfile
import time
from pathlib import Path

from msgspec.structs import replace

from tfsmith import process, progress
from tfsmith.problems import Diagnosis, TfsmithError, diagnose
from tfsmith.source import routes
from tfsmith.source.plan import Plan
from tfsmith.source.running import actions, credential_files, events, services, stages
from tfsmith.source.steps import Run, Step

CHECK_SECONDS = 30
# Bazel's exit statuses for a fault of a remote service: environmental, general, and an eviction.
REMOTE_FAULTS = (32, 34, 39)

_CACHE_FLAGS = ("--remote_cache=", "--remote_http_cache=")
_COMPLAINT = re.compile(
    r"^(?:WARNING|ERROR): .*(?:[Rr]emote [Cc]ache|remote execution capabilities).*", re.MULTILINE
)
_REFUSED = re.compile(r"during the fetch of repository '([^']+)'|Failed to download repo (\S+?):? ")


class _CacheWentDown(Exception):
    pass


class BazelRunner:
    """Calls Bazel for one plan. Making it asks the remote services, which takes seconds at most.

    Raises TfsmithError if the executor is down. `warnings` holds what `warn` has reported.
    """

    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.cache = plan.site.remote_cache
        self.executor = plan.site.remote_executor
        self.warnings: list[Diagnosis] = []
        self.dropped = False
        # Through a proxy of Bazel's own, a service can be reached that we cannot reach.
        self.direct = not any(flag.startswith("--remote_proxy") for flag in plan.bazel.building)
        self._check_executor()
        self._check_cache()

    def run(self, step: Run, what: str, allow: tuple[int, ...] = ()) -> process.Finished:
        """Run a Bazel command of the plan. Raises TfsmithError unless its status is allowed."""
        step = stages.resolve_placeholders(step)
        try:
            finished = self._run(step)
        except _CacheWentDown:
            return self.run(step, what, allow)
        if finished.status not in REMOTE_FAULTS:
            self._pass_on_complaint(finished.output)
        elif self._drop_failed_cache(finished):
            return self.run(step, what, allow)
        if finished.status not in (0, *allow):
            raise self._lacking(finished.output) or finished.error(what, Path(str(step.log)))
        return finished

    def run_with_events(
        self, step: Run, what: str, allow: tuple[int, ...] = ()
    ) -> tuple[process.Finished, events.Events]:
        """Run a command as `run` does, and also return what Bazel did."""
        # The events hold the command line and the environment, so nobody else may read them.
        with tempfile.TemporaryDirectory(prefix="tfsmith-") as folder:
            file = Path(folder, "events.json")
            finished = self.run(self._writing_events(step, file), what, allow)
            return finished, events.read(file, finished.output.replace("\r\n", "\n"))

    def perform(self, step: Step, log: Path) -> process.Finished | None:
        """Do a step of any kind, as `actions.perform` does. One that runs Bazel goes to `run`."""
        start = stages.resolve_placeholders(self.plan.bazel.start)
        if isinstance(step, Run) and step.argv[: len(start)] == start:
            return self.run(step, "Bazel")
        return actions.perform(step, log)

    def warn(self, warning: Diagnosis) -> None:
        """Report a warning now, and keep it for the result."""
        self.warnings.append(warning)
        progress.warn(warning)

    def _writing_events(self, step: Run, file: Path) -> Run:
        """Return the command with the flags that write its events to `file`, if it can."""
        user_takes_events = any("--build_event_json_file" in word for word in step.argv)
        if user_takes_events or not self.plan.bazel.has_events:
            return step
        flags = (f"--build_event_json_file={file}", "--nobuild_event_json_file_path_conversion")
        after_verb = len(self.plan.bazel.start) + 1
        return replace(step, argv=(*step.argv[:after_verb], *flags, *step.argv[after_verb:]))

    def _lacking(self, output: str) -> TfsmithError | None:
        """Return the error for a repository that the route or the bundle does not supply."""
        refused = _refused_repository(output)
        if lacking := routes.of(self.plan.pinned).missing_dependency(output, refused):
            return lacking
        if refused and self.plan.site.bundle:
            return TfsmithError.of("bundle-incomplete", [f"lacks  the repository {refused}"])
        return None

    def _run(self, step: Run) -> process.Finished:
        def kept(flag: str) -> bool:
            return not (self.dropped and flag.startswith(_CACHE_FLAGS))

        step = replace(step, argv=tuple(filter(kept, step.argv)))
        secret = [flag for flag in self.plan.bazel.secret if kept(flag.reveal())]
        with credential_files.credential_flags(step, self.plan.bazel, secret) as granted:
            return actions.run(granted, Path(str(step.log)), self._watch)

    def _watch(self, line: str) -> None:
        """Stop Bazel if the cache goes down.

        It would wait out its time limit and retries for each of thousands of actions.
        """
        due = time.monotonic() - self.checked > CHECK_SECONDS
        if (due or _COMPLAINT.match(line)) and self._check_cache():
            raise _CacheWentDown

    def _pass_on_complaint(self, output: str) -> None:
        """Warn, once, of a fault of the cache that Bazel reported and got past."""
        complaint = _COMPLAINT.search(output)
        has_warned = any(warning.id.startswith("remote-cache") for warning in self.warnings)
        if complaint and self.cache and not has_warned:
            self.warn(diagnose("remote-cache-failed", [complaint[0]], url=self.cache))

    def _drop_failed_cache(self, finished: process.Finished) -> bool:
        """After a remote fault, give up the cache if it is to blame. Returns whether it was."""
        self._check_executor()
        if self.executor or not self.cache or self.dropped:
            return False
        if complaint := _COMPLAINT.search(finished.output):
            self._drop(complaint[0])
        else:
            self._drop(f"Bazel's status is {finished.status}")
        return True

    def _check_cache(self) -> bool:
        """Give up the cache if it does not answer. Returns whether that has just happened."""
        reason = None
        if self.cache and self.direct and not self.dropped:
            reason = services.fault(self.cache)
        self.checked = time.monotonic()
        if reason:
            self._drop(reason)
        return bool(reason)

    def _check_executor(self) -> None:
        if not (self.executor and self.direct):
            return
        if reason := services.fault(self.executor):
            raise TfsmithError.of("remote-executor-down", [reason], url=self.executor)

    def _drop(self, reason: str) -> None:
        self.dropped = True
        self.warn(diagnose("remote-cache-down", [reason], url=self.cache))


def _refused_repository(output: str) -> str | None:
    """Return the repository that Bazel needed and was forbidden to download, if there is one."""
    if "download is disabled" not in output:
        return None
    found = _REFUSED.search(output)
    if not found:
        return None
    return found[1] or found[2]
