import functools

import pytest

from tfsmith import installs


@pytest.fixture(autouse=True)
def plain_environment(monkeypatch):
    monkeypatch.setenv("TFSMITH_PRECOMPILE", "0")
    for name in ("CC", "CXX", "CXXFLAGS", "CPPFLAGS", "LDFLAGS"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture(scope="session")
def installed(tensorflow):
    return functools.cache(lambda release="2.22.0": installs.find(tensorflow(release)))
