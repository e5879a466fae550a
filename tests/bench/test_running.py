"""The whole command, on real TensorFlow. No test asserts a time."""

import os
import platform
import shutil
import signal
import statistics
import subprocess
import sys
import time

import psutil
import pytest

from tfsmith.host import cpus, gpus

V1 = "1.15.5"
SMALL = ("--size", 64, "--workload", "matmul", "--runs", 1)
SLOW = pytest.mark.slow
x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="PyPI's x86 wheels")


@pytest.fixture(scope="module")
def report(cli, tensorflow):
    builds = ("--tf", "2.22.0", "--python", tensorflow(V1))
    env = {"TF_ENABLE_ONEDNN_OPTS": 1, "TF_CPP_MIN_LOG_LEVEL": 3, "TF_NUM_INTRAOP_THREADS": 1}
    return cli("bench", *builds, "--size", 300, "--batch", 1, "--runs", 8, "--json", env=env).json


def test_each_workload_is_timed_in_each_build_with_the_first_named_as_baseline(report):
    matmul, conv = report["results"]
    assert [one["name"] for one in matmul["timings"]] == ["[1] 2.22.0", "[2] 1.15.5", "NumPy"]
    assert [one["name"] for one in conv["timings"]] == ["[1] 2.22.0", "[2] 1.15.5"]
    assert (matmul["flops"], conv["flops"]) == (2 * 300**3, 2 * 56 * 56 * 64 * 9 * 64)
    assert (report["threads"], report["diagnoses"]) == (1, [])
    for result in report["results"]:
        baseline, *others = result["timings"]
        assert baseline["verdict"] == "baseline"
        for one in others:
            assert len(one["seconds"]) == 8
            assert one["median"] == statistics.median(one["seconds"])
            assert one["gflops"] == pytest.approx(result["flops"] / one["median"] / 1e9)
            assert one["ratio"] == pytest.approx(baseline["median"] / one["median"])
            assert one["interval"][0] <= one["ratio"] <= one["interval"][1]
            assert 0 < one["error"] < 1e-5


@x86
def test_each_build_is_described_from_evidence(report):
    new, old = report["builds"]
    for build in (new, old):
        assert build["instructions"] == ["SSE4.1", "SSE4.2", "AVX"]
        assert ("AVX2" in build["unused_instructions"]) == ("avx2" in cpus.current().features)
    states = [[one["onednn"][key] for key in ("built_in", "on", "used")] for one in (new, old)]
    assert states == [[True, True, True], [False, False, True]]
    kernels = [[one["kernels"] for one in result["timings"][:2]] for result in report["results"]]
    assert kernels == [[["_MklMatMul"], ["MatMul"]], [["_MklNativeConv2D"], ["Conv2D"]]]
    assert report["numpy"]["blas"].startswith("OpenBLAS 0.")


@pytest.mark.parametrize(("locale", "bar"), [("C", "#"), pytest.param("C.UTF-8", "█", marks=SLOW)])
def test_the_chart_suits_the_locale(cli, tensorflow, locale, bar):
    env = {"LC_ALL": locale, "TFSMITH_PYTHON": tensorflow(V1)}
    shown = cli("bench", *SMALL, env=env).stdout
    assert bar * 12 in shown
    assert shown.isascii() == (locale == "C")
    assert "NumPy: telling it from noise takes 8 runs." in shown


@pytest.mark.parametrize("release", [V1, pytest.param("2.22.0", marks=SLOW)])
def test_a_product_that_grappler_folds_is_refused(cli, altered, release):
    constant = (
        "a = np.random.RandomState(2015).random_sample((64, 64)).astype('f')\n"
        "tf.matmul = lambda *_, **options: matmul(a, a, **options)"
    )
    ran = cli("bench", "--python", altered(constant, release), *SMALL, "--json", status=1)
    assert ran.ids == ["bench-work-skipped"]


def test_a_wrong_product_is_refused(cli, altered):
    python = altered("tf.matmul = lambda a, b, **_: matmul(a, b)")
    assert cli("bench", "--python", python, *SMALL, "--json", status=1).ids == [
        "bench-wrong-result"
    ]


@pytest.mark.slow
def test_a_result_that_goes_wrong_once_it_is_timed_is_refused(cli, altered):
    python = altered(
        "tf.Session.run = lambda self, what, *feeds, **traced: "
        "run(self, what, *feeds, **traced) if feeds or traced else [0, np.zeros(64)]"
    )
    assert cli("bench", "--python", python, *SMALL, "--json", status=1).ids == [
        "bench-wrong-result"
    ]


@pytest.mark.toolchain
@pytest.mark.skipif(bool(gpus.gpus()), reason="this machine has a GPU")
def test_an_absent_gpu_is_refused(cli):
    ran = cli("bench", "--tf", V1, "--device", "GPU", *SMALL, "--json", status=1)
    assert ran.ids == ["gpu-not-found", "gpu-not-visible"]


@pytest.mark.slow
def test_a_gpu_that_the_build_cannot_use_is_refused(cli, program, tmp_path):
    program("nvidia-smi", "echo 'Tesla T4, 15360, 535.104.05, 7.5'")
    env = {"PATH": f"{tmp_path}{os.pathsep}{os.environ['PATH']}"}
    ran = cli("bench", "--tf", V1, "--device", "gpu", *SMALL, "--json", status=1, env=env)
    assert ran.ids == ["tensorflow-without-cuda", "gpu-not-visible"]


