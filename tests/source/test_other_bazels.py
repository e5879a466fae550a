"""The flags for caches and mirrors, on the other Bazels that releases use and conda-forge has."""

import shutil
from pathlib import Path

import farm
import pytest
from msgspec.structs import replace
from plans import of_kind

from tfsmith import disk
from tfsmith.credentials import Secret
from tfsmith.source import prepare, steps
from tfsmith.source.request import BuildRequest, NetworkOptions, secrets
from tfsmith.source.running import actions, credential_files
from tfsmith.toolchain import bazel

pytestmark = [
    pytest.mark.slow,
    pytest.mark.parametrize(
        ("release", "version"), [("2.8", "4.2.2"), ("2.13", "5.4.1"), ("2.22", "7.7.1")]
    ),
]
WORKSPACE = """
load("@bazel_tools//tools/build_defs/repo:http.bzl", "http_archive")
http_archive(name = "greeting", sha256 = "%s", urls = ["http://upstream.invalid/greeting.zip"])
"""


def planned(release, version, **options):
    request = BuildRequest(release, bazel=version, platform="linux", **options)
    plan = prepare.plan(secrets.without_credentials(request))
    return steps.fill(plan, {steps.CACHE: str(Path.cwd())})


def run(plan, version, verb, *arguments):
    start = (*bazel.from_conda(version), f"--output_base={Path.cwd()}/out", "--batch")
    no_registry = ["--noenable_bzlmod"] * version.startswith("7")
    step = steps.Run((*start, verb, *no_registry, *arguments), str(Path.cwd()))
    with credential_files.credential_flags(step, replace(plan.bazel, start=start), ()) as granted:
        return actions.run(granted, Path("log")).check("bazel")


def test_they_know_every_flag(release, version):
    Path("WORKSPACE").touch()
    service = "grpcs://farm.invalid"
    for site in (
        NetworkOptions(service, f"{service}/one", (Secret("a=b"),), False, ("/d",)),
        NetworkOptions(remote_cache="https://cache.invalid", bundle="/b", vendored=("pypi",)),
    ):
        plan = planned(release, version, mirror="https://m.invalid", site=site)
        flags = [
            *plan.bazel.loading,
            *plan.bazel.building,
            *(each.reveal() for each in plan.bazel.secret),
        ]
        flags = [flag for flag in flags if not flag.startswith("--config")]
        flags.append("--experimental_guard_against_concurrent_changes")
        assert "--remote_cache=" in run(plan, version, "canonicalize-flags", "--", *flags)


def test_they_download_from_the_mirror(release, version, tmp_path):
    # Bazel 4 keeps a URL's own scheme, and has no way to give a mirror a password.
    old = version.startswith("4")
    login = {} if old else {"user": "me", "password": "secret"}
    with farm.webdav(tmp_path / "server", **login) as server:
        Path("made").mkdir()
        Path("made/BUILD").write_text('filegroup(name = "hello")')
        archive = shutil.make_archive(
            server.folder / "store/upstream.invalid/greeting", "zip", "made"
        )
        Path("WORKSPACE").write_text(WORKSPACE % disk.digest(Path(archive)))
        mirror = server.url.replace("http://", "https://" if old else "http://me:secret@")
        plan = planned(release, version, mirror=mirror)
        (config,) = [step for step in of_kind(plan, steps.Write) if step.path.endswith(".cfg")]
        actions.perform(config, Path("log"))
        flags = [flag for flag in plan.bazel.loading if "downloader" in flag or "_cache" in flag]
        assert "@greeting//:hello" in run(plan, version, "query", *flags, "@greeting//:all")
