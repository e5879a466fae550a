"""The whole pipeline, with real Bazel and the real configure script, on a small checkout."""

import json
import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import pytest

import tfsmith
from tfsmith import cache, disk
from tfsmith.source import prepare
from tfsmith.source.request import BuildRequest
from tfsmith.source.running import actions, stages

ANSWER = "//tensorflow/demo:answer"
PROGRAM = "tfsmith-out/tensorflow/demo/answer"
MANIFEST = Path("tfsmith-out/tfsmith-manifest.json")
PATCH = """\
--- a/tensorflow/demo/answer.cc
+++ b/tensorflow/demo/answer.cc
@@ -3 +3 @@
-int main() { std::printf("%d\\n", 42); }
+int main() { std::printf("%d\\n", 43); }
"""


@pytest.fixture
def build(cli, small_checkout):
    def run(target, *arguments, **options):
        return cli(
            "build", small_checkout, "--from", "debian", "--target", target, *arguments, **options
        )

    return run


def changes(checkout):
    return subprocess.check_output(["git", "status", "--porcelain", "--ignored"], cwd=checkout)


def test_a_checkout_is_built_unchanged_and_an_edit_shows(build, small_checkout):
    result = build(ANSWER, "--json").json
    assert subprocess.check_output(result["files"]) == b"42\n"
    assert changes(small_checkout) == b""
    assert "Configure" not in build(ANSWER).stderr

    source = small_checkout / "tensorflow/demo/answer.cc"
    text = source.read_text()
    try:
        source.write_text(text.replace("42", "7"))
        build(ANSWER)
    finally:
        source.write_text(text)
    assert subprocess.check_output([PROGRAM]) == b"7\n"


def test_the_library_builds_in_silence_and_raises_the_cause(small_checkout, capfd):
    plan = tfsmith.plan_build(small_checkout, origin="debian", target=ANSWER)
    result = tfsmith.run_build(plan, "out")
    assert subprocess.check_output(result.files) == b"42\n"
    assert tfsmith.run_build(manifest="out", output="again").tools == result.tools
    with pytest.raises(tfsmith.TfsmithError) as raised:
        tfsmith.run_build(small_checkout, origin="debian", target="//tensorflow/demo:out_of_memory")
    assert raised.value.diagnoses[0].id == "out-of-memory"
    assert capfd.readouterr() == ("", "")


def test_a_file_of_the_users_is_not_replaced(build):
    Path(PROGRAM).parent.mkdir(parents=True)
    Path(PROGRAM).write_text("mine")
    assert build(ANSWER, "--json", status=2).ids == ["output-in-the-way"]
    assert Path(PROGRAM).read_text() == "mine"


def test_actions_get_the_chosen_python_and_old_outputs_go(build):
    build(ANSWER)
    build("//tensorflow/demo:python_prefix")
    prefix = Path("tfsmith-out/tensorflow/demo/python_prefix.txt").read_text().strip()
    assert Path(prefix).parent == cache.root() / "venv"
    assert not Path(PROGRAM).exists()


def test_a_failure_is_explained_and_its_log_kept(build):
    ran = build("//tensorflow/demo:out_of_memory", "--json", status=1)
    assert ran.ids == ["out-of-memory", "command-failed"]
    assert "cc1plus" in Path(ran.json["diagnoses"][1]["fix"].split(": ")[1]).read_text()


def test_debug_gives_symbols_to_the_chosen_folder_only(build):
    for folder, expected in (("tensorflow/demo", True), ("tensorflow/dem", False)):
        build(ANSWER, "--debug-in", folder)
        assert (b".debug_info" in Path(PROGRAM).read_bytes()) == expected


@pytest.mark.parametrize(
    ("compiler", "program"),
    [(None, "local_config_cc/clang"), ("gcc=12", "conda-linux-gnu-gcc"), ("/usr/bin/gcc", "gcc")],
)
def test_nothing_of_the_users_enters_a_compiles_key(build, small_checkout, compiler, program):
    build(ANSWER, *(["--compiler", compiler] if compiler else []))
    assert subprocess.check_output([PROGRAM]) == b"42\n"
    plan = prepare.plan_from_tree(
        BuildRequest(str(small_checkout), ANSWER, "debian", compiler=compiler)
    )
    query = stages.resolve_placeholders(
        plan.bazel.command("aquery", f"mnemonic('Cpp(Compile|Link)', {ANSWER})")
    )
    output = actions.run(query, Path("log")).check("aquery")
    action = output[output.index("action '") :]
    assert "answer.cc" in action
    assert program in action
    for private in (cache.root(), small_checkout.parent, Path(sys.executable).parent, Path.home()):
        assert f"{private}/" not in action


