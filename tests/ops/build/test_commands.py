"""The commands for macOS and Windows. No compiler of theirs runs here."""

from pathlib import Path

import pytest
from msgspec.structs import replace

from tfsmith.ops import support
from tfsmith.ops.build.commands import Commands
from tfsmith.ops.build.options import OpBuildRequest, Options
from tfsmith.ops.project import Project
from tfsmith.toolchain.cxx import Cxx

SOURCE = Path("/p/a.cc")
PROJECT = Project(name="a", root=Path("/p"), sources=(SOURCE,), libraries=("z",), defines=("A=1",))


def commands(installation, family, program, portable=False, project=PROJECT):
    compiler = Cxx((program,), family, "2022", Path(program))
    return Commands.of(
        OpBuildRequest(project, installation, Options(), portable), compiler, None, Path("/w")
    )


def windows(installation, folder, *files):
    for file in files:
        (folder / file).touch()
    return replace(installation, system="windows", link_flags=(), pywrap=folder / files[0])


def test_a_portable_op_takes_nothing_from_tensorflow(installed):
    made = commands(installed(), "gcc", "g++", portable=True)
    words = [*made.compile(SOURCE), *made.link()]
    assert {"-std=c++17", "-fvisibility=hidden", "-pthread", "-ldl"} <= set(words)
    assert not any("tensorflow" in word or "GLIBCXX" in word for word in words)


def test_macos_gets_no_flag_of_the_gnu_linker(installed):
    mac = replace(installed(), system="macos", link_flags=("-L/tf", "-ltensorflow_framework.2"))
    link = commands(mac, "xcode", "clang++").link()
    assert {"-shared", "-ltensorflow_framework.2", str(mac.cc), "-lz"} <= set(link)
    assert not any(word.startswith(("-Wl,--", "-l:", "-fuse-ld")) for word in link)


def test_windows_links_the_import_library_of_an_older_wheel(installed, tmp_path):
    old = windows(
        installed(), tmp_path, "_pywrap_tensorflow_internal.pyd", "_pywrap_tensorflow_internal.lib"
    )
    made = commands(old, "msvc", "cl")
    assert support.refusal(old, portable=False) is None
    assert {
        "/std:c++17",
        "/MD",
        "/EHsc",
        "/Zc:preprocessor",
        "-DNOMINMAX",
        "-DA=1",
        f"/Fo{made.object(SOURCE)}",
    } <= set(made.compile(SOURCE))
    assert {
        "/LD",
        "/Fe/w/a.dll",
        "z.lib",
        str(tmp_path / "_pywrap_tensorflow_internal.lib"),
    } <= set(made.link())


@pytest.mark.parametrize(("portable", "refused"), [(False, "classic-op-unsupported"), (True, None)])
def test_the_newest_windows_wheel_takes_only_portable_ops(installed, tmp_path, portable, refused):
    refusal = support.refusal(
        windows(installed(), tmp_path, "_pywrap_tensorflow_common.dll"), portable=portable
    )
    assert (refusal and refusal.id) == refused


def test_a_checkout_of_tensorflow_never_shadows_the_installed_headers(installed):
    checkout = installed("2.14.1").includes[0]
    made = commands(installed(), "gcc", "g++", project=replace(PROJECT, includes=(checkout,)))
    assert f"-idirafter{checkout}" in made.compile(SOURCE)
