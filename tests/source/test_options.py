"""The command line and the settings file, through `plan`."""

from pathlib import Path

import pytest

from tfsmith.source import prepare
from tfsmith.source.results import manifest

PLAN = ("plan", "2.14", "--platform", "debian12", "--json")


def cpu(ran):
    return next(each["value"] for each in ran.json["choices"] if each["name"] == "cpu").split()[0]


def test_json_has_the_tools_and_steps_and_marks_inferred_facts(cli):
    plan = cli("plan", "v2.14.1", "--json").json
    assert plan["tools"]["bazel"].startswith("6.")
    assert {"download", "unpack", "write", "run"} <= {step["kind"] for step in plan["steps"]}
    assert {choice["inferred"] for choice in plan["choices"]} == {True, False}
    assert "[inferred: " in cli("plan", "r2.14", "--verbose").stdout


def test_flags_win_over_variables_which_win_over_the_file(cli):
    Path("tfsmith.toml").write_bytes(b'\xef\xbb\xbfversion = 1\r\n[build]\r\ncpu = "avx"\r\n')
    assert cpu(cli(*PLAN)) == "avx"
    assert cpu(cli(*PLAN, env={"TFSMITH_CPU": "avx2"})) == "avx2"
    assert cpu(cli(*PLAN, "--cpu", "AVX512", env={"TFSMITH_CPU": "avx2"})) == "avx512"


def test_settings_can_live_in_pyproject(cli):
    Path("pyproject.toml").write_text('[tool.tfsmith.build]\nwith = ["mkl"]\n')
    assert "--config=mkl" in cli(*PLAN).stdout


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ('[build]\ncpus = "avx"', "`cpu`"),
        ("[build]\ncuda = 3", "build.cuda"),
        ("version = 2", "upgrade"),
    ],
)
def test_a_wrong_setting_is_named(cli, text, said):
    Path("tfsmith.toml").write_text(text)
    ran = cli(*PLAN, status=2)
    assert ran.ids == ["bad-settings"]
    assert said in ran.stderr


def test_arguments_after_two_dashes_go_to_bazel(cli):
    steps = cli(*PLAN, "--", "--copt=-DA B", "--cpu=k8").json["steps"]
    (argv,) = [step["argv"] for step in steps if step["title"].startswith("Build ")]
    assert {"--copt=-DA B", "--cpu=k8"} <= set(argv)


@pytest.mark.parametrize(
    ("arguments", "id"),
    [
        (["plan", "."], "not-a-tensorflow-tree"),
        (["plan", "2.14", "--python", "./nowhere"], "python-not-found"),
        (["plan", "2.14", "--patch", "empty"], "patch-invalid"),
        (["plan", "2.14", "--sha256", "abc"], "bad-usage"),
        (["plan", "2.14", "--platform", "windows", "--script", "sh"], "script-unfit"),
        (["build", "empty"], "archive-damaged"),
        (["build", "--manifest", "empty"], "bad-manifest"),
        (["build"], "bad-usage"),
    ],
)
def test_bad_input_exits_2_with_its_cause(cli, empty_cache, arguments, id):
    Path("empty").touch()
    assert cli(*arguments, "--json", status=2).ids == [id]


def test_a_cache_that_bazel_cannot_use_stops_a_build_before_any_download(cli, tmp_path):
    env = {"TFSMITH_CACHE": tmp_path / "缓 存"}
    assert cli("build", "2.14", "--json", env=env, status=2).ids == ["cache-path-unfit"]
    assert not (tmp_path / "缓 存").exists()
    assert cli("plan", "2.14", "--json", env=env).json["ready"] is False


@pytest.mark.parametrize("form", [["--json"], ["--script", "sh"], ["--dockerfile"]])
def test_a_mirrors_password_is_never_printed(cli, form):
    shown = cli("plan", "2.14", "--mirror", "https://me:secret@mirror.invalid/m", *form).stdout
    assert "https://mirror.invalid/m/github.com/tensorflow" in shown
    assert "secret" not in shown


def test_a_manifest_of_version_1_opens_and_plans_the_same_build():
    earlier = manifest.read(Path(__file__).parent / "formats/manifest-1.json")
    plan = prepare.plan(earlier.request)
    assert plan.pinned == earlier.request
    assert {"--copt=-O3", "--define=tflite_with_xnnpack=false"} <= set(plan.bazel.building)


def test_a_mirrors_path_can_hold_a_space_or_an_at_sign(cli):
    shown = cli(*PLAN, "--mirror", "https://mirror.invalid/my feed@Release").stdout
    assert "https://mirror.invalid/my%20feed@Release/github.com/tensorflow" in shown
