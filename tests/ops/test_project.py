import pytest
from op_sources import write

from tfsmith.ops import project
from tfsmith.problems import TfsmithError


def names(found):
    return [source.relative_to(found.root).as_posix() for source in found.sources]


def test_a_folder_gives_its_sources_and_includes_but_no_tests(tmp_path):
    skipped = [
        "test/main.cc",
        "src/a_test.cc",
        "src/test_a.cc",
        "build/x.cc",
        ".git/y.cc",
        "env/z.cc",
        "env/pyvenv.cfg",
    ]
    kept = ["src/a.cc", "src/b.cu.cc", "src/contest.CPP", "src/latest.cc"]
    found = project.read(
        [write(tmp_path / "my ops", dict.fromkeys([*skipped, *kept, "cc/include/a.h"], ""))]
    )
    assert (found.name, names(found)) == ("my_ops", kept)
    assert found.includes == (found.root / "cc/include",)
    assert list(map(project.is_cuda, found.sources)) == [False, True, False, False]


def test_files_are_taken_once_with_headers_passed_over(tmp_path):
    write(tmp_path, {"zero.cu.cc": "", "zero.h": "", "a_test.cc": ""})
    found = project.read(
        [tmp_path / name for name in ("zero.cu.cc", "zero.h", "a_test.cc", "zero.cu.cc")]
    )
    assert (found.name, names(found)) == ("zero", ["zero.cu.cc", "a_test.cc"])


@pytest.mark.parametrize(
    ("header", "named", "folder"),
    [
        ("repo/ops/include/a.h", "a.h", "repo/ops/include"),
        ("repo/ops/src/a.h", "ops/src/a.h", "repo"),
    ],
)
def test_a_lone_file_finds_where_its_includes_start(tmp_path, header, named, folder):
    write(tmp_path, {header: "", "repo/ops/src/a.cc": f'#include "{named}"'})
    assert project.read([tmp_path / "repo/ops/src/a.cc"]).includes == (tmp_path / folder,)


@pytest.mark.parametrize(
    ("file", "table"), [("tfsmith.toml", "op"), ("pyproject.toml", "tool.tfsmith.op")]
)
def test_a_project_file_saved_on_windows_is_read(tmp_path, file, table):
    text = f"""\ufeff[{table}]
name = "fast"
sources = ["k/**/*.cc"]
exclude = ["k/old"]
includes = ["h"]
defines = ["A=1"]
libraries = ["m", "lib/libx.a"]
library-dirs = ["h"]
tf = ["2.22"]
"""
    root = tmp_path / "算子 [1]"
    write(
        root,
        {file: text.replace("\n", "\r\n"), "k/a.cc": "", "k/old/b.cc": "", "c.cc": "", "h/a.h": ""},
    )
    found = project.read([root])
    assert found == project.read([root / file])
    assert (found.name, names(found), found.defines, found.tf) == (
        "fast",
        ["k/a.cc"],
        ("A=1",),
        ("2.22",),
    )
    assert found.libraries == ("m", str(root / "lib/libx.a"))
    assert found.includes == found.library_dirs == (root / "h",)


def test_a_project_can_have_several_libraries_that_share_sources(tmp_path):
    text = """
[[tool.tfsmith.op]]
name = "b"
sources = ["b", "shared"]
defines = ["B"]
tf = ["2.14"]

[[tool.tfsmith.op]]
name = "a"
sources = ["a/*.cc", "shared"]
tf = ["2.22", "2.14"]
"""
    write(tmp_path, {"pyproject.toml": text, "a/a.cc": "", "b/b.cc": "", "shared/s.cc": ""})
    assert [
        (one.name, names(one), one.defines, one.tf) for one in project.read_all([tmp_path])
    ] == [
        ("b", ["b/b.cc", "shared/s.cc"], ("B",), ("2.14", "2.22")),
        ("a", ["a/a.cc", "shared/s.cc"], (), ("2.14", "2.22")),
    ]
    with pytest.raises(TfsmithError, match=r"several op libraries \(b, a\)"):
        project.read([tmp_path])


def test_an_op_that_two_libraries_register_is_refused():
    project.require_distinct_ops({"a": ["A"], "b": ["B"], "c": []})
    with pytest.raises(TfsmithError, match="a and c both register the op Shared"):
        project.require_distinct_ops({"a": ["A", "Shared"], "b": ["B"], "c": ["Shared"]})


TABLE = '[[op]]\nname = "a"\nsources = ["a.cc"]\n'


@pytest.mark.parametrize(
    ("files", "given", "expected"),
    [
        ({}, "a.cc", "op-source-missing"),
        ({}, "tfsmith.toml", "op-source-missing"),
        ({"a.py": ""}, "a.py", "not-an-op-source"),
        ({"tests/a.cc": ""}, ".", "no-op-sources"),
        ({"tfsmith.toml": '[op]\nsorces = ["a.cc"]'}, ".", "rename it to `sources`"),
        ({"tfsmith.toml": '[op]\nsources = ["*.cc"]'}, ".", "op-source-missing"),
        ({"tfsmith.toml": '[op]\nsources = "a.cc"'}, ".", "op.sources"),
        ({"tfsmith.toml": '[op]\nincludes = ["h"]', "a.cc": ""}, ".", "is not a folder"),
        ({"tfsmith.toml": '[op]\nname = "../x"', "a.cc": ""}, ".", "plain file name"),
        ({"tfsmith.toml": "op = []"}, ".", "has 0 `op` tables"),
        ({"tfsmith.toml": TABLE + '[[op]]\nname = "b"'}, ".", "table 2 needs `sources`"),
        ({"tfsmith.toml": TABLE + '[[op]]\nsources = ["b"]'}, ".", "table 2 needs a `name`"),
        ({"tfsmith.toml": TABLE + TABLE.replace('"a"', '"A"')}, ".", "have the name `A`"),
        ({"tfsmith.toml": TABLE + "[[op]]\nnmae = 1"}, ".", "rename it to `name`"),
    ],
)
def test_bad_input_is_named(tmp_path, files, given, expected):
    with pytest.raises(TfsmithError, match=expected) as caught:
        project.read([write(tmp_path, files) / given])
    assert caught.value.exit_code == 2


@pytest.mark.parametrize(
    ("code", "portable"),
    [
        ("\ufeff# include <tfsmith/op.h>\r\n", True),
        ('#include "mine.h"', True),
        ("// #include <tfsmith/op.h>\n/*\n#include <tfsmith/op.h> */", False),
        ('#include "mine.h"\n#include "tensorflow/core/framework/op.h"', False),
    ],
)
def test_an_op_is_portable_by_what_it_includes(tmp_path, code, portable):
    write(tmp_path, {"a.cc": code, "mine.h": '#include "mine.h"\n#include "tfsmith/op.h"'})
    assert project.read([tmp_path / "a.cc"]).portable == portable
