import functools
from pathlib import Path

import pytest

from tfsmith import installs


def pytest_ignore_collect(collection_path):
    """By default, pytest silently skips every folder that is called build."""
    if collection_path == Path(__file__).with_name("build"):
        return False
    return None


@pytest.fixture(autouse=True)
def plain_environment(monkeypatch):
    monkeypatch.setenv("TFSMITH_PRECOMPILE", "0")
    for name in ("CC", "CXX", "CXXFLAGS", "CPPFLAGS", "LDFLAGS"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture(scope="session")
def installed(tensorflow):
    return functools.cache(lambda release="2.22.0": installs.find(tensorflow(release)))
