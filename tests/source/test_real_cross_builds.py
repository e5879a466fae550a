"""Real builds of 2.14.1 for Windows and Arm. From an empty cache they take an hour."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest
import runtime_models
import saved_models
import windows_dlls

from tfsmith.binaries import pe

pytestmark = pytest.mark.slow
needs_wine = pytest.mark.skipif(not shutil.which("wine"), reason="needs Wine")

DLL = Path("out/lib/tensorflow.dll")
WINDOWS = ("--platform", "windows", "--cpu", "avx2")
OF_WINDOWS = ("kernel32", "advapi32", "bcrypt", "dbghelp", "shlwapi", "ws2_32", "api-ms-win-")
FOR_MSVC = """
__declspec(dllimport) const char* TF_Version(void);
int start(void) { return *TF_Version(); }
"""


@pytest.fixture
def build(cli):
    def run(target, *names, options, **more):
        given = [f"--for={runtime_models.folder('small') / name}" for name in names]
        words = ("--from", "debian", "--target", target, *given, "-o", "out", "--json", *options)
        return cli("build", "2.14.1", *words, **more).json

    return run


def compared(result):
    runs = result["comparison"]["runs"]
    assert all(run["difference"] <= run["tolerance"] and not run["skipped"] for run in runs)
    return runs


@pytest.mark.parametrize(
    ("machine", "glibc", "kind"), [("aarch64", "2.17", "AArch64"), ("armv7", "2.29", "hard-float")]
)
def test_lite_for_arm_runs_under_qemu(build, machine, glibc, kind):
    options = ("--platform", f"linux/{machine}")
    result = build("lite", options=options)
    assert result["verified"].endswith("computed by the XNNPACK delegate")
    assert result["glibc"] == glibc
    said = subprocess.check_output(["readelf", "-hd", "out/lib/libtensorflowlite_c.so"], text=True)
    assert kind in said
    assert "libstdc++" not in said
    runs = compared(build("lite", "mixed.tflite", "mixed_int8.tflite", options=options))
    assert [run["delegated"] for run in runs] == [True, True]


@needs_wine
def test_lite_for_windows_has_xnnpack(build):
    options = ("--platform", "windows")
    runs = compared(build("lite", "mixed.tflite", "mixed_int8.tflite", options=options))
    assert [run["delegated"] for run in runs] == [True, True]
    needed = pe.read(Path("out/lib/tensorflowlite_c.dll")).needed
    assert all(name.lower().startswith(OF_WINDOWS) for name in needed), needed


def test_without_wine_a_dll_is_delivered_as_unverified(build, tmp_path):
    programs = tmp_path / "bin"
    programs.mkdir()
    for program in Path("/usr/bin").iterdir():
        if not program.name.startswith("wine"):
            (programs / program.name).symlink_to(program)
    options = ("--platform", "windows")
    result = build("lite", "mixed.tflite", options=options, env={"PATH": programs})
    assert not result["verified"]
    (warning,) = result["warnings"]
    assert warning["id"] == "wine-missing" and warning["fix"].endswith("wine")
    assert pe.read(Path("out/lib/tensorflowlite_c.dll")).exports("TfLite")


@needs_wine
def test_the_dll_runs_models_and_a_custom_op(build):
    with_op = saved_models.make("classic", "2.14.1").path
    options = (*WINDOWS, "--ops", saved_models.CLASSIC)
    assert len(compared(build("clib", "dense", "conv", with_op, options=options))) == 3
    assert json.loads(Path("out/tfsmith-manifest.json").read_text())["ops"] == ["TimesTwo"]


@needs_wine
def test_the_dll_needs_only_windows_and_links_as_googles_does(build):
    compared(build("clib", "dense", options=WINDOWS))
    dll = pe.read(DLL)
    assert all(name.lower().startswith(OF_WINDOWS) for name in dll.needed), dll.needed
    exported = {export.name for export in dll.exports("TF_")}
    assert {"TF_LoadSessionFromSavedModel", "TF_SessionRun", "TF_NewTensor"} <= exported

    Path("a.c").write_text(FOR_MSVC)
    subprocess.run([windows_dlls.GCC, "-c", "a.c"], check=True)
    link = ["lld-link", "/entry:start", "/subsystem:console", "/out:a.exe", "a.o"]
    subprocess.run([*link, DLL.with_suffix(".lib")], check=True)
    assert windows_dlls.imports(Path("a.exe")) == {"tensorflow.dll": {"TF_Version"}}

    cross = ("-DCMAKE_SYSTEM_NAME=Windows", f"-DCMAKE_C_COMPILER={windows_dlls.GCC}")
    subprocess.run(["cmake", "-S", "out/example", "-B", "made", *cross], check=True)
    subprocess.run(["cmake", "--build", "made"], check=True)
