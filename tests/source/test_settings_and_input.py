"""What a user types beside a settings file, and text of theirs that a plan must leave whole."""

import subprocess
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tfsmith.source.request import patches

PLAN = ("plan", "2.14", "--platform", "linux", "--json")
SETTINGS = """
[build]
mkl = true
debug = true
debug-in = ["tensorflow/c"]
with = ["monolithic"]
without = ["xla"]
compiler = "gcc=11"
patch = ["missing.diff"]
"""
WITH_A_URL = '--- a/a\n+++ b/a\n@@ -1 +1 @@\n-"https://me:old@host/x"\n+--remote_header=a=b"\n'


def choices(ran):
    return {choice["name"]: choice["value"] for choice in ran.json["choices"]}


@pytest.mark.parametrize("off", [("--no-mkl",), ("--without", "MKL")])
def test_a_flag_undoes_each_setting(cli, off):
    Path("tfsmith.toml").write_text(SETTINGS)
    before = choices(cli(*PLAN, "--patch", ""))
    assert (before["features"], before["debug"]) == (
        "gcp, mkl, monolithic, nccl, xnnpack",
        "tensorflow/c",
    )
    words = (*off, "--no-debug", "--with", "xla", "--compiler", "", "--patch=")
    after = choices(cli(*PLAN, *words))
    assert (after["features"], after["compiler"][:5]) == ("gcp, xla, nccl, xnnpack", "gcc 1")
    assert "gcc 11" not in after["compiler"]
    assert "debug" not in after


@pytest.mark.parametrize(
    ("words", "id"),
    [
        (("--target", ""), "bad-usage"),
        (("--from", "debian", "--target", "lite", "--sha256", "0" * 64), "checksum-mismatch"),
    ],
)
def test_an_option_that_cannot_hold_is_refused(cli, words, id):
    assert cli("plan", "2.14.1", *words, "--json", status=None).ids == [id]


@pytest.mark.parametrize(
    ("cpu", "platform", "flags"),
    [
        ("goldmont-plus", "linux", "goldmont-plus (-march=goldmont-plus)"),
        ("znver3", "linux", "znver3 (-march=znver3)"),
        ("noavx", "linux", "noavx (x86_64)"),
        ("No AVX", "linux", "no avx (x86_64)"),
        ("apple-m1", "macos/arm64", "apple-m1 (-mcpu=apple-m1)"),
    ],
)
def test_cpu_takes_the_compilers_names(cli, cpu, platform, flags):
    assert (
        choices(cli("plan", "2.14", "--platform", platform, "--cpu", cpu, "--json"))["cpu"] == flags
    )


def test_a_patch_that_looks_like_a_credential_reaches_a_script_whole(cli):
    Path("a.diff").write_text(WITH_A_URL)
    result = cli(*PLAN, "--patch", "a.diff", "--script", "sh").json
    assert WITH_A_URL in [step.get("text") for step in result["steps"]]
    assert WITH_A_URL in result["script"]


def test_a_token_in_a_query_is_sent_and_not_shown(cli, file_server, empty_cache):
    url = f"{file_server.url}/absent.tar.gz?v=1&token=SECRET"
    ran = cli("plan", url, "--json", status=None)
    assert ran.ids == ["download-missing"]
    assert "SECRET" not in ran.stdout + ran.stderr
    assert "token=SECRET" in str(file_server.requests)


def test_a_patch_with_mixed_line_endings_is_fitted_too():
    Path("file").write_text("a\n")
    Path("mixed.diff").write_bytes(b"--- a/file\r\n+++ b/file\r\n@@ -1 +1 @@\n-a\r\n+b\n")
    fitted = patches.fitted(patches.read(Path("mixed.diff")), Path())
    assert fitted.text == "--- a/file\n+++ b/file\n@@ -1 +1 @@\n-a\n+b\n"


ENDINGS = st.sampled_from(["\n", "\r\n"])
LINES = st.lists(st.sampled_from(["a", "", "-- a/x", "@@ -1 +1 @@", "b c"]), min_size=1, max_size=6)


@given(LINES, LINES, ENDINGS, ENDINGS, ENDINGS)
@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=60)
def test_a_patch_applies_whatever_its_and_the_trees_line_endings(old, new, made, saved, tree):
    def write(name, lines, ending):
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_bytes("".join(line + ending for line in lines).encode())

    write("a/file", old, made)
    write("b/file", [*new, "more"], made)
    diff = subprocess.run(["diff", "-u", "a/file", "b/file"], capture_output=True).stdout
    Path("saved.diff").write_bytes(diff.replace(b"\n", saved.encode()))
    write("tree/file", old, tree)
    write("expected/file", [*new, "more"], tree)
    text = patches.fitted(patches.read(Path("saved.diff")), Path("tree")).text
    argv = ["patch", "-p1", "--batch", "--binary", "--quiet"]
    subprocess.run(argv, input=text.encode(), cwd="tree", check=True)
    assert Path("tree/file").read_bytes() == Path("expected/file").read_bytes()
