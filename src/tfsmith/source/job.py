"""What a caller asked to build: a source with options, a manifest to repeat, or a bundle."""

from pathlib import Path
from typing import TYPE_CHECKING

import msgspec
from msgspec.structs import replace

from tfsmith import progress
from tfsmith.problems import Diagnosis, diagnose
from tfsmith.source import prepare
from tfsmith.source.plan import Plan
from tfsmith.source.request import BuildRequest
from tfsmith.source.request.options import BuildOptions, bad_usage, make_request

if TYPE_CHECKING:
    from tfsmith.source.results.manifest import Manifest

WITH_MANIFEST = frozenset(
    {"manifest", "offline", "models", "ops", "jobs", "mirror", "compiler", "distdirs"}
    | {"remote_cache", "remote_executor", "remote_headers", "remote_upload"}
)
"""These options add to a recorded build, or say how it is done on this machine."""


class BuildJob(msgspec.Struct, frozen=True):
    """`given` names the options that the caller set. `recorded` is the manifest to repeat."""

    request: BuildRequest
    given: frozenset[str]
    recorded: "Manifest | None" = None
    bundle: Path | None = None

    @classmethod
    def of(cls, source: str | None, options: BuildOptions) -> "BuildJob":
        """Return the job for a source and its options. Raises TfsmithError."""
        _check_usage(source, options)
        request = make_request(source or "", options)
        recorded = None
        if file := options.get("manifest"):
            from tfsmith.source.results import manifest

            recorded = manifest.read(Path(file))
            request = _repeated(recorded.request, request)
        bundle = None
        if offline := options.get("offline"):
            bundle = Path(offline).absolute()
        return cls(request, frozenset(options), recorded, bundle)

    def plan(self) -> Plan:
        """Return the plan to show. A release is planned from the table, with no download."""
        if self.bundle:
            return self.runnable()
        return prepare.plan(self.request)

    def runnable(self) -> Plan:
        """Return the plan to run, which is made from the source tree itself."""
        if not self.bundle:
            return prepare.plan_from_tree(self.request)
        from tfsmith.source.bundles import offline

        return offline.plan(self.bundle, self.request, self.given)

    def announce(self, plan: Plan) -> tuple[Diagnosis, ...]:
        """Report what is about to be built, and the warnings so far. Returns those warnings."""
        what = f"TensorFlow {plan.release.version}, {plan.pinned.target}"
        progress.note(f"{what}: {_listed(dict(plan.tools))}")
        proof, cost = plan.outlook.describe()
        progress.note(f"This route: {proof}. From an empty cache: {cost}.")
        warnings = (*plan.warnings, *self._drift(plan))
        for warning in warnings:
            progress.warn(warning)
        return warnings

    def _drift(self, plan: Plan) -> list[Diagnosis]:
        if not self.recorded:
            return []
        from tfsmith.source.results import manifest

        recorded = _listed(self.recorded.tools, self.recorded.commit)
        here = _listed(dict(plan.tools), manifest.commit(plan))
        if recorded == here:
            return []
        return [diagnose("manifest-drift", [f"recorded  {recorded}", f"here      {here}"])]


def _check_usage(source: str | None, options: BuildOptions) -> None:
    has_source = source is not None
    has_manifest = options.get("manifest") is not None
    has_both = has_source and has_manifest
    # A bundle names its own source.
    has_nothing = not (has_source or has_manifest or options.get("offline"))
    if has_both or has_nothing:
        raise bad_usage("Give either a SOURCE, such as 2.22 or a checkout, or --manifest.")
    if options.get("manifest") and options.keys() - WITH_MANIFEST:
        raise bad_usage(
            "With --manifest, the only other options allowed are --for, --ops, --jobs,"
            " --mirror, --compiler, --distdir, --offline and those that start with --remote."
        )


def _repeated(recorded: BuildRequest, given: BuildRequest) -> BuildRequest:
    return replace(
        recorded,
        site=given.site,
        models=tuple(dict.fromkeys(recorded.models + given.models)),
        ops=tuple(dict.fromkeys(recorded.ops + given.ops)),
        jobs=given.jobs or recorded.jobs,
        mirror=given.mirror or recorded.mirror,
        compiler=given.compiler or recorded.compiler,
    )


def _listed(tools: dict[str, str], commit: str | None = None) -> str:
    if commit:
        tools = tools | {"commit": commit}
    return ", ".join(f"{name} {version}".strip() for name, version in tools.items())
