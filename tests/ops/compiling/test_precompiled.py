import time

import pytest
from op_sources import CLASSIC, add_amount, write

from tfsmith import cache, disk
from tfsmith.ops import build, precompiled, project

OP = '#include "tensorflow/op.h"\n'


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        (
            f"// why\n#define EIGEN_USE_THREADS\n{OP}int a;\n#include <map>",
            f"#define EIGEN_USE_THREADS\n{OP}",
        ),
        (
            f"#if GOOGLE_CUDA\n#define EIGEN_USE_GPU\n#endif\n{OP}",
            f"#if GOOGLE_CUDA\n#define EIGEN_USE_GPU\n#endif\n{OP}",
        ),
        ('#include <map>\n#include "mine.h"\n#include <set>', f"#include <map>\n{OP}"),
        (f"#define private public\n{OP}", ""),
        (f"#if GOOGLE_CUDA\n{OP}int a;\n#endif", ""),
    ],
)
def test_only_the_sources_own_first_directives_are_taken(tmp_path, code, expected):
    write(tmp_path, {"a.cc": code, "mine.h": f"#ifndef MINE\n#define MINE\n{OP}int b;\n#endif"})
    assert precompiled.opening(tmp_path / "a.cc", []) == expected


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
        options = build.Options(precompile=True, flags=("-Winvalid-pch", "-Werror"))
        library = build.build(project.read([tmp_path / "op"]), installed(), options).library
        return precompiled.HEADER in next(library.parents[2].glob("work-*/build.ninja")).read_text()

    assert not built(1)
    wait_for_header()
    assert built(2)
    (name,) = (name for kind, name, _ in cache.last_uses() if kind == precompiled.KIND)
    disk.remove_tree(cache.root() / precompiled.KIND / name)
    assert build.build(
        project.read([tmp_path / "op"]),
        installed(),
        build.Options(flags=("-Winvalid-pch", "-Werror")),
    ).cached


@pytest.mark.slow
def test_a_real_kernel_computes_its_new_code_after_an_edit(installed, empty_cache_later, tmp_path):
    options = build.Options(precompile=True)
    build.build(project.read([write(tmp_path / "op", {"a.cc": CLASSIC})]), installed(), options)
    wait_for_header()
    edited = write(tmp_path / "op", {"a.cc": CLASSIC.replace("+ 1;", "+ 5;")})
    built = build.build(project.read([edited]), installed(), options)
    assert add_amount(installed().python, built.library) == [6, 7]
    assert "site-packages" not in "".join(built.messages)
    assert "unused variable" in built.messages[0]


@pytest.fixture
def empty_cache_later(installed, monkeypatch, tmp_path):
    """An empty cache, once TensorFlow has come from the shared one."""
    installed()
    monkeypatch.setenv("TFSMITH_CACHE", str(tmp_path / "缓存 $x"))
