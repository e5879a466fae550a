"""Windows SDKs, made here and linked with mingw-w64."""

import shutil
import subprocess
import zipfile

import pytest
import windows_dlls
from windows_dlls import GCC

from tfsmith import installs
from tfsmith.binaries import pe
from tfsmith.sdk import import_library
from tfsmith.toolchain import pythons

pytestmark = [pytest.mark.toolchain, windows_dlls.needs_mingw]
CROSS = ("-DCMAKE_SYSTEM_NAME=Windows", f"-DCMAKE_C_COMPILER={GCC}")


@pytest.fixture
def dll(tmp_path):
    source = windows_dlls.tensorflow_source("2.14.1")
    return windows_dlls.compile(tmp_path / "given/lib/tensorflow.dll", source)


@pytest.mark.parametrize("through", ["cmake", "pkg-config"])
def test_a_bare_dll_gets_the_headers_of_the_release_it_states(through, dll, cli, link, tmp_path):
    written = cli("sdk", "--from-dll", dll, "-o", tmp_path / "sdk", "--json").json
    assert (written["release"], written["system"], written["warnings"]) == ("2.14.1", "windows", [])
    program = link(tmp_path / "sdk", "c", through, GCC, *CROSS)
    assert {"TF_SessionRun", "TF_Version"} <= windows_dlls.imports(program)["tensorflow.dll"]
    assert b"inflate" not in (tmp_path / "sdk/lib/tensorflow.lib").read_bytes()


def test_headers_beside_a_dll_win_and_wrong_ones_are_refused(dll, cli, tmp_path):
    ran = cli(
        "sdk", "--from-dll", dll, "--tf", "2.22.0", "-o", tmp_path / "sdk", "--json", status=2
    )
    assert ran.ids == ["sdk-headers-mismatch"]
    (tmp_path / "given/include/tensorflow/c").mkdir(parents=True)
    (tmp_path / "given/include/tensorflow/c/c_api.h").write_text("/* own */")
    cli("sdk", "--from-dll", dll, "-o", tmp_path / "sdk")
    assert (tmp_path / "sdk/include/tensorflow/c/c_api.h").read_text() == "/* own */"


def test_a_wheels_dll_is_chosen_by_its_exports(cli, link, tensorflow, tmp_path, monkeypatch):
    package = tmp_path / "wheel/tensorflow"
    python = windows_dlls.compile(tmp_path / "python311.dll", "void Py_Initialize(void) {}")
    helper = windows_dlls.compile(package / "python/libiomp5md.dll", "void omp(void) {}")
    windows_dlls.compile(package / "tensorflow_cc.2.dll", "void nothing(void) {}")
    calls = "void Py_Initialize(void), omp(void); void use(void) { Py_Initialize(); omp(); }"
    source = windows_dlls.tensorflow_source("2.14.1") + calls
    windows_dlls.compile(package / "python/_pywrap_tensorflow_internal.pyd", source, python, helper)
    include = installs.find(tensorflow("2.14.1")).includes[0]
    with zipfile.ZipFile(tmp_path / "tensorflow.whl", "w") as wheel:
        wheel.writestr("tensorflow-2.14.1.dist-info/METADATA", "")
        for file in package.rglob("*.*"):
            wheel.write(file, file.relative_to(package.parent))
        for pattern in ("c/*.h", "tsl/c/*.h", "*/platform/ctstring*.h"):
            for file in include.glob(f"tensorflow/{pattern}"):
                wheel.write(file, file.relative_to(include.parent.parent))
    monkeypatch.setenv("TFSMITH_CACHE", str(tmp_path / "cache"))
    ran = cli("sdk", "--from-wheel", tmp_path / "tensorflow.whl", "-o", tmp_path / "sdk", "--json")
    (warning,) = ran.json["warnings"]
    assert "python311.dll" in warning["summary"]
    assert warning["fix"].startswith("tfsmith build 2.14.1 --target clib")
    placed = {file.name for file in (tmp_path / "sdk/lib").glob("*.*")}
    assert placed == {"_pywrap_tensorflow_internal.pyd", "libiomp5md.dll", "tensorflow.lib"}
    program = link(tmp_path / "sdk", "c", "pkg-config", GCC)
    assert "TF_SessionRun" in windows_dlls.imports(program)["_pywrap_tensorflow_internal.pyd"]


@pytest.mark.parametrize("linker", ["ld", "lld-link"])
def test_an_import_library_gives_code_and_data_to_each_linker(linker, tmp_path):
    if not shutil.which(linker):
        pytest.skip("needs lld")
    dll = pe.read(windows_dlls.compile(tmp_path / "a long 名.dll", "int count; void f(void) {}"))
    archive = import_library.build(dll.path.name, dll.machine_code, dll.exports())
    (tmp_path / "a.lib").write_bytes(archive)
    source = "__declspec(dllimport) int count; void f(void); int start(void) { f(); return count; }"
    (tmp_path / "a.c").write_text(source)
    subprocess.run([GCC, "-c", "a.c"], cwd=tmp_path, check=True)
    argv = [GCC, "-nostdlib", "-e", "start", "-o", "a.exe"]
    if linker == "lld-link":
        argv = [linker, "/entry:start", "/subsystem:console", "/out:a.exe"]
    subprocess.run([*argv, "a.o", "a.lib"], cwd=tmp_path, check=True)
    assert windows_dlls.imports(tmp_path / "a.exe") == {"a long 名.dll": {"count", "f"}}


@pytest.mark.slow
def test_the_real_windows_wheel_links(cli, link, tmp_path, monkeypatch):
    monkeypatch.setenv("UV_COMPILE_BYTECODE", "0")

    options = ["--no-deps", "--python-platform", "windows", "--python-version", "3.11"]
    options += ["--target", str(tmp_path / "wheel")]
    pythons.install(pythons.resolve(None), ["tensorflow==2.22.0"], *options)
    ran = cli("sdk", "--from-wheel", tmp_path / "wheel", "-o", tmp_path / "sdk", "--json")
    assert [warning["id"] for warning in ran.json["warnings"]] == ["sdk-needs-python"]
    for through in ("cmake", "pkg-config"):
        program = link(tmp_path / "sdk", "c", through, GCC, *CROSS)
        assert "TF_SessionRun" in windows_dlls.imports(program)["_pywrap_tensorflow_common.dll"]
