"""The launcher of precompiled headers, with the real clang. The oracle is the plain compile."""

import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from object_code import functions

from tfsmith.source import prepare, steps
from tfsmith.source.planning.tools import precompiled
from tfsmith.source.request import BuildRequest
from tfsmith.source.running import stages

pytestmark = pytest.mark.toolchain

HEADERS = {
    "heavy.h": """#ifndef HEAVY_H
#define HEAVY_H
#ifndef SCALE
#define SCALE 2
#endif
#define HAS_HEAVY
inline int scaled(int x) {
#ifdef NEGATE
  return -x * SCALE;
#else
  return x * SCALE;
#endif
}
inline int pick(int) { return 1; }
#endif
""",
    "negate.h": "#define NEGATE\n",
    "asks.h": "int asked() {\n#ifdef HAS_HEAVY\nreturn 1;\n#else\nreturn 0;\n#endif\n}\n",
    "plain.h": "int plain() { return 7; }\n",
}
HEAVY = '#include "heavy.h"\n'
OVERLOAD = "int pick(long) { return 2; }\nint use() { return pick(1); }\n"
USE = "int use(int x) { return scaled(x); }\n"


@pytest.fixture(scope="session")
def clang():
    plan = prepare.plan(BuildRequest("2.14.1", "lite", "debian"))
    install = next(stage for stage in plan.provisions if "clangxx" in stage.title)
    assert isinstance(install.steps[0], steps.Install)
    return str(stages.provide(install) / "bin/clang")


class Folder:
    def __init__(self, clang):
        self.clang = clang
        Path("launcher").mkdir()
        shutil.copy(precompiled.SOURCES / precompiled.SCRIPT, "launcher")
        Path("launcher/headers.txt").write_text("# The only set.\n\nheavy.h\n")
        for name, text in HEADERS.items():
            Path(name).write_text(text)

    def run(self, name, output, flags, *launcher):
        argv = [self.clang, "-O2", "-ffunction-sections", "-iquote", ".", *flags, "-MD", "-MF"]
        argv += [f"{output}.d", "-c", f"{name}.cc", "-o", f"{output}.o"]
        return subprocess.run([*launcher, *argv], capture_output=True, text=True)

    def compile(self, text, *flags, name="a"):
        """Returns whether a header was used, once the result is known to be the plain one."""
        Path(f"{name}.cc").write_text(text)
        launcher = (sys.executable, "-I", "-S", f"launcher/{precompiled.SCRIPT}")
        quick = self.run(name, name, flags, *launcher)
        plain = self.run(name, f"{name}-plain", flags)
        assert quick.returncode == plain.returncode
        if plain.returncode:
            assert quick.stderr == plain.stderr
        else:
            assert functions(f"{name}.o") == functions(f"{name}-plain.o")
            listed = [Path(f"{each}.d").read_text().split()[1:] for each in (name, f"{name}-plain")]
            assert listed[0] == listed[1]
        lines = Path("launcher/log.tsv").read_text().splitlines()
        return [line.split()[1] for line in lines if line.endswith(f"\t{name}.cc")][-1] != "-"


@pytest.fixture
def folder(clang):
    return Folder(clang)


@pytest.mark.parametrize(
    ("text", "used"),
    [
        (HEAVY + USE, True),
        ('#include "plain.h"\n' + HEAVY + USE, True),
        (HEAVY + '#include "asks.h"\n#include "negate.h"\n' + USE, True),
        ("#define SCALE 3\n" + HEAVY + USE, False),
        ('#include "negate.h"\n' + HEAVY + USE, False),
        ('#include "asks.h"\n' + HEAVY + USE, False),
        (OVERLOAD, False),
        (OVERLOAD + HEAVY, False),
        (HEAVY + OVERLOAD, True),
        (HEAVY + "int broken( {\n", False),
    ],
)
def test_a_header_is_used_only_where_it_changes_nothing(folder, text, used):
    assert folder.compile(text) == used


def test_each_macro_that_the_header_reads_gets_a_header_of_its_own(folder):
    for flags in ([], ["-DSCALE=5"], ["-DUNRELATED"], ["-DSCALE=5", "-DOTHER=1"]):
        assert folder.compile(HEAVY + USE, *flags)
    assert len(list(Path("launcher").glob("made/*/set.pch"))) == 2


def test_an_edit_to_the_header_shows(folder):
    assert folder.compile(HEAVY + USE)
    before = functions("a.o")
    times = os.stat("heavy.h")
    Path("heavy.h").write_text(HEADERS["heavy.h"].replace("SCALE 2", "SCALE 9"))
    os.utime("heavy.h", ns=(times.st_atime_ns, times.st_mtime_ns))
    folder.compile(HEAVY + USE)
    assert functions("a.o") != before


def test_a_damaged_header_costs_only_time(folder):
    assert folder.compile(HEAVY + USE)
    next(Path("launcher").glob("made/*/set.pch")).write_bytes(b"CPCH")
    folder.compile(HEAVY + USE)


def test_compiles_at_once_share_one_header(folder):
    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(lambda name: folder.compile(HEAVY + USE, name=name), "abcd"))
    assert len(list(Path("launcher").glob("made/*/set.pch"))) == 1


LINES = [f'#include "{name}"\n' for name in HEADERS] + ["#define SCALE 4\n", "#undef NEGATE\n"]


@settings(max_examples=25, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.sampled_from(LINES), unique=True))
def test_any_order_of_includes_and_macros_compiles_as_it_does_plainly(folder, lines):
    folder.compile("".join(lines) + USE)
