"""The record of a build, from which `build --manifest` repeats it."""

from pathlib import Path

import msgspec

from tfsmith import disk, formats, process
from tfsmith.binaries import elf
from tfsmith.problems import TfsmithError
from tfsmith.releases import version_key
from tfsmith.source import routes, steps
from tfsmith.source.plan import Plan
from tfsmith.source.request import BuildRequest
from tfsmith.source.running import stages

NAME = "tfsmith-manifest.json"
VERSION = 1


class Manifest(msgspec.Struct, frozen=True, omit_defaults=True):
    """`inputs` maps each download, and `outputs` each file beside the manifest, to its SHA-256.

    `commit` is that of a checkout, with `-dirty` if it had uncommitted changes. `kernels`
    are those of a build for some models, and `glibc` is the oldest that a cross build runs on.
    `ops` are the custom ops that were linked in. `unverified` is why packaging or verification
    failed, if it did.
    """

    version: int
    release: str
    target: str
    system: str
    machine: str
    commit: str | None
    request: BuildRequest
    tools: dict[str, str]
    flags: tuple[str, ...]
    inputs: dict[str, str]
    outputs: dict[str, str]
    kernels: tuple[str, ...] | None = None
    glibc: str | None = None
    unverified: str | None = None
    ops: tuple[str, ...] = ()


def pinned(plan: Plan) -> BuildRequest:
    """Return the request that repeats a plan. An unpinned source gets the hash of what came."""
    source = plan.provisions[0].steps[0] if plan.provisions[0].steps else None
    if isinstance(source, steps.Download) and not source.sha256_url and not source.sha256:
        return msgspec.structs.replace(plan.pinned, sha256=_hash(source))
    return plan.pinned


def describe(plan: Plan, outputs: dict[str, str], unverified: str | None = None) -> Manifest:
    """Return the manifest of a plan that has run."""
    request = pinned(plan)
    every = (step for stage in plan.provisions for step in stage.steps)
    hashes = {s.urls[0]: _hash(s) for s in every if isinstance(s, steps.Download)}
    inputs = {url: sha256 for url, sha256 in hashes.items() if sha256}
    selection = plan.runtime.selection if plan.runtime else None
    inputs |= {model.path: model.sha256 for model in selection.models} if selection else {}
    ops: list[str] = []
    if request.ops:
        from tfsmith.source.selective import linked_ops

        inputs |= {str(file): sha for one in linked_ops.read(request) for file, sha in one.files}
        built = linked_ops.for_stock_runtime(request, plan.release.version)
        ops = sorted(op for library in built for op in library.ops)
    flags = steps.fill(plan.bazel.loading + plan.bazel.building, {steps.CACHE: "$TFSMITH_CACHE"})
    return Manifest(
        version=VERSION,
        release=plan.release.version,
        target=request.target,
        system=plan.platform.system,
        machine=plan.machine,
        commit=commit(plan),
        request=request,
        tools=dict(plan.tools),
        flags=flags,
        inputs=inputs,
        outputs=outputs,
        kernels=selection.kernels if selection else None,
        glibc=_glibc_needed(plan) if request.cross and not unverified else None,
        unverified=unverified,
        ops=tuple(ops),
    )


def _glibc_needed(plan: Plan) -> str:
    libraries = Path(stages.resolve_placeholders(plan.product)).glob("lib/*.so")
    needs = [need.version for library in libraries for need in elf.read(library).version_needs]
    versions = [name.removeprefix("GLIBC_") for name in needs if name.startswith("GLIBC_2")]
    return max(versions, key=version_key)


def _hash(step: steps.Download) -> str | None:
    file = Path(stages.resolve_placeholders(step.path))
    return step.sha256 or (disk.digest(file) if file.exists() else None)


def commit(plan: Plan) -> str | None:
    """Return the commit of the user's checkout, if the source is one."""
    if steps.FENCE in plan.source_tree or not Path(plan.source_tree, ".git").exists():
        return None
    git = ("git", "--no-optional-locks", "-C", plan.source_tree)
    head = process.probe([*git, "rev-parse", "HEAD"])
    changed = process.probe([*git, "status", "--porcelain", "--untracked-files=no"])
    return head and head.strip() + ("-dirty" if changed else "")


def write(manifest: Manifest, file: Path) -> None:
    """Write a manifest, whole or not at all."""
    disk.write(file, msgspec.json.format(msgspec.json.encode(manifest), indent=2) + b"\n")


def read(file: Path) -> Manifest:
    """Return the manifest in a file, or in a build's folder. Raises TfsmithError."""
    file = file / NAME if file.is_dir() else file

    def refuse(reason: str, fix: str | None) -> TfsmithError:
        return TfsmithError.of("bad-manifest", fix=fix, file=file, reason=reason)

    found = formats.read(file, Manifest, VERSION, refuse)
    return msgspec.structs.replace(found, request=routes.as_stored(found.request))