@contextmanager
def stopped_and_resumed(checkout, mark):
    """Yields a build that is in its second action, and Bazel's processes. Then runs it again."""
    argv = [sys.executable, "-m", "tfsmith", "build", checkout, "--from", "debian"]
    argv += ["--target", "//tensorflow/demo:slow", "--", f"--define=MARK={mark}"]
    with subprocess.Popen(argv) as ours:
        while not (mark.exists() and mark.read_text()):
            assert ours.poll() is None
            time.sleep(0.1)
        action = psutil.Process(int(mark.read_text()))
        server = next(each for each in action.parents() if each.name() == "java")
        yield ours, [server, *server.children(True), *psutil.Process(ours.pid).children(True)]
    subprocess.run(argv, check=True)
    assert Path("tfsmith-out/tensorflow/demo/slow.txt").read_text() == "done\n"
    assert Path(f"{mark}.runs").read_text() == "ran\n"


def test_ctrl_c_leaves_no_process_and_the_same_command_resumes(small_checkout, tmp_path):
    with stopped_and_resumed(small_checkout, tmp_path / "started") as (ours, family):
        ours.send_signal(signal.SIGINT)
        assert ours.wait(60) == 130
        assert not [each for each in family if each.is_running() and each.status() != "zombie"]


@pytest.mark.slow
def test_a_build_that_dies_with_its_bazel_loses_only_the_running_action(small_checkout, tmp_path):
    with stopped_and_resumed(small_checkout, tmp_path / "started") as (ours, family):
        for each in (ours, *family):
            with suppress(psutil.NoSuchProcess):
                each.kill()


def test_a_patch_goes_to_a_copy_and_the_manifest_repeats_the_build(cli, build, small_checkout):
    Path("补丁 1.diff").write_bytes(b"\xef\xbb\xbf" + PATCH.replace("\n", "\r\n").encode())
    build(ANSWER, "--patch", "补丁 1.diff", "--cpu", "native")
    assert subprocess.check_output([PROGRAM]) == b"43\n"
    assert changes(small_checkout) == b""
    manifest = json.loads(MANIFEST.read_text())
    assert manifest["outputs"] == {"tensorflow/demo/answer": disk.digest(Path(PROGRAM))}

    os.remove("补丁 1.diff")
    cli("build", "--manifest", MANIFEST, "-o", "again")
    assert json.loads(Path("again", MANIFEST.name).read_text()) == manifest
    assert cli("build", "--manifest", MANIFEST, "--cuda", "--json", status=2).ids == ["bad-usage"]


@pytest.mark.slow
def test_a_test_is_found_by_its_file_filtered_and_debugged(cli, small_checkout):
    test = ("test", small_checkout, "--from", "debian")
    file = small_checkout / "tensorflow/demo/inner/sum_test.cc"
    failed = cli(*test, file, "--json", status=1)
    (outcome,) = failed.json["tests"]
    assert (outcome["label"], outcome["cases"]) == ("//tensorflow/demo:inner_sum_test", 2)
    assert outcome["failures"] == ["Sum.Wrong"]
    assert "sum_test.cc:7: Failure" in "\n".join(failed.json["diagnoses"][0]["evidence"])

    assert "1 of 1 cases" in cli(*test, outcome["label"], "--filter", "Sum.Right").stdout
    assert cli(*test, file, "--filter", "No.Such", "--json", status=1).ids == ["no-test-ran"]
    assert "tensorflow/demo/inner/sum_test.cc" in cli(*test, "sum_test.cc", status=2).stderr

    session = cli(*test, file, "--filter", "Sum.Right", "--gdb", input="break Sum\nrun\n")
    assert "Sum (left=10, right=32)" in session.stdout
    assert "return left + right" in session.stdout
