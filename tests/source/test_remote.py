"""Real Bazel against real cache and execution servers, on a small checkout."""

import json
import os
import shutil
import socket
import subprocess
import sys
import time
import uuid
from pathlib import Path

import colleagues
import farm
import pytest

from tfsmith import cache

pytestmark = pytest.mark.toolchain

ANSWER = "//tensorflow/demo:answer"
PASSWORD = "pa55-w0rd"


@pytest.fixture
def build(cli, small_checkout):
    """Builds with keys that no earlier test has stored. `again` gives another set."""
    new = uuid.uuid4().hex

    def run(*arguments, source=small_checkout, again=False, **options):
        arguments = ("--from", "debian", "--target", ANSWER, "--json", *arguments)
        keys = (f"--copt=-DRUN{new}{again}", f"--linkopt=-Wl,--defsym=run{new}{again}=0")
        return cli("build", source, *arguments, "--", *keys, **options)

    return run


@pytest.fixture(scope="module")
def their_checkout(small_checkout, tmp_path_factory):
    return shutil.copytree(small_checkout, tmp_path_factory.mktemp("src") / "tf", symlinks=True)


@pytest.fixture
def closed_port():
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield held.getsockname()[1]


def counts(ran):
    return {name: count for name, count in ran.json["actions"].items() if count}


def warned(ran):
    return [warning["id"] for warning in ran.json["warnings"]]


def holders(secret, ran):
    """The files of a build, Bazel's own logs among them, that hold a secret."""
    folders = [Path(ran.json["log"]).parent, ran.json["output"]]
    found = subprocess.run(["grep", "-rlsF", "--", secret, *folders], capture_output=True)
    return found.stdout.split() + ["the output"] * (secret in ran.stdout + ran.stderr)


@pytest.mark.parametrize(
    "compiler",
    [
        (),
        ("--compiler", "gcc=12"),
        pytest.param(("--compiler", "clang=16"), marks=pytest.mark.slow),
    ],
)
def test_a_second_user_compiles_nothing(build, colleague, their_checkout, tmp_path, compiler):
    with farm.webdav(tmp_path / "server", user="team", password=PASSWORD) as server:
        url = server.url.replace("://", f"://team:{PASSWORD}@")
        first = build("--remote-cache", url, *compiler)
        env = colleague | {"TFSMITH_REMOTE_CACHE": url}
        second = build("-o", "theirs", *compiler, source=their_checkout, env=env)
    assert (counts(first), counts(second)) == ({"local": 2}, {"remote_cache": 2})
    assert subprocess.check_output(second.json["files"]) == b"42\n"
    assert os.fsencode(cache.root()) not in Path(second.json["files"][0]).read_bytes()
    assert holders(PASSWORD, first) + holders(PASSWORD, second) == []


@pytest.mark.slow
def test_a_grpc_cache_serves_an_instance_and_can_be_only_read(
    build, colleague, their_checkout, tmp_path
):
    with farm.buildgrid(tmp_path / "server", instance="team") as server:
        cached = ("--remote-cache", f"{server.url}/team")
        theirs = {"source": their_checkout, "env": colleague}
        assert counts(build(*cached, "--no-remote-upload", **theirs)) == {"local": 2}
        assert counts(build(*cached)) == {"local": 2}
        assert counts(build(*cached, again=True)) == {"local": 2}
        assert counts(build(*cached, again=True, **theirs)) == {"remote_cache": 2}


@pytest.mark.slow
def test_another_build_of_a_compiler_at_the_same_path_shares_nothing(build, tmp_path):
    def compiled_with(comment):
        for name in ("gcc", "g++"):
            script = f'#!/bin/sh\n# {comment}\nexec {shutil.which(name)} "$@"\n'
            (tmp_path / name).write_text(script)
            (tmp_path / name).chmod(0o755)
        return counts(build("--compiler", tmp_path / "gcc"))

    assert compiled_with("one") == {"local": 2}
    assert list(compiled_with("other")) == ["local"]
    assert list(compiled_with("one")) == ["disk_cache"]


