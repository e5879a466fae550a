"""What `sdk` does to the folder or archive that it is given."""

import base64
import errno
import hashlib
import json
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from op_sources import write

from tfsmith import disk, sdk
from tfsmith.problems import TfsmithError

pytestmark = pytest.mark.toolchain

MAIN = '#include "tensorflow/c/c_api.h"\nint main(void) { return TF_SessionRun(); }\n'


@pytest.fixture
def kit(small_build):
    return sdk.from_build(small_build)


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def refusal(job, *arguments, **options):
    with pytest.raises(TfsmithError) as caught:
        job(*arguments, **options)
    assert caught.value.exit_code == 2
    return caught.value.diagnoses[0]


@pytest.mark.parametrize("suffix", [".tar.gz", ".TGZ", ".tar.xz", ".tar", ".zip"])
def test_an_archive_is_repeatable_and_stands_alone(suffix, kit, tmp_path):
    archive = tmp_path / f"tf{suffix}"
    sdk.write(kit, archive)
    first = archive.read_bytes()
    assert refusal(sdk.write, kit, archive).id == "sdk-output-exists"
    sdk.write(kit, archive, force=True)
    assert archive.read_bytes() == first
    unpack = ["unzip", "-q"] if suffix == ".zip" else ["tar", "xf"]
    subprocess.run([*unpack, archive], cwd=tmp_path, check=True)
    argv = [
        "cc",
        "-x",
        "c",
        "-",
        "-Itf/include",
        "-Ltf/lib",
        "-ltensorflow",
        "-Wl,-rpath,$ORIGIN/tf/lib",
    ]
    subprocess.run(argv, input=MAIN, text=True, cwd=tmp_path, check=True)
    assert subprocess.run([tmp_path / "a.out"]).returncode == 42


def test_an_earlier_sdk_is_replaced_without_force(kit, tmp_path):
    for copy in (False, True, True, False):
        sdk.write(kit, tmp_path, copy=copy)
        assert (tmp_path / "include/tensorflow").is_symlink() != copy
    assert (kit.home / "include/tensorflow/c/c_api.h").is_file()


@pytest.mark.parametrize(
    "name", ["notes.txt", "lib/libmine.so", "example/predict.c", "include/tensorflow/mine.h"]
)
def test_a_users_file_or_edit_is_never_overwritten(name, kit, tmp_path):
    sdk.write(kit, tmp_path, copy=True)
    (tmp_path / name).write_text("mine")
    before = contents(tmp_path)
    assert refusal(sdk.write, kit, tmp_path).id == "sdk-output-not-empty"
    assert contents(tmp_path) == before


