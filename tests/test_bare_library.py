"""`--runtime`: a libtensorflow with no Python, in place of a wheel.

Here it is an SDK's. docs/ops/run-anywhere.md does the same with one that is built from source.
"""

import pytest
import saved_models
import servers

pytestmark = pytest.mark.toolchain

RELEASE = "2.22.0"


@pytest.fixture(scope="module")
def library(cli, tmp_path_factory):
    folder = tmp_path_factory.mktemp("runtime") / "我的 sdk"
    cli("sdk", "--tf", RELEASE, "-o", folder)
    return folder


def test_a_model_is_checked_against_it(cli, library):
    saved = saved_models.make("portable", RELEASE)
    check = "model", "check", saved.path, "--runtime", library, "--json"
    assert cli(*check, status=1).json["missing_ops"] == ["PlusOne"]
    assert cli(*check, "--ops", *saved.ops).json["runtime"] == "libtensorflow"
    assert cli(*check, "--ops", saved_models.PORTABLE, status=None).ids == ["ops-not-linked-in"]


def test_it_serves(library):
    with servers.serving(servers.models() / "scale", "--runtime", library) as server:
        assert server.factor("scale") == 3


def test_it_is_timed_beside_a_wheel_and_their_answers_are_compared(cli, library):
    model = saved_models.make("keras", RELEASE).path
    flags = "--runtime", library, "--tf", "2.14.1", "--runs", 1, "--json"
    found = cli("bench", "--model", model, *flags).json
    assert [(one["version"], bool(one["library"])) for one in found["builds"]] == [
        (RELEASE, True),
        ("2.14.1", False),
    ]
    ours, wheel = found["results"][0]["timings"]
    assert any("MatMul" in op for op in ours["kernels"])
    assert wheel["error"] < 1e-5


@pytest.mark.parametrize(
    ("arguments", "id"),
    [
        (["model", "check", "MODEL", "--runtime", "."], "not-a-runtime-library"),
        (["serve", "MODEL", "--runtime", ".", "--tf", RELEASE], "two-runtimes-chosen"),
        (["bench", "--runtime", "."], "bad-usage"),
    ],
)
def test_bad_usage_is_named(cli, tmp_path, arguments, id):
    words = [servers.models() / "scale" if word == "MODEL" else word for word in arguments]
    assert cli(*words, "--json", cwd=tmp_path, status=2).ids == [id]
