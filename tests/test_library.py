"""The public functions. The tests of the docs run the examples of docs/reference/library.md."""

import errno
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import tfsmith
from tfsmith import progress
from tfsmith.calls import public_call


class Notes(tfsmith.Reporter):
    def __init__(self):
        self.lines = []

    def note(self, text):
        self.lines.append(text)


def test_importing_the_package_loads_none_of_its_modules():
    code = "import sys, tfsmith; print([m for m in sys.modules if m.startswith('tfsmith.')])"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[]\n"


def test_a_plan_is_the_one_that_the_command_shows(cli, capfd):
    plan = tfsmith.plan_build("2.19", platform="ubuntu22.04", cuda_arch="8.0,9.0", jobs=3)
    assert capfd.readouterr() == ("", "")
    words = ("2.19", "--platform", "ubuntu22.04", "--cuda-arch", "8.0,9.0", "--jobs", "3")
    shown = cli("plan", *words, "--script", "sh", "--json").json
    assert (plan.release, plan.tools, "cuda" in plan.tools) == ("2.19.1", shown["tools"], True)
    assert [each.value for each in plan.choices] == [each["value"] for each in shown["choices"]]
    assert plan.script("sh") == shown["script"]


@pytest.mark.parametrize(
    "options",
    [{"sha256": "abc"}, {"origin": "moon"}, {"jobs": 0}, {"mirror": "ftp://me:secret@host"}],
)
def test_a_wrong_value_is_bad_usage_and_shows_no_password(options):
    with pytest.raises(tfsmith.TfsmithError, match="bad-usage") as raised:
        tfsmith.plan_build("2.14", **options)
    assert "secret" not in str(raised.value)


def test_a_mistake_in_the_call_itself_is_a_type_error():
    plan = tfsmith.plan_build("2.14", platform="centos7")
    with pytest.raises(TypeError, match="'taget'"):
        tfsmith.plan_build("2.14", taget="lite")
    with pytest.raises(TypeError, match="no options beside a plan"):
        tfsmith.run_build(plan, cpu="avx2")
    with pytest.raises(TypeError, match="another platform"):
        tfsmith.run_build(plan)


def test_an_error_of_the_system_is_raised_with_its_cause():
    with pytest.raises(tfsmith.TfsmithError, match="disk-full"), public_call(None):
        raise OSError(errno.ENOSPC, "No space left on device")


def test_calls_in_two_threads_each_have_their_own_reporter():
    both_inside = threading.Barrier(2)

    def call(text):
        with public_call(notes := Notes()):
            both_inside.wait()
            progress.note(text)
            both_inside.wait()
        return notes.lines

    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(call, "ab")) == [["a"], ["b"]]
