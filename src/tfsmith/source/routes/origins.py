"""Works out where the source comes from: a tag, a git ref, an archive or a checkout."""

import os
import re
from pathlib import Path

import msgspec

from tfsmith import cache, credentials, disk, process, releases
from tfsmith.problems import TfsmithError
from tfsmith.releases import Release
from tfsmith.source import routes
from tfsmith.source.request import BuildRequest
from tfsmith.source.routes.fetching import download
from tfsmith.source.routes.upstream import UPSTREAM
from tfsmith.source.steps import CACHE, Run, Stage, Step, Unpack

GIT_ENV = (("GIT_TERMINAL_PROMPT", "0"),)
GIT_SECONDS = 120

_ARCHIVE = re.compile(r"\.(tar|tgz|tar\.(gz|xz|bz2)|zip)(\?.*)?$", re.IGNORECASE)
_REMOTE = re.compile(r"[a-z+]+://|[\w.-]+@[\w.-]+:", re.IGNORECASE)
_GIT_REF = re.compile(r"(?P<url>.*\.git)@(?P<ref>.+)")


class Origin(msgspec.Struct, frozen=True):
    """Where the tree is, once `stage` has fetched it. A checkout has no stage.

    `release` is known beforehand only for a tag. `pinned` names this very source again.
    """

    description: str
    tree: str
    pinned: BuildRequest
    stage: Stage | None = None
    release: Release | None = None
    programs: tuple[str, ...] = ()


def locate(request: BuildRequest) -> Origin:
    """Return the origin of a request. Only a git ref that is not a commit needs the network."""
    source = request.source.strip()
    path = Path(os.path.abspath(os.path.expanduser(source)))
    if _REMOTE.match(source):
        if _ARCHIVE.search(source):
            return _remote_archive(request, source)
        named = _GIT_REF.fullmatch(source)
        url, ref = (named["url"], named["ref"]) if named else (source, "HEAD")
        return _git(request, url.removeprefix("git+"), request.ref or ref)
    if source and path.is_dir() and not _only_named_like_a_version(source, path):
        if request.ref:
            return _git(request, str(path), request.ref)
        return Origin(f"the checkout {path}", str(path), _pin(request, source=str(path)))
    if path.is_file():
        return _local_archive(request, path)
    if re.search(r"[/\\]|^~", source) or _ARCHIVE.search(source):
        raise TfsmithError.of("source-not-found", path=path)
    if request.ref:
        return _git(request, routes.of(request).mirrored(f"{UPSTREAM}.git"), request.ref)
    return _tag(request, releases.resolve(source))


def _only_named_like_a_version(source: str, path: Path) -> bool:
    """`build 2.14 -o 2.14` must still mean the release when it is run again."""
    versionlike = re.fullmatch(r"[vr]?\d+(\.\d+)+|latest", source, re.IGNORECASE)
    return bool(versionlike) and not (path / "tensorflow").is_dir()


def _tag(request: BuildRequest, release: Release) -> Origin:
    fetch, description, sha256 = msgspec.structs.astuple(routes.of(request).source(release))
    entry = f"source/{release.version}-{(fetch.sha256 or cache.key(fetch.urls[0]))[:8]}"
    steps = (fetch, Unpack(fetch.path, f"{CACHE}/{entry}", strip=1))
    pinned = _pin(request, source=release.version, sha256=sha256)
    return msgspec.structs.replace(_fetched(description, entry, steps, pinned), release=release)


def _remote_archive(request: BuildRequest, url: str) -> Origin:
    fetch = download(url, request.sha256)
    entry = f"source/archive-{(request.sha256 or cache.key(url))[:16]}"
    steps = (fetch, Unpack(fetch.path, f"{CACHE}/{entry}"))
    return _fetched(url, entry, steps, _pin(request, source=url))


def _local_archive(request: BuildRequest, path: Path) -> Origin:
    sha256 = disk.digest(path)
    if request.sha256 not in (None, sha256):
        evidence = [f"expected  {request.sha256}", f"found     {sha256}"]
        fix = "give the archive that this hash belongs to"
        raise TfsmithError.of("checksum-mismatch", evidence, fix, file=path.name)
    entry = f"source/archive-{sha256[:16]}"
    pinned = _pin(request, source=str(path), sha256=sha256)
    return _fetched(f"the archive {path}", entry, (Unpack(str(path), f"{CACHE}/{entry}"),), pinned)


def _git(request: BuildRequest, url: str, ref: str) -> Origin:
    commit = ref.lower() if re.fullmatch(r"[0-9a-fA-F]{40}", ref) else _commit(request, url, ref)
    entry = f"source/git-{commit[:16]}"
    commands = (
        ("init", "--quiet"),
        ("fetch", "--quiet", "--depth=1", "--", url, commit),
        ("-c", "core.autocrlf=false", "checkout", "--quiet", "--detach", commit),
    )
    steps = tuple(Run(("git", *command), f"{CACHE}/{entry}", GIT_ENV) for command in commands)
    pinned = _pin(request, source=url, ref=commit)
    origin = _fetched(f"{ref} of {url}, at {commit[:12]}", entry, steps, pinned)
    return msgspec.structs.replace(origin, programs=("git",))


def _commit(request: BuildRequest, url: str, ref: str) -> str:
    # An annotated tag is listed twice: as itself, and with ^{} as its commit.
    names = (f"refs/tags/{ref}^{{}}", f"refs/tags/{ref}", f"refs/heads/{ref}", ref)
    env = os.environ | dict(GIT_ENV)
    argv = ["git", "ls-remote", "--", credentials.join(url, request.site.logins), *names]
    listing = process.run(argv, env=env, timeout=GIT_SECONDS)
    text = listing.check(f"asking {url} for {ref}")
    commits = {name: commit for commit, name in re.findall(r"^([0-9a-f]{40})\t(\S+)", text, re.M)}
    for name in names:
        if name in commits:
            return str(commits[name])
    raise TfsmithError.of("git-ref-not-found", ref=ref, url=url)


def _fetched(description: str, entry: str, steps: tuple[Step, ...], pinned: BuildRequest) -> Origin:
    stage = Stage("Get the source", description, steps, entry)
    return Origin(description, f"{CACHE}/{entry}", pinned, stage)


def _pin(request: BuildRequest, **fields: str | None) -> BuildRequest:
    return msgspec.structs.replace(request, **fields)
