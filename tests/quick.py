"""A pytest plugin. `--quick` runs the tests that need no compiler, TensorFlow or registry.

The others use one of the fixtures below, or have the mark `toolchain`. The quick run has an empty
cache, no compiler on its PATH and no way to a registry, so a test that lacks the mark fails there.
"""

import os
import re
import socket
import tempfile
from pathlib import Path

TOOLCHAIN_FIXTURES = {"tensorflow", "tensorflow_tree"}
COMPILERS = re.compile(r"(.*-)?(cc|gcc|c\+\+|g\+\+|clang|clang\+\+|nvcc)(-\d+)?")


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="Leave out what needs a toolchain.")


def pytest_configure(config):
    is_worker = hasattr(config, "workerinput")  # it inherits the environment
    if config.getoption("quick") and not is_worker:
        scratch = tempfile.TemporaryDirectory(prefix="tfsmith-quick-")
        config.add_cleanup(scratch.cleanup)
        take_tools_away(Path(scratch.name))

        proxy = socket.socket()  # it never listens, so each connection is refused
        config.add_cleanup(proxy.close)
        proxy.bind(("127.0.0.1", 0))
        take_registries_away(proxy.getsockname()[1])


def pytest_collection_modifyitems(config, items):
    if config.getoption("quick"):
        config.hook.pytest_deselected(items=[item for item in items if needs_toolchain(item)])
        items[:] = [item for item in items if not needs_toolchain(item)]


def needs_toolchain(item):
    has_fixture = not TOOLCHAIN_FIXTURES.isdisjoint(item.fixturenames)
    return has_fixture or item.get_closest_marker("toolchain") is not None


def take_tools_away(scratch):
    os.environ["TFSMITH_CACHE"] = str(scratch / "cache")
    os.environ["PATH"] = str(path_without_compilers(scratch / "bin"))


def take_registries_away(proxy_port):
    os.environ["PIP_RETRIES"] = "0"
    os.environ["no_proxy"] = os.environ["NO_PROXY"] = "127.0.0.1,localhost,::1"
    for name in ("http_proxy", "https_proxy"):
        os.environ[name] = os.environ[name.upper()] = f"http://127.0.0.1:{proxy_port}"


def path_without_compilers(folder):
    folder.mkdir()
    programs = {}
    for entry in reversed(os.get_exec_path()):
        programs.update({program.name: program for program in Path(entry).absolute().glob("*")})
    for name, program in programs.items():
        if not COMPILERS.fullmatch(name):
            (folder / name).symlink_to(program)
    return folder
