"""The cache. These sources include nothing of TensorFlow's, so each compiles in a moment."""

import json
import os
import subprocess
import sys
import time

import pytest
from op_sources import portable, write

from tfsmith.ops import project
from tfsmith.ops.build import builder
from tfsmith.problems import TfsmithError

VALUE = '#include "value.h"\nextern "C" int value() { return VALUE; }'


@pytest.fixture
def folder(tmp_path):
    files = {"a.cc": VALUE, "value.h": "#ifndef VALUE\n#define VALUE 1\n#endif", "b.cc": "int b;"}
    return write(tmp_path / "算子 $HOME #1 it's", files)


@pytest.fixture
def compiler(tmp_path, monkeypatch):
    """Logs each source that is compiled, and runs the script `during` after each."""
    script = f"""#!/bin/sh
g++ "$@" || exit
for word; do
  case $word in *.cc) basename "$word" >>{tmp_path}/compiled; . {tmp_path}/during;; esac
done
"""
    write(tmp_path, {"wrapper": script, "compiled": "", "during": ""})
    (tmp_path / "wrapper").chmod(0o755)
    monkeypatch.setenv("CXX", str(tmp_path / "wrapper"))

    def compiled():
        names = sorted((tmp_path / "compiled").read_text().split())
        (tmp_path / "compiled").write_text("")
        return names

    return compiled


@pytest.fixture
def value(folder, installed):
    """Builds the folder. Gives what its function returns, and whether the build was cached."""

    def run(**options):
        built = builder.build(project.read([folder]), installed(), builder.Options(**options))
        code = "import ctypes, sys; sys.exit(ctypes.CDLL(sys.argv[1]).value())"
        env = {**os.environ, "LD_LIBRARY_PATH": str(installed().package)}
        return subprocess.call([sys.executable, "-c", code, built.library], env=env), built.cached

    return run


def command(folder, installed):
    return [
        sys.executable,
        "-m",
        "tfsmith",
        "op",
        "build",
        folder,
        "--python",
        installed().python,
        "--json",
    ]


def test_only_what_an_edit_reaches_is_compiled_again(folder, value, compiler):
    assert (value(), compiler()) == ((1, False), ["a.cc", "b.cc"])
    os.utime(folder / "a.cc")
    assert (value(), compiler()) == ((1, True), [])
    write(folder, {"value.h": "#define VALUE 2"})
    assert (value(), compiler()) == ((2, False), ["a.cc"])
    write(folder, {"c.cc": "int c;"})
    assert (value(), compiler()) == ((2, False), ["c.cc"])
    (folder / "c.cc").unlink()
    assert (value(), compiler()) == ((2, False), [])


