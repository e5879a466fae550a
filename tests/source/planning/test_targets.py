"""What each kind of target asks of the Debian route, and which processor it is built for."""

import json
import shutil
from pathlib import Path

import pytest
from plans import PROGRAMS, answers, command, gcc, ids, of_kind, on

from tfsmith import TfsmithError
from tfsmith.host import cpus
from tfsmith.source import cuts, prepare, steps
from tfsmith.source.request import BuildRequest, NetworkOptions
from tfsmith.source.results import manifest

WITH_AVX2 = cpus.features("haswell", "x86_64")
WITHOUT_AVX = cpus.features("nehalem", "x86_64")
PINS_2 = Path(__file__).parents[1] / "formats/manifest-1-pins-2.json"


def debian(target="wheel", features=WITH_AVX2, programs=PROGRAMS, **options):
    request = BuildRequest("2.14.1", target, "debian", **options)
    facts = {"cpu_features": features, "programs": programs, "compilers": (gcc("12.2.0"),)}
    return on("debian12", request, **facts)


def fetched(plan):
    return " ".join(step.urls[0].rpartition("/")[2] for step in of_kind(plan, steps.Download))


def chosen(plan, name):
    return next(choice.value for choice in plan.choices if choice.name == name)


@pytest.mark.parametrize(
    ("target", "options", "wanted", "unwanted"),
    [
        ("lite", {}, "xnnpack amd64.deb", "grpc onednn icu protobuf pybind11 arm64 googletest"),
        ("lite", {"cross": "linux/aarch64"}, "arm64", "grpc icu"),
        ("clib", {}, "grpc onednn icu xnnpack", "pybind11 googletest"),
        ("wheel", {}, "grpc onednn pybind11 sqlite", "arm64 googletest qemu"),
        ("wheel", {"disable": ("MKL",)}, "grpc", "onednn"),
        ("//a:b", {}, "googletest xnnpack icu", "grpc onednn"),
    ],
)
def test_a_build_fetches_only_the_pins_that_its_target_needs(target, options, wanted, unwanted):
    files = fetched(debian(target, **options))
    assert [name for name in wanted.split() if name not in files] == []
    assert [name for name in unwanted.split() if name in files] == []


def test_the_plan_of_a_wheel_lists_what_it_lacks():
    plan = debian()
    assert all(name in chosen(plan, "lacks") for name in ("XLA", "MLIR", "converter", "DTensor"))
    assert set(chosen(plan, "features").split(", ")) == {"mkl", "xnnpack"}
    assert "--config=mkl" not in command(debian(enable=("mkl",)))
    assert not plan.every_warning


def test_a_whole_library_is_compiled_with_the_wheels_flags():
    def flags(plan):
        return [flag for flag in plan.bazel.building if "PYTHON" not in flag]

    assert flags(debian("clib")) == flags(debian("cclib")) == flags(debian())


@pytest.mark.parametrize(
    ("options", "local"),
    [({}, "tfsmith.avx.mkl"), ({"cpu": "x86-64-v3", "disable": ("mkl",)}, "tfsmith.x8664v3")],
)
def test_the_wheels_version_says_how_it_was_built(options, local):
    assert dict(debian(**options).building[1].steps[-1].env)["TFSMITH_LOCAL_VERSION"] == local


@pytest.mark.parametrize(
    ("platform", "release", "target", "features", "level"),
    [
        ("debian12", "2.22", "wheel", WITH_AVX2, "avx"),
        ("debian12", "2.22", "clib", WITH_AVX2, "avx"),
        ("debian12", "2.22", "//tensorflow/core:framework", WITH_AVX2, "avx"),
        ("debian12", "2.22", "wheel", WITHOUT_AVX, "baseline"),
        ("debian12", "1.5", "wheel", WITH_AVX2, "baseline"),
        ("debian12", "2.14", "lite", WITH_AVX2, "baseline"),
        ("debian12", "2.14", "//tensorflow/lite:framework", WITH_AVX2, "baseline"),
        ("debian12/aarch64", "2.22", "wheel", None, "baseline"),
    ],
)
def test_the_default_processor_is_the_stock_binarys(platform, release, target, features, level):
    plan = on(platform, BuildRequest(release, target), cpu_features=features)
    assert plan.pinned.cpu == level
    assert ("-mavx" in answers(plan)["CC_OPT_FLAGS"]) == (level == "avx")
    assert not [each for each in plan.every_warning if "AVX" in each.summary]


