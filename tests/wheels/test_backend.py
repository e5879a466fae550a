"""The backend, driven by the real pip, uv and build, each with build isolation."""

import os
import sys
import tarfile
import zipfile

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="this system is not Linux")

UV = (sys.executable, "-m", "uv")
CALL = ("-c", "import keep_one; print(keep_one.keep_one([4, 5]).numpy())")


@pytest.fixture
def project(cli, tmp_path):
    cli("op", "new", tmp_path / "keep_one")
    return tmp_path / "keep_one"


def pip(python):
    return (python, "-m", "pip", "install")


def test_pip_installs_a_portable_project(project, environment, run):
    python = environment("2.14.1", "pip")
    run(*pip(python), ".", cwd=project)
    assert run(python, *CALL).endswith("[4 0]\n")
    run(python, "-c", "import tfsmith", status=1)


@pytest.mark.slow
@pytest.mark.parametrize("tool", ["uv", "pip"])
def test_an_editable_install_follows_the_python_and_stays_out_of_archives(
    tool, cli, project, environment, run
):
    python = environment("2.14.1", "pip")
    install = pip(python) if tool == "pip" else (*UV, "pip", "install", "--python", python)
    run(*install, "-e", ".", cwd=project)
    with (project / "src/keep_one/__init__.py").open("a") as code:
        code.write("print('edited')\n")
    assert run(python, *CALL).endswith("edited\n[4 0]\n")

    (project / ".gitignore").unlink()
    (project / "src/keep_one/_ops/stale.so").touch()
    wheel = cli("op", "wheel", project, "--json").json["wheel"]
    assert not [name for name in zipfile.ZipFile(wheel).namelist() if "stale" in name]


@pytest.mark.toolchain
@pytest.mark.parametrize("tool", ["uv", pytest.param("build", marks=pytest.mark.slow)])
def test_the_sdist_builds_the_same_wheel_as_op_wheel(tool, cli, project, run, tmp_path):
    run(sys.executable, "-m", tool, *["build"] * (tool == "uv"), cwd=project)
    (sdist,), (wheel,) = project.glob("dist/*.tar.gz"), project.glob("dist/*.whl")
    with tarfile.open(sdist) as archive:
        assert "keep_one-0.1.0/kernels/keep_one.cc" in archive.getnames()
    cli("op", "wheel", project, "-o", tmp_path / "direct")
    assert (tmp_path / "direct" / wheel.name).read_bytes() == wheel.read_bytes()


def test_an_sdist_is_the_same_each_time(project, run, tmp_path):
    code = "import sys, tfsmith.wheels.backend as backend; backend.build_sdist(sys.argv[1])"
    run(sys.executable, "-c", code, tmp_path / "a", cwd=project)
    os.utime(project / "README.md", (0, 0))
    run(sys.executable, "-c", code, tmp_path / "b", cwd=project)
    first, second = (next((tmp_path / at).iterdir()).read_bytes() for at in "ab")
    assert first == second


@pytest.mark.parametrize("tool", ["uv", pytest.param("pip", marks=pytest.mark.slow)])
def test_under_isolation_a_classic_project_asks_for_releases(tool, cli, environment, run, tmp_path):
    cli("op", "new", tmp_path / "keep_one", "--kind", "basic")
    python = environment("2.14.1", "pip")
    install = pip(python) if tool == "pip" else (*UV, "pip", "install", "--python", python)
    said = run(*install, tmp_path / "keep_one", status=1)
    assert "error[wheel-needs-releases]" in said and "Traceback" not in said


@pytest.mark.slow
@pytest.mark.parametrize("setting", ["tf=2.14.1", "python={python}"])
def test_a_setting_names_the_release(setting, cli, environment, run, tmp_path):
    cli("op", "new", tmp_path / "keep_one", "--kind", "basic")
    python = environment("2.14.1", "pip")
    run(*pip(python), tmp_path / "keep_one", "-C", setting.format(python=python))
    assert run(python, *CALL).endswith("[4 0]\n")
