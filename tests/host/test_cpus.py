import os
import platform
import subprocess

import pytest
from archspec.cpu import TARGETS

from tfsmith.host import compilers, cpus
from tfsmith.problems import TfsmithError

on_x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="needs an x86-64 compiler")


def macros(*flags):
    argv = ["g++", *flags, "-dM", "-E", "-x", "c++", os.devnull]
    return {line.split()[1] for line in subprocess.check_output(argv, text=True).splitlines()}


def flags(level):
    return cpus.compiler_flags(level, "gcc", compilers.describe("g++").version, platform.machine())


@pytest.mark.toolchain
@on_x86
@pytest.mark.parametrize(
    ("level", "has", "lacks"),
    [
        ("baseline", "__SSE2__", "__SSE4_2__"),
        ("sse4", "__SSE4_2__", "__AVX__"),
        ("AVX", "__AVX__", "__AVX2__"),
        ("avx2", "__FMA__", "__AVX512F__"),
        ("avx512", "__AVX512VL__", "__AVX512VNNI__"),
        ("x86-64-v2", "__POPCNT__", "__AVX__"),
        ("x86-64-v3", "__BMI2__", "__AVX512F__"),
        ("cascadelake", "__AVX512VNNI__", "__AMX_TILE__"),
    ],
)
def test_real_gcc_builds_for_the_level(level, has, lacks):
    defined = macros(*flags(level))
    assert has in defined and lacks not in defined


@pytest.mark.toolchain
@on_x86
def test_real_gcc_accepts_every_processor_that_archspec_names():
    for name, target in TARGETS.items():
        if target.family.name == "x86_64" and name != "mic_knl":  # gcc 15 dropped that one
            assert "__SSE2__" in macros(*flags(name)), name


@pytest.mark.toolchain
def test_native_is_spelt_out_and_within_this_processor():
    assert not any("native" in flag for flag in flags("native"))
    vectors = {"__AVX__", "__AVX2__", "__FMA__", "__AVX512F__", "__ARM_NEON"}
    assert macros(*flags("native")) & vectors <= macros("-march=native")
    assert cpus.features("native", platform.machine()) <= cpus.current().features


def test_an_old_compiler_gets_the_best_ancestor_that_it_knows():
    found = cpus.compiler_flags("zen3", "gcc", "4.8.5", "x86_64")
    assert "-mavx2" in found and not any("znver" in flag for flag in found)


@pytest.mark.parametrize(
    ("level", "family", "version", "expected"),
    [
        ("avx2", "gcc", "4.8.5", ("-mavx2", "-mfma")),
        ("avx2", "xcode", "", ("-mavx2", "-mfma")),
        ("avx2", "msvc", "2017", ("/arch:AVX2",)),
        ("sandybridge", "clang-cl", "17.0.6", ("/arch:AVX",)),
        ("icelake", "msvc", "2019", ("/arch:AVX512",)),
        ("icelake", "msvc", "2015", ("/arch:AVX2",)),
        ("sse4", "msvc", "2019", ()),
        ("x86-64-v3", "gcc", "11", ("-march=x86-64-v3", "-mtune=generic")),
    ],
)
def test_each_family_has_its_own_spelling(level, family, version, expected):
    assert cpus.compiler_flags(level, family, version, "x86_64") == expected


@pytest.mark.parametrize(
    ("level", "version", "machine", "id", "hint"),
    [
        ("avx3", "12", "x86_64", "cpu-level-unknown", "avx2"),
        ("avx2", "12", "aarch64", "cpu-level-foreign", "baseline"),
        ("neoverse_n1", "12", "x86_64", "cpu-level-foreign", "x86_64"),
        ("avx512", "4.8.5", "x86_64", "cpu-level-too-new", "later compiler"),
    ],
)
def test_a_level_that_cannot_work_is_a_usage_error(level, version, machine, id, hint):
    with pytest.raises(TfsmithError) as caught:
        cpus.compiler_flags(level, "gcc", version, machine)
    (found,) = caught.value.diagnoses
    assert (found.id, caught.value.exit_code) == (id, 2) and hint in found.fix