def test_a_manifest_of_the_second_pins_plans_only_the_inputs_that_it_records():
    request = manifest.read(PINS_2).request
    plan = on("debian12", request, compilers=(gcc("12.2.0"),))
    planned = {step.sha256 for step in of_kind(plan, steps.Download)}
    assert len(planned) > 15
    assert planned <= set(json.loads(PINS_2.read_text())["inputs"].values())
    assert dict(plan.tools)["gcc"] == "12.2.0"


def test_a_manifest_from_before_that_default_repeats_its_own_processor(tmp_path):
    stored = json.loads(PINS_2.read_text())
    stored["request"]["target"] = "wheel"
    (tmp_path / "old.json").write_text(json.dumps(stored))
    request = manifest.read(tmp_path / "old.json").request
    plan = on("debian12", request, cpu_features=WITH_AVX2, compilers=(gcc("12.2.0"),))
    assert (plan.pinned.cpu, plan.pinned.cpu_flags, plan.pinned.pins) == ("baseline", (), 2)
    assert "gcc" in dict(plan.tools)


@pytest.mark.parametrize(
    ("level", "model"),
    [
        ("noavx", "qemu64"),
        ("core2", "qemu64,+ssse3"),
        ("sse4", "qemu64,+ssse3,+sse4.1,+sse4.2,+popcnt"),
    ],
)
def test_a_build_for_an_older_processor_is_verified_on_an_emulation_of_it(level, model):
    plan = debian(cpu=level, programs=PROGRAMS | {"qemu-x86_64"})
    run = next(step for step in plan.building[-1].steps if isinstance(step, steps.Run))
    assert run.argv[:3] == ("qemu-x86_64", "-cpu", model)
    assert ("--copt=-mno-sse4.2" in command(plan)) == (level != "sse4")


def test_the_emulator_is_provisioned_or_its_lack_is_said():
    assert "qemu-user" in fetched(debian(cpu="noavx"))
    assert not debian(cpu="noavx", features=WITHOUT_AVX).emulated
    upstream = on("debian12", BuildRequest("2.22", cpu="core2"), cpu_features=WITH_AVX2)
    assert "cpu-not-emulated" in ids(upstream.warnings)
    assert "numpy<2.4" in of_kind(upstream, steps.Environment)[-1].requirements


def test_a_processor_that_this_machine_lacks_stops_a_wheel_and_costs_a_library_a_second_build():
    assert ids(debian(cpu="avx512").blockers) == ["cpu-cannot-run-build"]
    (tools,) = cuts.named("tools")
    assert tools in debian("clib").cuts
    library = debian("clib", cpu="avx512")
    assert tools not in library.cuts
    assert "--config=opt" not in command(library)
    assert "--copt=-mavx512f" in command(library)


def test_a_remote_worker_gets_gcc_and_no_precompiled_header():
    plan = debian("lite", site=NetworkOptions(remote_executor="grpc://127.0.0.1:1"))
    assert "gcc" in dict(plan.tools)
    assert "headers" not in [choice.name for choice in plan.choices]


def test_every_cut_fits_the_real_tree(tensorflow_tree):
    shared = ("optimizer", "cloud", "onednn", "tools")
    for own in (("session",), ("llvm", "wheel")):
        cuts.check(cuts.named(*shared, *own), tensorflow_tree)


def test_a_checkout_that_a_cut_does_not_fit_is_refused(small_checkout, tmp_path):
    shutil.copytree(small_checkout, "checkout", symlinks=True)
    with pytest.raises(TfsmithError, match="edit-does-not-apply"):
        prepare.plan(BuildRequest("checkout", origin="debian"))
