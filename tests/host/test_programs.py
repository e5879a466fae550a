import io
import zipfile
from pathlib import Path

import pytest

from tfsmith.host import programs
from tfsmith.toolchain import bazel


@pytest.mark.toolchain
def test_real_bazel_is_found_behind_its_wrapper(monkeypatch):
    binary = Path(bazel.from_conda("6.5.0")[0])
    monkeypatch.setenv("PATH", str(binary.parent))
    assert programs.bazels()[0] == programs.Bazel("6.5.0", binary.resolve())


def test_bazelisk_is_never_run_but_what_it_fetched_counts(program, tmp_path, monkeypatch):
    program("bin/bazel", f"touch {tmp_path}/started")
    fetched = program("home/downloads/bazelbuild/bazel-0.4.5-linux-x86_64/bin/bazel")
    with zipfile.ZipFile(server := io.BytesIO(), "w") as jar:
        jar.writestr("build-data.properties", "build.time=now\nbuild.label=0.4.5\n")
    with zipfile.ZipFile(fetched, "a") as binary:
        binary.writestr("A-server.jar", server.getvalue())
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("BAZELISK_HOME", str(tmp_path / "home"))
    assert programs.bazels() == (programs.Bazel("0.4.5", fetched),)
    assert not (tmp_path / "started").exists()


@pytest.mark.parametrize(("version", "major"), [("1.8.0_392", 8), ("17.0.9", 17), (None, 8)])
def test_java_home_comes_first(version, major, program, tmp_path, monkeypatch):
    program("bin/javac", "echo javac 1.8.0_131 >&2")
    if version:
        (tmp_path / "release").write_text(f'IMPLEMENTOR="x"\nJAVA_VERSION="{version}"\n')
    monkeypatch.setenv("JAVA_HOME", str(tmp_path))
    assert programs.jdks()[0] == programs.Jdk(major, tmp_path)


def test_a_runtime_alone_is_no_jdk(program, tmp_path, monkeypatch):
    program("bin/java")
    (tmp_path / "release").write_text('JAVA_VERSION="17"\n')
    monkeypatch.setenv("JAVA_HOME", str(tmp_path))
    assert tmp_path not in [jdk.home for jdk in programs.jdks()]
