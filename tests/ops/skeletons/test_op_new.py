"""`op new`. The wheel tests also run the portable and the basic kind."""

import json
import subprocess
import sys
import zipfile
from importlib.metadata import PathDistribution

import pytest
from hypothesis import given
from hypothesis import strategies as st
from packaging.requirements import Requirement

from tfsmith.ops import package, project, skeletons
from tfsmith.ops.skeletons import origin
from tfsmith.problems import TfsmithError

slow = pytest.mark.slow


@pytest.mark.toolchain
@pytest.mark.parametrize(
    ("kind", "release"),
    [
        ("portable", "2.22.0"),
        pytest.param("dataset", "2.22.0", marks=slow),
        *(pytest.param("portable", release, marks=slow) for release in ("2.5.3", "2.14.1")),
        *(
            pytest.param("basic", one, marks=slow)
            for one in ("1.15.5", "2.5.3", "2.14.1", "2.22.0")
        ),
        *(pytest.param("dataset", release, marks=slow) for release in ("2.5.3", "2.14.1")),
        *(pytest.param("cuda", release, marks=slow) for release in ("2.14.1", "2.22.0")),
    ],
)
def test_a_new_project_passes_its_tests(cli, tmp_path, kind, release):
    cli("op", "new", "keep_one", "--kind", kind, cwd=tmp_path)
    (run,) = cli("op", "test", "--tf", release, "--json", cwd=tmp_path / "keep_one").json["runs"]
    assert sum(one["outcome"] == "passed" for one in run["tests"]) >= 6


@pytest.mark.parametrize("kind", skeletons.KINDS)
def test_every_kind_is_a_project_with_a_package(tmp_path, kind):
    written = skeletons.write(tmp_path / "keep_one", kind)
    assert project.read([written.folder]).portable == (kind == "portable")
    assert package.find(written.folder) == written.folder / "src/keep_one"
    for file in written.folder.rglob("*.py"):
        compile(file.read_text(), file, "exec")


@pytest.mark.parametrize(
    ("given", "name", "op"),
    [
        ("zero_out", "zero_out", "ZeroOut"),
        ("ZeroOut", "zero_out", "ZeroOut"),
        ("Zero-Out", "zero_out", "ZeroOut"),
        ("zero out", "zero_out", "ZeroOut"),
        ("blur_2d", "blur_2d", "Blur2d"),
    ],
)
def test_names_are_taken_as_people_write_them(cli, tmp_path, given, name, op):
    made = cli("op", "new", tmp_path / given, "--json").json
    assert (made["package"], made["op"]) == (name, op)
    assert all((tmp_path / given / file).is_file() for file in made["files"])


@pytest.mark.parametrize("name", ["3d", "op$", "你好", "lambda", "json", "numpy", "x" * 65, "___"])
def test_a_name_that_cannot_work_is_refused(cli, tmp_path, name):
    assert cli("op", "new", tmp_path / name, "--json", status=2).ids == ["bad-op-name"]
    assert not list(tmp_path.iterdir())


@given(st.text("aB1_- .é\"'{", min_size=1, max_size=8))
def test_an_accepted_name_makes_identifiers(given):
    try:
        name = skeletons._package_name(given)
    except TfsmithError:
        return
    assert name.isidentifier() and name.isascii() and "__" not in name


def test_an_op_that_tensorflow_has_is_refused(cli, tmp_path, tensorflow):
    env = {"TFSMITH_PYTHON": tensorflow("2.22.0")}
    ran = cli("op", "new", tmp_path / "mat_mul", "--json", env=env, status=2)
    assert "already has an op called MatMul" in ran.json["diagnoses"][0]["summary"]


def test_only_an_empty_folder_is_filled(cli, tmp_path):
    (folder := tmp_path / "keep_one").mkdir()
    cli("op", "new", ".", cwd=folder)
    (kernel := folder / "kernels/keep_one.cc").write_text("mine")
    assert cli("op", "new", folder, "--json", status=2).ids == ["project-exists"]
    assert kernel.read_text() == "mine"


@pytest.fixture
def installed(tmp_path, monkeypatch, empty_cache):
    """Makes `origin` see a small installation of tfsmith, and gives its dist-info folder."""
    info = tmp_path / "site/tfsmith-9.dist-info"
    files = {
        "tfsmith/__init__.py": "here = True\n",
        f"{info.name}/METADATA": "Metadata-Version: 2.1\nName: tfsmith\nVersion: 9\n",
        f"{info.name}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        f"{info.name}/INSTALLER": "pip\n",
    }
    for name, text in files.items():
        (info.parent / name).parent.mkdir(parents=True, exist_ok=True)
        (info.parent / name).write_text(text)
    (info / "RECORD").write_text("".join(f"{name},,\n" for name in files))
    monkeypatch.setattr(origin, "distribution", lambda _: PathDistribution(info))
    return info


def test_the_requirement_is_always_an_address():
    assert Requirement(origin.requirement()).url


def test_an_install_from_git_is_pinned_to_its_commit(installed):
    record = {"url": "https://example.org/t.git", "vcs_info": {"vcs": "git", "commit_id": "abc1"}}
    (installed / "direct_url.json").write_text(json.dumps(record))
    assert origin.requirement() == "tfsmith @ git+https://example.org/t.git@abc1"


@pytest.mark.parametrize("recorded", [None, '{"url": "file:///gone/tfsmith", "dir_info": {}}'])
def test_with_no_origin_the_installation_is_repacked(installed, tmp_path, recorded):
    if recorded:
        (installed / "direct_url.json").write_text(recorded)
    requirement = origin.requirement()
    (wheel,) = (tmp_path / "cache").rglob("*.whl")
    assert not any("INSTALLER" in name for name in zipfile.ZipFile(wheel).namelist())
    pip = [sys.executable, "-m", "uv", "pip", "install", "--no-index", "--python", sys.executable]
    subprocess.run([*pip, "--target", tmp_path / "again", requirement], check=True)
    assert (tmp_path / "again/tfsmith/__init__.py").read_text() == "here = True\n"
