"""Fixtures for every test. Tests share the user's cache, so that each tool is fetched once."""

import functools
import json
import os
import signal
import subprocess
import sys

import pytest
from hypothesis import settings
from tracebacks import crashed

pytest_plugins = ["quick", "skips"]

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")
# A test that wants the precompiled header asks for it: it costs half a minute in the background.
os.environ["TFSMITH_PRECOMPILE"] = "0"
# A plan would otherwise ask GitHub whether it answers.
os.environ["TFSMITH_CHECK_HOSTS"] = "0"
# A shell starts a background job with Ctrl-C ignored, which the programs under test would inherit.
signal.signal(signal.SIGINT, signal.default_int_handler)


class Ran(subprocess.CompletedProcess):
    @property
    def json(self):
        return json.loads(self.stdout)

    @property
    def ids(self):
        return [diagnosis["id"] for diagnosis in self.json["diagnoses"]]


@pytest.fixture(scope="session")
def cli():
    """Runs the real command line. `status` is the exit status to expect; None accepts any."""

    def run(*arguments, status=0, env=None, program=("-m", "tfsmith"), **options):
        argv = [sys.executable, *program, *map(str, arguments)]
        env = {**os.environ, **{name: str(value) for name, value in (env or {}).items()}}
        done = subprocess.run(argv, capture_output=True, encoding="utf-8", env=env, **options)
        assert not crashed(done.stderr), done.stderr
        assert "Traceback (most recent call last)" not in done.stderr or status != 2, done.stderr
        assert status in (None, done.returncode), done.stdout + done.stderr
        return Ran(argv, done.returncode, done.stdout, done.stderr)

    return run


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("TFSMITH_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture(scope="session")
def tensorflow():
    """Gives the interpreter of a real TensorFlow release: `tensorflow("2.14.1")`."""
    from tfsmith.toolchain import tensorflows

    return functools.cache(lambda version: tensorflows.provision(version).path)


@pytest.fixture(scope="session")
def tensorflow_tree():
    """The real source of TensorFlow 2.14.1, in the cache. Tests only read it."""
    from tfsmith.source.request import BuildRequest
    from tfsmith.source.routes import origins
    from tfsmith.source.running import stages

    return stages.provide(origins.locate(BuildRequest("2.14.1", origin="debian")).stage)


@pytest.fixture
def file_server():
    import loopback

    with loopback.Server() as server:
        yield server