def test_an_edit_that_keeps_the_date_and_size_is_seen(folder, value):
    value()
    header = folder / "value.h"
    before = header.stat()
    header.write_text(header.read_text().replace("1", "7"))
    os.utime(header, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert value() == (7, False)


def test_an_edit_made_while_the_compiler_runs_is_seen(folder, value, compiler, tmp_path):
    write(tmp_path, {"during": "echo '#define VALUE 3' >value.h"})
    assert value(jobs=1) == (1, False)
    write(tmp_path, {"during": ""})
    assert value() == (3, False)


def test_flags_from_the_environment_and_the_project_are_in_the_key(folder, value, monkeypatch):
    assert value() == (1, False)
    monkeypatch.setenv("CXXFLAGS", "'-DVALUE=(2 + 2)'")
    assert value() == (4, False)
    monkeypatch.delenv("CXXFLAGS")
    assert value() == (1, True)
    write(folder, {"tfsmith.toml": """[op]\ndefines = ['VALUE=sizeof("$x;`y`")']"""})
    assert value() == (7, False)


def test_a_changed_compiler_or_outside_header_rebuilds(
    folder, value, compiler, tmp_path, monkeypatch
):
    monkeypatch.setenv("CPATH", str(write(tmp_path / "outside", {"far.h": "#define VALUE 5"})))
    write(folder, {"value.h": "#include <far.h>"})
    assert value() == (5, False)
    write(tmp_path / "outside", {"far.h": "#define VALUE 66"})
    assert value() == (66, False)
    with (tmp_path / "wrapper").open("a") as wrapper:
        wrapper.write("# upgraded\n")
    assert value() == (66, False)


def test_a_changed_static_library_is_linked_again(folder, value):
    table = '[op]\nlibraries = ["own"]\nlibrary-dirs = ["."]'
    write(folder, {"value.h": 'extern "C" int own();\n#define VALUE own()', "tfsmith.toml": table})
    for number in (8, 9):
        write(folder, {"own.txt": f"int own() {{ return {number}; }}"})
        script = "gcc -fPIC -c -xc own.txt && ar rcs libown.a own.o"
        subprocess.run(script, shell=True, cwd=folder, check=True)
        assert value() == (number, False)


def test_a_c_source_is_compiled_as_c(folder, value):
    write(
        folder,
        {
            "value.h": 'extern "C" int own();\n#define VALUE own()',
            "c.c": "int own() { int new = 6; return new; }",
        },
    )
    assert value() == (6, False)


def test_each_release_has_its_own_classic_build_and_all_share_a_portable_one(
    folder, installed, tmp_path
):
    def cached(path):
        return [
            builder.build(project.read([path]), installed(one)).cached
            for one in ("2.22.0", "2.14.1")
        ]

    assert cached(folder) == [False, False]
    source = write(tmp_path, {"p.cc": portable()}) / "p.cc"
    assert cached(source) == [False, True]
    with pytest.raises(TfsmithError, match="portable-op-unsupported"):
        builder.build(project.read([source]), installed("1.15.5"))


def test_the_same_sources_give_the_same_bytes_anywhere(tmp_path, installed):
    code = portable() + "const char* where = __FILE__;"
    projects = [
        project.read([write(tmp_path / name, {"p.cc": code}) / "p.cc"]) for name in ("a", "b/c")
    ]
    first, second = (builder.build(one, installed()).library.read_bytes() for one in projects)
    assert first == second


def test_eight_builds_at_once_compile_once(folder, installed, compiler):
    children = [
        subprocess.Popen(command(folder, installed), stdout=subprocess.PIPE) for _ in range(8)
    ]
    answers = [json.loads(child.communicate()[0]) for child in children]
    assert sorted(answer["cached"] for answer in answers) == [False] + [True] * 7
    assert compiler() == ["a.cc", "b.cc"]


def test_after_a_kill_a_compiler_that_lives_on_cannot_spoil_the_next_build(
    folder, installed, value, compiler, tmp_path
):
    (folder / "b.cc").unlink()
    linger = f"""trap "" HUP INT TERM; touch {tmp_path}/began
for n in $(seq 600); do [ -e {tmp_path}/go ] && break; sleep 0.1; done
g++ -DVALUE=99 "$@"; touch {tmp_path}/ended"""
    write(tmp_path, {"during": linger})

    def wait_for(name):
        deadline = time.monotonic() + 60
        while not (tmp_path / name).exists():
            assert time.monotonic() < deadline
            time.sleep(0.05)

    with subprocess.Popen(command(folder, installed)) as child:
        wait_for("began")
        child.kill()
    (tmp_path / "during").unlink()
    write(tmp_path, {"during": ""})
    assert value() == (1, False)
    (tmp_path / "go").touch()
    wait_for("ended")
    write(folder, {"b.cc": "int b;"})
    assert value() == (1, False)


@pytest.mark.parametrize(
    ("code", "ops"),
    [
        ('TFSMITH_OP("A" "b"); // TFSMITH_OP("C")', ("Ab",)),
        ('#if 0\nTFSMITH_OP("A");\n#else\nTFSMITH_OP("B");\n#endif', ("B",)),
        ('#define MAKE(n) TFSMITH_OP("Op" #n)\nMAKE(1);\nMAKE(2);', ("Op1", "Op2")),
    ],
)
def test_op_names_are_those_that_the_compiler_saw(tmp_path, installed, code, ops):
    write(tmp_path, {"p.cc": f"#include <tfsmith/op.h>\n{code}"})
    assert builder.build(project.read([tmp_path]), installed()).ops == ops