@pytest.mark.parametrize("name", ["include/tensorflow/c/c_api.h", "lib/libtensorflow.so.2"])
def test_an_edit_that_keeps_the_size_and_the_date_is_named(name, small_build, tmp_path):
    built = shutil.copytree(small_build, tmp_path / "built")
    with (built / "lib/libtensorflow.so.2.14.1").open("ab") as library:
        library.write(bytes(2 << 20))
    kit, file = sdk.from_build(built), tmp_path / "sdk" / name
    sdk.write(kit, tmp_path / "sdk", copy=True)
    edited, status = file.read_bytes()[:-1] + b"!", file.stat()
    file.write_bytes(edited)
    os.utime(file, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert refusal(sdk.write, kit, tmp_path / "sdk", copy=True).evidence == (name,)
    assert file.read_bytes() == edited


def test_several_runs_at_once_all_succeed(small_build, tmp_path):
    argv = [sys.executable, "-m", "tfsmith", "sdk", "--from-build", small_build, "-o", "a/sdk"]
    runs = [subprocess.Popen(argv + ["--copy"] * (at % 2), cwd=tmp_path) for at in range(4)]
    assert [run.wait() for run in runs] == [0] * 4
    with ThreadPoolExecutor(8) as pool:
        kit = sdk.from_build(small_build)
        list(pool.map(lambda at: sdk.write(kit, tmp_path / "a/sdk", copy=at % 2), range(24)))
    assert (tmp_path / "a/sdk/lib/libtensorflow.so").read_bytes()[:4] == b"\x7fELF"
    assert not list(tmp_path.glob("a/sdk/.*"))


def test_a_second_run_touches_nothing_that_is_up_to_date(kit, tmp_path):
    sdk.write(kit, tmp_path, copy=True)
    files = [file for file in tmp_path.glob("*/**/*") if file.is_file()]
    assert tmp_path / "include/tensorflow/c/c_api.h" in files
    for file in files:
        os.utime(file, (0, 0))  # so that a rewrite shows, however coarse the clock is

    def state():
        return {file: (file.stat().st_mode, disk.stamp(file)) for file in files}

    before = state()
    sdk.write(kit, tmp_path, copy=True)
    assert state() == before


@pytest.mark.parametrize("copy", [False, True])
def test_a_run_that_was_killed_before_it_wrote_the_manifest_is_finished(copy, kit, tmp_path):
    sdk.write(kit, tmp_path, copy=copy)
    (tmp_path / "tfsmith-sdk.json").unlink()
    shutil.rmtree(tmp_path / "example")
    sdk.write(kit, tmp_path, copy=copy)
    assert (tmp_path / "example/predict.c").is_file()


@pytest.mark.parametrize("installer", ["pip", "conda"])
@pytest.mark.parametrize("damage", [lambda data: data[:-1], lambda data: data[:-1] + b"!"])
def test_a_damaged_library_in_the_cache_does_not_replace_a_good_one(
    installer, damage, small_build, empty_cache, tmp_path
):
    built = shutil.copytree(small_build, empty_cache / "venv/entry")
    name = "lib/libtensorflow.so.2.14.1"
    good = (built / name).read_bytes()
    digest = hashlib.sha256(good)
    if installer == "pip":
        encoded = base64.urlsafe_b64encode(digest.digest()).decode().rstrip("=")
        record = {"tensorflow-2.14.1.dist-info/RECORD": f"{name},sha256={encoded},{len(good)}\n"}
    else:
        paths = [{"_path": name, "sha256": digest.hexdigest(), "size_in_bytes": len(good)}]
        record = {"conda-meta/tf.json": json.dumps({"paths_data": {"paths": paths}})}
    write(built, record)
    sdk.write(sdk.from_build(built), tmp_path / "sdk", copy=True)
    (built / name).write_bytes(damage(good))
    with pytest.raises(TfsmithError, match=f"(?s)sdk-library-damaged.*delete {built},"):
        sdk.write(sdk.from_build(built), tmp_path / "sdk", copy=True)
    assert (tmp_path / "sdk/lib/libtensorflow.so.2").read_bytes() == good


def test_force_replaces_only_the_sdks_own_paths(kit, tmp_path):
    for name in ("lib/libmine.so", "lib/libtensorflow.so", "include/mine.h"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text("mine")
    sdk.write(kit, tmp_path, force=True)
    assert (tmp_path / "lib/libtensorflow.so").read_bytes()[:4] == b"\x7fELF"
    assert (tmp_path / "lib/libmine.so").read_text() == (tmp_path / "include/mine.h").read_text()


@pytest.mark.parametrize("inside", ["", "include/tensorflow/sdk"])
def test_even_force_spares_the_source(inside, kit):
    before = contents(kit.home)
    assert refusal(sdk.write, kit, kit.home / inside, force=True).id == "sdk-output-is-input"
    assert contents(kit.home) == before


def test_a_manifest_cannot_claim_a_file_outside(kit, tmp_path):
    sdk.write(kit, tmp_path / "sdk")
    shutil.copy(tmp_path / "sdk/licenses/LICENSE", tmp_path)
    manifest = json.loads((tmp_path / "sdk/tfsmith-sdk.json").read_text())
    for name in ("../LICENSE", str(tmp_path / "LICENSE")):
        manifest["paths"][name] = manifest["paths"]["licenses/LICENSE"]
    (tmp_path / "sdk/tfsmith-sdk.json").write_text(json.dumps(manifest))
    sdk.write(kit, tmp_path / "sdk")
    assert (tmp_path / "LICENSE").exists()


@pytest.mark.parametrize("earlier", [False, True])
def test_a_full_disk_leaves_all_as_it_was(earlier, kit, tmp_path, monkeypatch):
    if earlier:
        sdk.write(kit, tmp_path / "a/b")
    before = contents(tmp_path)

    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(shutil, "copyfile", full)
    with pytest.raises(OSError, match="No space"):
        sdk.write(kit, tmp_path / "a/b", copy=True)
    assert contents(tmp_path) == before


def test_the_draft_of_a_killed_run_is_cleared(kit, tmp_path):
    (tmp_path / ".tfsmith-draft-1").mkdir()
    (tmp_path / ".tfsmith-draft-1/half").touch()
    sdk.write(kit, tmp_path)
    assert not list(tmp_path.glob(".*"))


@pytest.mark.parametrize(
    ("request_", "found"),
    [
        ("TensorFlow 2.12 COMPONENTS c", True),
        ("tensorflow 2.14.1 EXACT", True),
        ("TensorFlow 1.15...<3", True),
        ("TensorFlow 2.15", False),
        ("TensorFlow 1.15", False),
        ("TensorFlow COMPONENTS cc", False),
    ],
)
def test_cmake_honours_versions_and_components(request_, found, kit, tmp_path):
    sdk.write(kit, tmp_path / "sdk")
    finding = f"find_package({request_} REQUIRED)\n" * 2
    project = f"cmake_minimum_required(VERSION 3.19)\nproject(a C)\n{finding}"
    (tmp_path / "CMakeLists.txt").write_text(project)
    argv = ["cmake", "-B", "build", f"-DCMAKE_PREFIX_PATH={tmp_path / 'sdk'}"]
    done = subprocess.run(argv, cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode == 0) == found, done.stderr
    assert found or "tensorflow-config.cmake" in done.stderr


@pytest.mark.parametrize(
    ("name", "content", "id"),
    [
        ("tfsmith-manifest.json", None, "not-a-library-build"),
        ("tfsmith-manifest.json", '{"version": 1', "not-a-library-build"),
        ("tfsmith-manifest.json", '{"version": 2}', "not-a-library-build"),
        ("include/tensorflow/c/c_api.h", None, "sdk-incomplete"),
        ("lib/libtensorflow.so.2.14.1", None, "sdk-incomplete"),
        ("lib/libtensorflow.so.2.14.1", "", "not-a-library"),
    ],
)
def test_a_broken_build_is_refused_by_name(name, content, id, small_build, tmp_path):
    built = shutil.copytree(small_build, tmp_path / "built")
    (built / name).unlink()
    if content is not None:
        (built / name).write_text(content)
    assert refusal(sdk.from_build, built).id == id


def test_protobufs_headers_are_found_where_upstreams_rule_leaves_them(small_build, tmp_path):
    built = shutil.copytree(small_build, tmp_path / "built")
    (built / "include/src/google/protobuf").mkdir(parents=True)
    (built / "include/src/google/protobuf/port.h").touch()
    sdk.write(sdk.from_build(built), tmp_path / "sdk")
    assert (tmp_path / "sdk/include/google/protobuf/port.h").exists()


def test_a_library_that_lacks_a_dependency_draws_a_warning(small_build, tmp_path):
    built = shutil.copytree(small_build, tmp_path / "built")
    (built / "lib/libprivate.so").unlink()
    assert [one.id for one in sdk.from_build(built).warnings] == ["shared-library-missing"]


def test_bad_usage_exits_2(cli, small_build, tmp_path):
    (tmp_path / "a.whl").write_text("not a zip")
    for arguments, id in [
        (["--from-build", small_build, "--tf", "2.14", "-o", tmp_path / "x"], "bad-usage"),
        (["--from-build", small_build, "-o", tmp_path], "sdk-output-not-empty"),
        (["--from-build", small_build, "-o", tmp_path / "a.whl", "--force"], "sdk-output-exists"),
        (["--from-wheel", tmp_path / "a.whl", "-o", tmp_path / "x"], "archive-damaged"),
        (["--from-dll", tmp_path / "a.whl", "-o", tmp_path / "x"], "not-a-dll"),
    ]:
        assert cli("sdk", *arguments, "--json", status=2).ids == [id]


@pytest.fixture
def version_1(tmp_path):
    folder = shutil.copytree(Path(__file__).with_name("formats") / "sdk-1", tmp_path / "sdk")
    for file in folder.rglob("*"):
        os.utime(file, (1e9, 1e9))
    return folder


def test_an_sdk_of_version_1_is_known_as_ours_and_replaced(kit, version_1):
    sdk.write(kit, version_1)
    assert not (version_1 / "example/old.c").exists() and not (version_1 / "include/old").exists()


def test_an_edit_of_the_same_size_is_noticed_in_an_sdk_of_version_1(kit, version_1):
    header = version_1 / "include/old/old.h"
    header.write_bytes(b"!" + header.read_bytes()[1:])
    assert refusal(sdk.write, kit, version_1).evidence == ("include/old/old.h",)


def test_an_sdk_of_version_2_is_replaced_unless_it_was_edited(kit, tmp_path):
    """The fixture keeps the manifest, and two of the pieces that were written with it."""
    stored = Path(__file__).with_name("formats") / "sdk-2"
    header = "include/tensorflow/c/c_api.h"
    folder = shutil.copytree(stored, tmp_path / "sdk")
    sdk.write(kit, folder)
    assert "old" not in (folder / header).read_text()

    edited = shutil.copytree(stored, tmp_path / "edited")
    (edited / header).write_text("mine")
    assert refusal(sdk.write, kit, edited).evidence == (header,)
    assert (edited / header).read_text() == "mine"


def test_a_wheel_with_a_local_version_gives_its_release_and_its_licence(small_build, tmp_path):
    site = write(
        tmp_path / "site",
        {"tensorflow-2.14.1+tfsmith.zen3.mkl.dist-info/LICENSE": "the wheel's licence"},
    )
    shutil.copytree(small_build / "include", site / "tensorflow/include")
    for name in ("libtensorflow_cc.so.2", "libtensorflow_framework.so.2"):
        shutil.copyfile(small_build / "lib/libtensorflow.so.2.14.1", site / "tensorflow" / name)
    written = sdk.write(sdk.from_wheel(site), tmp_path / "sdk")
    assert written.release == "2.14.1"
    assert written.origin == "tensorflow 2.14.1+tfsmith.zen3.mkl"
    assert (tmp_path / "sdk/licenses/LICENSE").read_text() == "the wheel's licence"
