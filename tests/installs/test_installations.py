import shutil
import sys
from pathlib import Path

import op_sources
import pytest

from tfsmith import installs
from tfsmith.host.pythons import inside
from tfsmith.problems import TfsmithError
from tfsmith.toolchain import conda, pythons

slow = pytest.mark.slow
SYSCONFIG = """
answer = [tf.__version__, tf.sysconfig.get_compile_flags(), tf.sysconfig.get_link_flags(),
          tf.sysconfig.CXX11_ABI_FLAG, tf.test.is_built_with_cuda()]"""

VERSION_HEADER = """
#define TF_MAJOR_VERSION 2
#define TF_MINOR_VERSION 14
#define TF_PATCH_VERSION 1
"""


def assert_equals_sysconfig(python):
    found = installs.find(python)
    ours = [found.version, [*found.compile_flags], [*found.link_flags], found.cxx11_abi, found.cuda]
    assert ours == op_sources.answer(python, SYSCONFIG)
    return found


@pytest.mark.parametrize(
    "release",
    [
        "1.15.5",
        "2.5.3",
        "2.14.1",
        "2.22.0",
        *(pytest.param(r, marks=slow) for r in ("1.13.1", "2.18.1")),
    ],
)
def test_it_equals_sysconfig(tensorflow, release):
    found = assert_equals_sysconfig(tensorflow(release))
    assert found.framework.is_file()
    assert bool(found.cc) == (found.release >= (2, 14))


@slow
def test_condas_build_equals_sysconfig_and_adds_the_prefix_for_abseil():
    prefix = conda.environment(["tensorflow-base 2.18.* cpu*", "python=3.11"])
    found = assert_equals_sysconfig(inside(prefix))
    assert any((folder / "absl/base/config.h").is_file() for folder in found.includes)


@slow
@pytest.mark.parametrize(
    ("requirement", "python", "platform", "expected"),
    [
        (
            "tensorflow-gpu==2.1.0",
            "3.7",
            "linux",
            ("linux", "10.1", "libtensorflow_framework.so.2"),
        ),
        (
            "tensorflow==2.18.1",
            "3.11",
            "linux",
            ("linux", "12.5.1", "libtensorflow_framework.so.2"),
        ),
        ("tensorflow==2.22.0", "3.11", "macos", ("macos", None, "libtensorflow_framework.2.dylib")),
        ("tensorflow==2.22.0", "3.11", "windows", ("windows", None, "tensorflow_framework.2.dll")),
        ("tensorflow-intel==2.10.1", "3.9", "windows", ("windows", None, None)),
    ],
)
def test_it_reads_an_unpacked_wheel_of_any_system(requirement, python, platform, expected):
    options = ["--python-version", python, "--python-platform", platform]
    found = installs.read(op_sources.wheel(requirement, *options))
    assert f"{found.distribution}=={found.version}" == requirement
    assert (found.system, found.cuda_version, found.framework and found.framework.name) == expected
    assert found.cuda == bool(found.cuda_version)


@pytest.fixture
def bare(tmp_path):
    return pythons.create(pythons.resolve(sys.executable), tmp_path / "环境 one").path


def test_an_interpreter_without_tensorflow_is_refused_even_beside_a_checkout(
    bare, tmp_path, monkeypatch
):
    op_sources.write(tmp_path, {"tensorflow/python/platform/sysconfig.py": "", "json.py": "1/0"})
    monkeypatch.chdir(tmp_path)
    with pytest.raises(TfsmithError, match="tensorflow-not-installed") as caught:
        installs.find(bare)
    assert caught.value.exit_code == 2


def test_it_follows_pythonpath(bare, tensorflow, monkeypatch):
    real = installs.find(tensorflow("2.14.1"))
    monkeypatch.setenv("PYTHONPATH", str(real.site_packages))
    assert installs.find(bare).package == real.package


def test_it_lists_every_distribution_and_no_lookalike(bare, tmp_path, monkeypatch):
    records = {
        "tensorflow-2.15.0.dist-info/RECORD": "tensorflow-2.15.0.dist-info/METADATA,,\n",
        "tensorflow_intel-2.15.0.dist-info/RECORD": "tensorflow/python/__init__.py,,\n",
        "tf_nightly_gpu-2.5.0.dev20210101.dist-info/RECORD": "tensorflow/python/__init__.py,,\n",
        "tensorflow_text-2.15.0.dist-info/RECORD": "",
        "tensorflow_estimator-2.15.0.dist-info/RECORD": "",
    }
    monkeypatch.setenv("PYTHONPATH", str(op_sources.write(tmp_path / "site", records)))
    assert [(one.name, one.version, one.has_files) for one in installs.distributions(bare)] == [
        ("tensorflow-intel", "2.15.0", True),
        ("tf-nightly-gpu", "2.5.0.dev20210101", True),
        ("tensorflow", "2.15.0", False),
    ]


def test_of_two_that_overwrote_each_other_the_headers_decide(tensorflow, tmp_path):
    (tmp_path / "tensorflow").symlink_to(installs.find(tensorflow("2.14.1")).package)
    for name in ("tensorflow-2.12.0", "tensorflow_cpu-2.14.1"):
        (tmp_path / f"{name}.dist-info").mkdir()
    found = installs.read(tmp_path / "tensorflow")
    assert (found.distribution, found.version) == ("tensorflow-cpu", "2.14.1")


@pytest.mark.parametrize("local", ["tfsmith.zen3.mkl", None])
def test_a_local_version_is_no_part_of_the_release(local, bare, tmp_path, monkeypatch):
    recorded = f"2.14.1+{local}" if local else "2.14.1"
    files = {
        f"tensorflow-{recorded}.dist-info/RECORD": "tensorflow/python/__init__.py,,\n",
        "tensorflow/libtensorflow_framework.so.2": "\x7fELF",
        "tensorflow/include/tensorflow/core/public/version.h": VERSION_HEADER,
    }
    monkeypatch.setenv("PYTHONPATH", str(op_sources.write(tmp_path / "site", files)))
    found = installs.find(bare)
    assert (found.distribution, found.version, found.minor) == ("tensorflow", "2.14.1", "2.14")
    assert (found.local_version, found.distribution_version) == (local, recorded)
    assert [one.version for one in installs.distributions(bare)] == [recorded]


def test_a_package_with_an_emptied_library_is_called_damaged(tmp_path):
    op_sources.write(
        tmp_path,
        {"tensorflow/libtensorflow_framework.so.2": "", "tensorflow-2.14.1.dist-info/A": ""},
    )
    with pytest.raises(TfsmithError, match=r"tensorflow-damaged.*is empty"):
        installs.read(tmp_path)


def test_a_program_that_is_not_python_is_refused():
    with pytest.raises(TfsmithError, match="python-not-found"):
        installs.find(Path(shutil.which("true")))
