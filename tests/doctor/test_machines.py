import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from tfsmith.doctor import Host, loading
from tfsmith.toolchain import bazel


@pytest.mark.toolchain
def test_a_release_is_checked_against_the_real_tools(doctor):
    path = f"{Path(bazel.from_conda('6.5.0')[0]).parent}{os.pathsep}{os.environ['PATH']}"
    ran = doctor("r1.12", "--python", sys.executable, env={"PATH": path}, status=1)
    assert ran.json["release"] == "1.12.3" and ran.json["host"]["bazels"][0]["version"] == "6.5.0"
    assert ran.ids.count("python-unsupported") == 1 and ran.states["build"] == "blocked"
    assert {"bazel-too-new", "compiler-too-new"} <= ran.found.keys()


def test_a_bare_machine_is_told_what_to_install_and_nothing_is_fetched(
    doctor, tmp_path, empty_cache
):
    ran = doctor("2.14", env={"PATH": tmp_path, "CC": "", "CXX": ""}, status=1)
    assert "git" in ran.found["system-package-missing"]["fix"]
    assert "++" in ran.found["compiler-missing"]["fix"]
    assert not empty_cache.exists()
    assert doctor(env={"PATH": tmp_path}).states["build"] == "unavailable"


def test_a_wrong_cxx_blocks_ops(doctor):
    ran = doctor(env={"CXX": "g+++"}, status=1)
    assert ran.ids == ["compiler-missing"] and ran.states["op"] == "blocked"


@pytest.mark.parametrize(("release", "faults"), [("1.5.1", 0), ("1.6.0", 1)])
def test_official_wheels_need_avx_from_1_6(release, faults):
    facts = {"machine": "x86_64", "cpu": "nehalem", "cpu_features": ("sse4_2",)}
    host = Host(**dict.fromkeys(Host.__struct_fields__) | facts)
    assert len(loading.official_wheel(release, host).faults) == faults


@pytest.mark.toolchain
def test_programs_that_hang_cost_only_their_own_answers(on_path, tmp_path):
    hang = f"echo $$ >> {tmp_path}/pids; exec sleep 600"
    *_, python = (on_path(name, hang) for name in ("nvidia-smi", "g++-99", "python3.99"))
    code = "import tfsmith.doctor.probes as p, tfsmith.cli.main as m; p.SECONDS = 7; m.main()"
    argv = [sys.executable, "-c", code, "doctor", "--json", "--python", python]
    done = subprocess.run(argv, capture_output=True, timeout=60)
    report = json.loads(done.stdout)
    assert done.returncode == 1 and report["diagnoses"][0]["id"] == "python-broken"
    assert report["host"]["compilers"] and report["host"]["pythons"] and report["host"]["memory"]
    assert any("the GPUs" in warning["summary"] for warning in report["warnings"])
    for pid in map(int, (tmp_path / "pids").read_text().split()):
        assert not psutil.pid_exists(pid) or psutil.Process(pid).status() == "zombie"


def test_json_holds_no_secret_home_or_host_name(doctor, tmp_path):
    home = tmp_path / "alice"
    env = {
        "HOME": home,
        "TFSMITH_CACHE": home / "cache",
        "MY_TOKEN": "tok-0123456789",
        "PIP_INDEX_URL": "https://alice:hunter2@index.invalid/",
        "CXX": "wrapper --remote=https://alice:hunter2@cache.invalid --key=tok-0123456789",
    }
    ran = doctor(env=env, status=1)
    assert ran.json["host"]["cache"] == "~/cache" and "cache.invalid" in ran.stdout
    for secret in ("alice", "hunter2", "tok-0123456789", f'"{socket.gethostname()}"'):
        assert secret not in ran.stdout


@pytest.mark.parametrize(
    ("arguments", "id"),
    [(["9.9"], "unknown-release"), (["--python", "/no/such"], "python-not-found")],
)
def test_bad_input_is_a_usage_error(cli, arguments, id):
    assert cli("doctor", *arguments, "--json", status=2).ids == [id]


@pytest.mark.parametrize("release", ["1.15.5", "2.22.0"])
def test_the_build_job_says_what_the_plan_does(doctor, cli, tmp_path, release):
    plan = cli("plan", release, "--json", cwd=tmp_path).json
    (job,) = [one for one in doctor(release, status=None).json["jobs"] if one["name"] == "build"]
    assert (job["state"] == "ready") == plan["ready"]
    assert any(note.startswith(f"bazel {plan['tools']['bazel']}") for note in job["notes"])