def test_a_token_reaches_the_cache_and_no_file(cli, build, tmp_path):
    token = 'to"k\\en#1'
    with farm.webdav(tmp_path / "server", token=token) as server:
        refused = build("--remote-cache", server.url, "--remote-header", "Authorization=Bearer old")
        assert warned(refused) == ["remote-cache-failed"]
        assert "401" in refused.stderr
        env = {"TFSMITH_REMOTE_HEADER": f"Authorization: Bearer {token}"}
        ran = build("--remote-cache", server.url, again=True, env=env)
        assert ("PUT", 201) in {request[:2] for request in server.requests()}
    assert (warned(ran), holders("en#1", ran)) == ([], [])
    assert server.url not in json.dumps(
        json.loads(Path(ran.json["manifest"]).read_text())["request"]
    )


@pytest.mark.parametrize("scheme", ["http", "grpc"])
def test_a_cache_that_is_down_costs_a_warning(build, closed_port, scheme):
    ran = build("--remote-cache", f"{scheme}://me:{PASSWORD}@127.0.0.1:{closed_port}")
    assert (warned(ran), counts(ran)) == (["remote-cache-down"], {"local": 2})
    assert PASSWORD not in ran.stdout + ran.stderr


@pytest.mark.slow
@pytest.mark.parametrize("start", [farm.webdav, farm.buildgrid])
def test_a_cache_that_dies_during_the_build_costs_a_warning(small_checkout, tmp_path, start):
    mark = tmp_path / "mark"
    mark.touch()
    argv = [sys.executable, "-m", "tfsmith", "build", small_checkout, "--from", "debian", "--json"]
    with start(tmp_path / "server") as server:
        argv += ["--target", "//tensorflow/demo:after_held", "--remote-cache", server.url]
        with subprocess.Popen(
            [*argv, "--", f"--define=MARK={mark}"], stdout=subprocess.PIPE
        ) as ours:
            while not Path(f"{mark}.began").exists() and ours.poll() is None:
                time.sleep(0.1)
            server.stop()
            mark.unlink()
            result = json.load(ours.stdout)
    assert [warning["id"] for warning in result["warnings"]] == ["remote-cache-down"]
    assert Path(result["files"][0]).read_text() == f"{mark}\n"


def test_an_executor_that_is_down_stops_the_build_before_any_download(
    build, closed_port, empty_cache
):
    ran = build("--remote-executor", f"grpc://127.0.0.1:{closed_port}", status=1)
    assert ran.ids == ["remote-executor-down"]
    assert not (empty_cache / "download").exists()


@pytest.mark.slow
def test_workers_that_see_none_of_our_files_do_the_compiles(build, small_checkout, tmp_path):
    with farm.executor(tmp_path / "farm", hide=[cache.root(), small_checkout]) as service:
        assert counts(build("--remote-executor", service.url)) == {"remote": 2}
        ran = build("--remote-executor", service.url, "--compiler", "gcc=12")
        assert counts(ran) == {"remote": 1, "local": 1}
        assert service.actions() == 3 + 6  # the two preflights run there too
    assert subprocess.check_output(ran.json["files"]) == b"42\n"


@pytest.mark.slow
def test_tensorflows_own_test_is_built_and_run_by_workers(cli, tmp_path):
    test = ("test", "2.14.1", "--from", "debian", "tensorflow/tsl/platform/scanner_test.cc")
    with (
        colleagues.arrive(tmp_path / "ann") as env,
        farm.executor(tmp_path / "farm", hide=[cache.root(), tmp_path / "ann"]) as service,
    ):
        (outcome,) = cli(*test, "--remote-executor", service.url, "--json", env=env).json["tests"]
        assert service.actions() > 50
    assert (outcome["status"], outcome["cases"]) == ("passed", 17)


@pytest.mark.slow
@pytest.mark.parametrize("start", [farm.webdav, farm.buildgrid])
def test_a_second_user_gets_the_lite_library_from_the_cache(cli, tensorflow_tree, tmp_path, start):
    """benchmarks/remote_cache.py times the same two builds."""
    results = []
    with start(tmp_path / "server") as server:
        for name in ("ann", "bob"):
            checkout = shutil.copytree(tensorflow_tree, tmp_path / f"{name}'s tree", symlinks=True)
            options = ("--from", "debian", "--target", "lite", "--remote-cache", server.url)
            with colleagues.arrive(tmp_path / name) as env:
                results.append(cli("build", checkout, *options, "-o", name, "--json", env=env).json)
    first, second = (result["actions"] for result in results)
    assert first["local"] == sum(first.values()) == sum(second.values()) > 200
    assert second["remote_cache"] >= 0.95 * first["local"]
    assert results[1]["verified"].endswith("= [3, 42], computed by the XNNPACK delegate")
