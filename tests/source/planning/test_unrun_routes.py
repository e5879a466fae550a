"""The plans of builds that cannot run here: their repairs, their CUDA, and what they promise."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from plans import answers, command, ids, of_kind, on, refusal

from tfsmith import TfsmithError
from tfsmith.host import speed
from tfsmith.host.compilers import Compiler
from tfsmith.host.gpus import Gpu, Toolkit
from tfsmith.host.windows import VisualStudio
from tfsmith.releases import repairs
from tfsmith.source import prepare, scripts, steps
from tfsmith.source.planning.builder import FILES
from tfsmith.source.request import BuildRequest, Patch
from tfsmith.source.running import actions

RTX_50 = (Gpu("RTX 5090", "12.0", 1, ""),)


def planned(version, platform="linux", **options):
    return prepare.plan(BuildRequest(version, platform=platform, **options))


def chosen(plan, name):
    return [choice.value for choice in plan.choices if choice.name == name]


def test_with_bazels_own_clang_configure_is_told_of_no_cuda():
    plan = planned("2.22", cuda=True, cuda_arch=("8.6",))
    assert answers(plan)["TF_NEED_CUDA"] == "0"
    wanted = ["--config=nvcc_clang", "--config=cuda_wheel"]
    wanted.append("--repo_env=HERMETIC_CUDA_COMPUTE_CAPABILITIES=8.6")
    assert [flag for flag in command(plan) if flag in wanted] == wanted


@pytest.mark.parametrize(
    ("version", "options", "cuda", "cudnn"),
    [
        ("2.19", {}, "12.5.1", "9.3.0"),
        ("2.22", {}, "12.5.1", "9.10.2"),
        ("2.22", {"cuda_version": "12.8"}, "12.8.1", "9.10.2"),
        ("2.22", {"cuda_version": "13.3"}, "13.3.0", "9.22.0"),
        ("2.22", {"cuda_arch": ("12.1",)}, "12.9.1", "9.10.2"),
        ("2.22", {"cuda_arch": ("11.0",)}, "13.0.2", "9.14.0"),
    ],
)
def test_the_cuda_and_cudnn_that_a_plan_names_are_pinned(version, options, cuda, cudnn):
    plan = planned(version, cuda=True, **options)
    assert chosen(plan, "cuda") == [f"{cuda}, cuDNN {cudnn}"]
    pins = {
        f"--repo_env=HERMETIC_CUDA_VERSION={cuda}",
        f"--repo_env=HERMETIC_CUDNN_VERSION={cudnn}",
    }
    assert pins <= set(command(plan))


@pytest.mark.parametrize("arch", ["10.3", "11.0", "11.5", "8.6a", "12.1"])
def test_a_gpu_that_the_toolkit_does_not_list_is_refused(arch):
    found = refusal("2.22", cuda=True, cuda_version="12.8", cuda_arch=(arch,))
    assert ids(found) == ["gpu-arch-unsupported"]


@pytest.mark.parametrize(("platform", "provisioned"), [("ubuntu24.04", False), ("debian13", True)])
def test_cuda_is_not_compiled_against_a_glibc_that_clashes_with_it(platform, provisioned):
    clang = Compiler("clang", "18.1.8", Path("/usr/bin/clang"), Path("/usr/bin/clang++"))
    plan = on(platform, BuildRequest("2.19", cuda=True), compilers=(clang,))
    assert ("conda-forge" in chosen(plan, "compiler")[0]) == provisioned


@pytest.mark.parametrize(
    ("studio", "clang"), [("17.9.6", "17"), ("17.13.1", "18"), ("17.14.9", "19")]
)
def test_clang_cl_is_new_enough_for_visual_studios_library(studio, clang):
    studios = (VisualStudio("2022", studio, Path("VC"), "14"),)
    assert dict(on("windows", BuildRequest("2.17"), studios=studios).tools)["clang-cl"] == clang
    assert dict(planned("2.17", "windows").tools)["clang-cl"] == "19"


def test_a_build_that_is_known_to_fail_is_stopped_unless_it_is_patched():
    assert ids(planned("2.18", "windows", target="cclib").blockers) == ["build-known-to-fail"]
    patch = Patch("mine", "--- a/x\n+++ b/x\n@@ -1 +1 @@\n-a\n+b\n")
    assert not planned("2.18", "windows", target="cclib", patches=(patch,)).blockers


@pytest.mark.parametrize(
    ("version", "options"),
    [
        ("2.22", {"cpu": "noavx"}),
        ("2.22", {"disable": ("xla",)}),
        ("1.15.5", {"platform": "windows"}),
        ("1.15.5", {"platform": "macos"}),
        ("2.14.1", {"origin": "debian", "disable": ("mkl",)}),
        ("2.14.1", {"origin": "debian", "target": "lite", "disable": ("xnnpack",)}),
    ],
)
def test_no_advice_contradicts_the_request_or_the_stock_binary(version, options):
    assert not planned(version, **options).slower


@pytest.mark.parametrize(
    ("version", "cpu", "needs"),
    [("2.22", "avx", ("numpy<2.6",)), ("2.22", "core2", ("numpy<2.4",)), ("2.19", "avx", ())],
)
def test_a_wheel_is_verified_with_a_numpy_that_works(version, cpu, needs):
    assert planned(version, cpu=cpu).wheel_needs == needs


def test_the_cuda_that_is_asked_for_is_pinned_even_if_it_is_the_wheels_own():
    plan = planned("2.22", cuda=True, cuda_version="12.5")
    assert "--repo_env=HERMETIC_CUDA_VERSION=12.5.1" in command(plan)


def test_cuda_with_clang_gets_lld():
    plan = planned("2.19", cuda=True)
    assert [step for step in of_kind(plan, steps.Write) if step.path.endswith("/bin/ld.lld")]


@pytest.mark.parametrize(("version", "cuda"), [("2.19", "12.8.0"), ("2.22", "12.8.1")])
def test_an_rtx_50_gets_a_cuda_that_knows_it(version, cuda):
    asked = planned(version, cuda=True, cuda_version="12.8", cuda_arch=("12.0",))
    found = on("debian12", BuildRequest(version, cuda=True), gpus=RTX_50)
    for plan in (asked, found):
        assert {f"--repo_env=HERMETIC_CUDA_VERSION={cuda}", "--config=nvcc_clang"} <= {
            *command(plan)
        }
        assert prepare.plan(plan.pinned).tools[1:2] == plan.tools[1:2]


@pytest.mark.parametrize(
    ("version", "options", "id", "fix"),
    [
        ("2.19", {"cuda_version": "13.0"}, "cuda-version-refused", "--cuda-version 12.8"),
        ("2.18", {"cuda_version": "11.8"}, "cuda-version-refused", "--cuda-version 12."),
        ("2.9", {"cuda_version": "12.2"}, "cuda-version-refused", "--cuda-version 11.2"),
        ("2.19", {"cuda_version": "twelve"}, "bad-usage", ""),
        ("2.19", {"cuda_version": "12.6", "cuda_arch": ("12.0",)}, "gpu-arch-unsupported", "12.8"),
        ("2.17", {"cuda_arch": ("12.0",)}, "gpu-arch-unsupported", "build 2.19"),
    ],
)
def test_a_cuda_that_cannot_work_is_refused_with_the_nearest(version, options, id, fix):
    (found,) = refusal(version, cuda=True, **options)
    assert (found.id, fix in found.fix) == (id, True)


@pytest.mark.parametrize(("version", "listed"), [("2.19", "sm_90a"), ("2.14", "9.0")])
def test_a_lettered_architecture_is_taken(version, listed):
    given = answers(planned(version, cuda=True, cuda_arch=("sm_90a",)))
    assert [given[name] for name in given if name.endswith("CAPABILITIES")] == [listed]


def test_cudnn_is_looked_for_beyond_the_toolkit():
    toolkits = (Toolkit("11.8", Path("/opt/cuda"), "8.7.0"),)
    given = answers(on("ubuntu22.04", BuildRequest("2.14", cuda=True), toolkits=toolkits))
    assert (given["TF_CUDA_PATHS"], "CUDNN_INSTALL_PATH" in given) == ("/opt/cuda,/usr", False)


def test_a_machine_with_no_cuda_gets_conda_forges_if_the_release_can_use_it():
    plan = on("ubuntu22.04", BuildRequest("2.16", cuda=True))
    assert (plan.blockers, chosen(plan, "cuda")) == ((), ["12.2, cuDNN 8.9 (conda-forge)"])
    assert ids(on("ubuntu20.04", BuildRequest("2.9", cuda=True)).blockers) == ["cuda-not-found"]


def test_a_script_for_a_jetson_takes_that_machines_cuda():
    plan = planned("2.2.0", "ubuntu18.04/aarch64", cuda=True)
    assert not {"TF_CUDA_VERSION", "TF_CUDNN_VERSION"} & answers(plan).keys()
    assert "5.3" in plan.pinned.cuda_arch


@pytest.mark.parametrize(("version", "platform"), [("1.15", "ubuntu18.04"), ("2.9", "ubuntu22.04")])
def test_a_dockerfile_names_no_image_that_is_gone(version, platform):
    with pytest.raises(TfsmithError, match="cuda-image-missing"):
        scripts.render(planned(version, platform, cuda=True), "dockerfile", "out")


def test_old_cuda_builds_get_a_stub_of_the_driver():
    links = of_kind(planned("1.12", "centos7", cuda=True), steps.Link)
    assert [link for link in links if link.path.endswith("/libcuda.so.1")]


@pytest.mark.parametrize(
    ("version", "platform", "options", "expected"),
    [
        ("1.0.1", "ubuntu16.04", {}, ["edits configure", "--compilation_mode=opt"]),
        ("1.12", "centos7", {}, ["edits workspace.bzl"]),
        ("1.15", "centos7", {}, ["git from conda-forge"]),
        ("1.15", "ubuntu18.04", {}, []),
        ("2.18", "debian12", {"target": "clib"}, ["--define=xnn_enable_avxvnniint8=false"]),
        ("2.18", "debian12", {"compiler": "gcc=13"}, ["edits tf_wheel.bzl"]),
        (
            "2.14",
            "macos/arm64",
            {},
            ["--copt=-Dfdopen=fdopen, --host_copt=-Dfdopen=fdopen", "edits elementwise.cc"],
        ),
    ],
)
def test_a_plan_lists_the_repairs_that_apply(version, platform, options, expected):
    assert chosen(planned(version, platform, **options), "repair") == expected


def test_a_repair_edits_a_copy():
    stage = planned("2.19", "debian12").preparations[0]
    assert (stage.title, stage.reason) == ("Copy the source", "the repairs would change it")


def test_the_repairs_of_cuda_kernels_find_their_lines(tensorflow_tree):
    """These files are the same in 2.14.1, whose tree can be had."""
    kernels = [e for r in repairs.every() for e in r.edits if "core/kernels" in e.file]
    for edit in kernels:
        Path(edit.file).parent.mkdir(parents=True, exist_ok=True)
        Path(edit.file).write_bytes((tensorflow_tree / edit.file).read_bytes())
    listed = [{"file": each.file, "old": each.old, "new": each.new} for each in kernels]
    Path("edits.json").write_text(json.dumps([*listed, listed[0] | {"file": "absent"}]))
    said = subprocess.check_output([sys.executable, FILES / "repair_script.py", "edits.json"])
    assert [line.split()[1] for line in said.decode().splitlines()] == ["4", "1", "1", "1", "0"]
    assert "template <>\n__device__" not in Path(kernels[0].file).read_text()


def test_a_cpp_library_gets_protobufs_headers_where_they_are_included_from():
    plan = steps.fill(planned("2.14", target="cclib"), {steps.CACHE: str(Path.cwd())})
    tree = Path(plan.bazel.tree)
    (tree / "bazel-bin/tensorflow/include/src/google/protobuf").mkdir(parents=True)
    (tree / "bazel-bin/tensorflow/include/src/google/protobuf/port.h").touch()
    (tree / "LICENSE").touch()
    for step in plan.building[1].steps:
        actions.perform(step, Path("log"))
    assert Path(plan.product, "include/google/protobuf/port.h").exists()


def test_1_15_gets_a_compiler_with_cxx14_on_centos():
    assert chosen(planned("1.15", "centos7"), "compiler") == ["gcc 8 (conda-forge)"]


@pytest.mark.parametrize(("python", "strict"), [(True, True), (False, False)])
def test_old_bazels_tools_find_python_on_a_system_with_none(python, strict):
    plan = on("ubuntu20.04", BuildRequest("2.3"), system_python=python)
    assert ("--incompatible_strict_action_env" in command(plan)) == strict


def test_macos_gets_a_bazel_that_its_newest_release_runs():
    assert [dict(planned(v, "macos").tools)["bazel"] for v in ("2.16", "2.20")] == [
        "6.6.0",
        "7.7.0",
    ]


def test_windows_gets_the_folder_compiler_and_rights_that_it_needs():
    assert planned("2.14", "windows").bazel.tree.endswith("/tensorflow")
    assert planned("2.10", "windows", cuda=True).needs.visual_studio == "[16.0,17.0)"
    assert "symlinks-forbidden" in ids(on("windows", BuildRequest("2.14"), symlinks=False).blockers)
    assert "/Library/bin" in dict(planned("1.15.5", "windows").bazel.env)["PATH"]


@pytest.mark.parametrize(
    ("version", "options", "id"),
    [
        ("1.15", {"platform": "macos/arm64"}, "apple-silicon-unsupported"),
        ("2.14", {"bazel_args": ("--config=android_arm64",)}, "android-unsupported"),
    ],
)
def test_what_cannot_work_is_refused(version, options, id):
    assert ids(refusal(version, **options)) == [id]


@pytest.mark.parametrize(
    ("version", "options", "proof", "evidence"),
    [
        ("2.14.1", {"target": "lite", "origin": "debian"}, "tested", "Debian 12"),
        ("2.22", {}, "published", "PyPI's wheel of 2.22.1, with clang 18"),
        ("2.16", {"platform": "debian12"}, "published", "conda-forge's build of 2.16.2"),
        ("1.12", {"platform": "centos7"}, "published", "upstream's install guide"),
        ("1.0.1", {"platform": "ubuntu16.04"}, "published", "on Ubuntu 16.04"),
        ("1.15.5", {"platform": "windows", "target": "clib"}, "published", "libtensorflow 1.15.0"),
        ("2.19", {"cuda": True, "cuda_version": "12.8"}, "inferred", "the nearest is PyPI's"),
        ("2.22", {"platform": "linux/aarch64"}, "inferred", "PyPI has a wheel"),
        ("2.22", {"platform": "macos/arm64"}, "inferred", "PyPI has a wheel"),
        ("2.22", {"platform": "macos/x86_64"}, "inferred", "on record"),
    ],
)
def test_a_plan_says_how_far_its_route_is_proved(version, options, proof, evidence):
    outlook = planned(version, **options).outlook
    assert (outlook.proof, evidence in outlook.evidence) == (proof, True)


def test_the_estimate_follows_the_machine():
    few, many = (on("debian12", BuildRequest("2.22"), cores=cores).outlook for cores in (2, 8))
    assert few.hours == pytest.approx(4 * many.hours, rel=0.01)
    assert few.memory < many.memory


def test_the_estimate_follows_the_speed_of_this_processor(monkeypatch):
    def hours(relative_time):
        monkeypatch.setattr(speed, "relative_time", lambda: relative_time)
        return planned("2.22", platform=None).outlook.hours

    assert hours(3) == pytest.approx(6 * hours(0.5), rel=0.01)


def test_sources_of_facts_are_shown_only_on_request(cli):
    plain, verbose = (cli("plan", "1.12", "--platform", "centos7", *v).stdout for v in ([], ["-v"]))
    assert ("install/source.md" in plain, "install/source.md" in verbose) == (False, True)
    assert [line.split()[0] for line in plain.splitlines()[2:5:2]] == ["route", "takes"]


def test_hosts_that_do_not_answer_make_a_plan_unready_and_stop_a_build(
    cli, file_server, empty_cache
):
    env = {"TFSMITH_CHECK_HOSTS": "1"}

    def run(verb, mirror, status):
        return cli(verb, "2.14", "--mirror", mirror, "--json", env=env, status=status).json

    assert run("plan", file_server.url, 0)["ready"]
    with type(file_server)() as stopped:
        dead = stopped.url
    assert not run("plan", dead, 0)["ready"]
    (found,) = run("build", dead, 1)["diagnoses"]
    assert (found["id"], "--from debian" in found["fix"]) == ("hosts-unreachable", True)