def test_work_for_a_gpu_never_falls_back_to_the_cpu(cli, altered):
    python = altered(
        "from types import SimpleNamespace\n"
        "from tensorflow.python.client import device_lib\n"
        "gpu = SimpleNamespace(device_type='GPU', physical_device_desc='no', memory_limit=10**9)\n"
        "device_lib.list_local_devices = lambda _: [gpu]"
    )
    ran = cli("bench", "--python", python, "--device", "gpu", *SMALL, "--json", status=1)
    assert ran.ids == ["gpu-not-visible", "bench-failed"]


@pytest.mark.parametrize(
    ("ending", "ids", "summary"),
    [
        ("kill -ILL $$", ["cpu-lacks-instructions", "bench-failed"], "crashed with SIGILL"),
        ("kill -SEGV $$", ["bench-failed"], "crashed with SIGSEGV while starting"),
        ("kill -KILL $$", ["bench-killed"], "was killed while starting"),
        ("exit 0", ["bench-failed"], "ended with status 0"),
    ],
)
def test_a_build_that_dies_is_diagnosed(cli, tensorflow, program, ending, ids, summary):
    python = program("dying", f'[ "$3" = tensorflow ] && {ending}\nexec {tensorflow(V1)} "$@"')
    ran = cli("bench", "--python", python, *SMALL, "--json", status=1)
    assert ran.ids == ids
    assert summary in ran.stderr
    assert "Traceback" not in ran.stderr


@pytest.mark.slow
def test_a_crash_keeps_the_workloads_that_finished(cli, altered):
    python = altered("tf.nn.conv2d = lambda *_: os.abort()")
    ran = cli("bench", "--python", python, "--size", 64, "--runs", 1, "--json", status=1)
    assert [result["workload"] for result in ran.json["results"]] == ["matmul"]
    assert "SIGABRT while preparing conv" in ran.json["diagnoses"][-1]["summary"]


def until(condition):
    deadline = time.monotonic() + 120
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return found


def state(child):
    try:
        return child.status()
    except psutil.NoSuchProcess:
        return psutil.STATUS_ZOMBIE


@pytest.mark.skipif(sys.platform != "linux", reason="reads process states")
@pytest.mark.parametrize("ending", [signal.SIGINT, pytest.param(signal.SIGKILL, marks=SLOW)])
def test_idle_children_are_paused_and_none_outlives_the_command(tensorflow, tmp_path, ending):
    tensorflow(V1)
    argv = [sys.executable, "-m", "tfsmith", "bench", "--tf", V1, "--size", "64", "--runs", "200"]
    env = {**os.environ, "TMPDIR": str(tmp_path)}
    with subprocess.Popen(argv, stderr=subprocess.PIPE, text=True, env=env) as command:
        try:
            next(line for line in command.stderr if "warm up matmul" in line)
            children = psutil.Process(command.pid).children()
            assert len(children) == 2
            for idle, busy in (children, reversed(children)):
                until(lambda i=idle, b=busy: state(i) == psutil.STATUS_STOPPED != state(b))
        finally:
            command.send_signal(ending)
        assert "Traceback" not in command.stderr.read()
    until(lambda: all(state(child) == psutil.STATUS_ZOMBIE for child in children))
    if ending == signal.SIGINT:
        assert (command.returncode, list(tmp_path.iterdir())) == (130, [])


@pytest.mark.parametrize(
    ("arguments", "id"),
    [
        (["--size", "0"], "bad-usage"),
        (["--signature", "x"], "bad-usage"),
        (["--workload", "conv", "--size", "9"], "bad-usage"),
        (["--workload", "matmul", "--batch", "9"], "bad-usage"),
        (["--tf", "2.22", "--tf", "9.9"], "unknown-release"),
        (["--tf", "2.22", "--python", "no/such/python"], "python-not-found"),
        (["--tf", "2.22", "--model", "no/such/model"], "model-not-found"),
    ],
)
def test_bad_usage_is_refused_before_any_download(cli, empty_cache, arguments, id):
    assert cli("bench", *arguments, "--json", status=2).ids == [id]
    assert not (empty_cache / "venv").exists()


@pytest.mark.slow
@pytest.mark.parametrize("release", ["2.5.3", "2.14.1", "2.18.1"])
def test_other_releases(cli, release):
    env = {"TF_ENABLE_ONEDNN_OPTS": 0}
    found = cli("bench", "--tf", release, "--size", 200, "--runs", 1, "--json", env=env).json
    assert [one["timings"][0]["kernels"] for one in found["results"]] == [["MatMul"], ["Conv2D"]]
    assert "AVX" in found["builds"][0]["instructions"]
    assert [found["builds"][0]["onednn"][key] for key in ("built_in", "on")] == [True, False]


@x86
@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("qemu-x86_64"), reason="needs qemu-user")
def test_a_real_wheel_on_a_processor_without_avx(cli, tensorflow, program):
    python = program("old", f'exec qemu-x86_64 -cpu Nehalem {tensorflow(V1)} "$@"')
    ran = cli("bench", "--python", python, *SMALL, "--json", status=1)
    assert ran.ids == ["cpu-lacks-instructions", "bench-failed"]
