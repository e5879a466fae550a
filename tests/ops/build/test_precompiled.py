import time
from collections import Counter

import pytest
from op_sources import CLASSIC, add_amount, write

from tfsmith import cache, disk
from tfsmith.binaries import elf
from tfsmith.ops import project
from tfsmith.ops.build import builder, leading_includes, precompiled
from tfsmith.ops.build.source_tree import SourceTree
from tfsmith.ops.porting.headers import Headers

OP, KERNEL = (f"tensorflow/core/framework/{name}.h" for name in ("op", "op_kernel"))
INCLUDE = f'#include "{OP}"\n'
THREADS = "#define EIGEN_USE_THREADS"


@pytest.mark.parametrize(
    ("code", "switches", "headers", "exact"),
    [
        (f"// why\n{THREADS}\n{INCLUDE}int a;\n#include <map>", [THREADS], [OP], True),
        (f"#if HAVE_GPU\n#define EIGEN_USE_GPU\n#endif\n{INCLUDE}", [], [OP], True),
        (f"#if _OPENMP\n{THREADS}\n#endif\n{INCLUDE}", [], [], True),
        (f'{INCLUDE}{THREADS}\n#include "{KERNEL}"', [], [OP], True),
        ('#include <map>\n#include "mine.h"\n#include <set>', [], ["map", OP], True),
        (f"int a;\n{INCLUDE}", [], [OP], False),
        (f"#include <mpi.h>\n{INCLUDE}", [], [], True),
        (f"#pragma pack(1)\n{INCLUDE}", [], [], True),
        (f"namespace a {{\n{INCLUDE}}}", [], [], True),
        (f"#if _WIN32\n{INCLUDE}#endif", [], [], True),
    ],
)
def test_only_headers_that_are_sure_to_come_first_are_taken(
    installed, tmp_path, code, switches, headers, exact
):
    own = f"#ifndef MINE\n#define MINE\n{INCLUDE}int b;\n#endif"
    tree = SourceTree(project.read([write(tmp_path, {"a.cc": code, "mine.h": own})]), [])
    found = leading_includes.of(tmp_path / "a.cc", tree, Headers.of(installed()))
    assert (list(found.switches), list(found.headers), found.exact) == (switches, headers, exact)


def test_many_sources_share_a_header_unless_it_would_change_their_meaning(installed, tmp_path):
    light = '#include "tensorflow/core/framework/registration/registration.h"\n'
    files = {f"{name}.cc": f"{light}int {name};" for name in "abcd"}
    # The header defines this macro only if it is not yet defined, so its order matters.
    guard = "TENSORFLOW_CORE_FRAMEWORK_REGISTRATION_REGISTRATION_H_"
    files["macro.cc"] = f"#define {guard}\n{light}#ifdef SHOULD_REGISTER_OP\nint wrong;\n#endif"
    files["clash.cc"] = f"int SHOULD_REGISTER_OP(int, int);\n{light}"
    built = builder.build(
        project.read([write(tmp_path, files)]), installed(), builder.Options(jobs=1)
    )
    assert [elf.read(built.library).defines(name) for name in ("a", "wrong")] == [True, False]
    log = (built.library.parents[2] / "build.log").read_text()
    compiled = [line.split()[-1] for line in log.splitlines() if line.startswith("@@")]
    assert Counter(compiled) == {
        "headers": 1,
        **dict.fromkeys(files, 1),
        "macro.cc": 2,
        "clash.cc": 2,
    }
    assert not list(built.library.parents[2].rglob("*.gch"))


def wait_for_header():
    deadline = time.monotonic() + 900
    while not any(
        kind == precompiled.KIND and cache.ready(kind, name) for kind, name, _ in cache.last_uses()
    ):
        assert time.monotonic() < deadline
        time.sleep(0.2)


def test_an_edit_uses_the_header_that_an_earlier_build_left(installed, empty_cache_later, tmp_path):
    code = '#include "tensorflow/core/public/version.h"\nint number = {};'

    def built(number):
        write(tmp_path / "op", {"a.cc": code.format(number)})
        options = builder.Options(precompile=True, flags=("-Winvalid-pch", "-Werror"))
        library = builder.build(project.read([tmp_path / "op"]), installed(), options).library
        return precompiled.HEADER in next(library.parents[2].glob("work-*/build.ninja")).read_text()

    assert not built(1)
    wait_for_header()
    assert built(2)
    (name,) = (name for kind, name, _ in cache.last_uses() if kind == precompiled.KIND)
    disk.remove_tree(cache.root() / precompiled.KIND / name)
    assert builder.build(
        project.read([tmp_path / "op"]),
        installed(),
        builder.Options(flags=("-Winvalid-pch", "-Werror")),
    ).cached


@pytest.mark.slow
def test_a_real_kernel_computes_its_new_code_after_an_edit(installed, empty_cache_later, tmp_path):
    options = builder.Options(precompile=True)
    builder.build(project.read([write(tmp_path / "op", {"a.cc": CLASSIC})]), installed(), options)
    wait_for_header()
    edited = write(tmp_path / "op", {"a.cc": CLASSIC.replace("+ 1;", "+ 5;")})
    built = builder.build(project.read([edited]), installed(), options)
    assert add_amount(installed().python, built.library) == [6, 7]
    assert "site-packages" not in "".join(built.messages)
    assert "unused variable" in built.messages[0]


@pytest.fixture
def empty_cache_later(installed, monkeypatch, tmp_path):
    """An empty cache, once TensorFlow has come from the shared one."""
    installed()
    monkeypatch.setenv("TFSMITH_CACHE", str(tmp_path / "缓存 $x"))
