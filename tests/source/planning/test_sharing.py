"""What a plan asks of Bazel for caches, executors and mirrors, and what it keeps to itself."""

import socket
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from plans import command, gcc, ids, of_kind, on, refusal

from tfsmith import TfsmithError, releases
from tfsmith.credentials import Secret
from tfsmith.source import prepare, scripts, steps
from tfsmith.source.request import BuildRequest, NetworkOptions, secrets
from tfsmith.source.running import events, services

HTTP, GRPC = "https://cache.invalid/tf", "grpcs://farm.invalid:443"


def planned(release, **site):
    return prepare.plan(
        secrets.without_credentials(
            BuildRequest(release, platform="linux", site=NetworkOptions(**site))
        )
    )


def named(plan, *names):
    return [word.partition("=")[0] for word in command(plan) if word.startswith(names)]


@pytest.mark.parametrize(
    ("release", "site", "flags"),
    [
        ("2.22", {}, ["--disk_cache"]),
        ("1.12", {"remote_cache": HTTP}, ["--remote_http_cache"]),
        ("1.15", {"remote_cache": HTTP}, ["--disk_cache", "--remote_http_cache"]),
        ("2.1", {"remote_cache": GRPC}, ["--remote_cache"]),
        ("2.2", {"remote_cache": GRPC}, ["--disk_cache", "--remote_cache"]),
        ("2.8", {"remote_executor": GRPC}, ["--remote_executor"]),
        ("2.9", {"remote_executor": GRPC}, ["--disk_cache", "--remote_executor"]),
    ],
)
def test_the_disk_cache_stays_on_wherever_bazel_allows_it(release, site, flags):
    kinds = ("--disk_cache", "--remote_cache", "--remote_http_cache", "--remote_executor")
    assert named(planned(release, **site), *kinds) == flags


@pytest.mark.parametrize(
    ("release", "options", "id"),
    [
        ("1.9", {"site": NetworkOptions(remote_cache=HTTP)}, "bazel-lacks-remote"),
        ("1.15", {"site": NetworkOptions(remote_executor=GRPC)}, "bazel-lacks-remote"),
        (
            "2.1",
            {"site": NetworkOptions(remote_cache=HTTP, remote_headers=(Secret("a=b"),))},
            "bazel-lacks-remote",
        ),
        ("2.22", {"site": NetworkOptions(remote_cache=HTTP, remote_executor=GRPC)}, "bad-usage"),
        (
            "2.22",
            {"site": NetworkOptions(remote_cache=HTTP), "cpu": "native"},
            "native-in-shared-cache",
        ),
        (
            "2.22",
            {"site": NetworkOptions(remote_cache=HTTP), "bazel_args": ("--copt=-march=native",)},
            "native-in-shared-cache",
        ),
        ("1.9", {"site": NetworkOptions(prefetching=True)}, "bazel-lacks-bundles"),
    ],
)
def test_what_cannot_work_or_would_poison_a_cache_is_refused(release, options, id):
    assert ids(refusal(release, **options)) == [id]


def test_native_is_spelt_out_also_for_the_tools_that_old_releases_build():
    plan = on(
        "ubuntu18.04", BuildRequest("2.3", cpu="native", site=NetworkOptions(remote_cache=HTTP))
    )
    assert "--config=opt" not in command(plan)
    assert {f"--copt={flag}" for flag in plan.pinned.cpu_flags} <= set(command(plan))
    assert "native" not in " ".join(command(plan))


def test_keys_tell_systems_apart_but_not_pythons():
    def toolchain(platform, python):
        plan = on(platform, BuildRequest("2.14", python=python), compilers=(gcc("11.4.0"),))
        return {word for word in command(plan) if "TFSMITH_TOOLCHAIN" in word}

    assert toolchain("debian12", "3.9") == toolchain("debian12", "3.11")
    assert not toolchain("debian12", "3.9") & toolchain("ubuntu22.04", "3.9")


def test_a_remote_cache_adds_jobs_but_no_compiles():
    plan = on(
        "debian12",
        BuildRequest("2.14", site=NetworkOptions(remote_cache=HTTP)),
        cores=64,
        memory=8 << 30,
    )
    assert {"--jobs=12", "--local_cpu_resources=3"} <= set(command(plan))


@pytest.mark.parametrize(("release", "warned"), [("1.15", True), ("2.14", False)])
def test_keys_that_hold_the_caches_path_are_warned_of(release, warned):
    assert ("keys-hold-cache-path" in ids(planned(release, remote_cache=HTTP).warnings)) == warned


@pytest.mark.parametrize(
    ("release", "mirror", "target"),
    [
        ("2.7", "https://m.invalid", None),
        ("2.8", "http://m.invalid", None),
        ("2.8", "https://m.invalid/", "m.invalid/$1"),
        ("2.9", "http://me:pw@m.invalid/$a\\b", "http://m.invalid/%24a%5Cb/$1"),
    ],
)
def test_a_mirror_reaches_bazel_or_a_warning_says_that_it_does_not(release, mirror, target):
    plan = prepare.plan(
        secrets.without_credentials(BuildRequest(release, platform="linux", mirror=mirror))
    )
    rules = [step.text for step in of_kind(plan, steps.Write) if step.path.endswith(".cfg")]
    assert [rule.split()[2] for rule in rules] == [target] * bool(target)
    assert ("bazel-ignores-option" in ids(plan.warnings)) == (not target)


@settings(max_examples=40)
@given(
    release=st.sampled_from(releases.all_releases()),
    form=st.sampled_from([("sh", "linux"), ("dockerfile", "centos7"), ("powershell", "windows")]),
    service=st.sampled_from(["remote_cache", "remote_executor"]),
    scheme=st.sampled_from(["https", "grpcs"]),
    extra=st.sampled_from(
        [
            ("--remote_header", "key=SECRET"),
            ("--bes_header=key=Bearer SECRET",),
            ("--remote_downloader", "grpcs://me:SECRET@host"),
        ]
    ),
)
def test_no_step_script_or_stored_request_holds_a_credential(release, form, service, scheme, extra):
    url = f"{'grpcs' if 'executor' in service else scheme}://me:SECRET@host"
    site = NetworkOptions(**{service: url}, remote_headers=(Secret("key=SECRET"),))
    try:
        request = BuildRequest(release.version, platform=form[1], site=site, bazel_args=extra)
        plan = prepare.plan(secrets.without_credentials(request))
    except TfsmithError as error:
        assert "SECRET" not in str(error)
        return
    shown = repr(plan)
    shown += scripts.render(plan, form[0], "out")
    assert "://host" in shown
    assert "SECRET" not in shown
    assert "bWU6U0VDUkVU" not in shown  # me:SECRET, as a Basic header
    assert Secret("--remote_header=key=SECRET") in plan.bazel.secret


def test_flags_in_two_words_are_split_as_those_in_one():
    flags = ["-k", "--remote_cache", "http://a:b@c", "--remote_header", "k=v", "--jobs", "2"]
    assert secrets.split_flags(flags) == (
        ("-k", "--remote_cache=http://c", "--jobs", "2"),
        (Secret("--remote_cache=http://a:b@c"), Secret("--remote_header=k=v")),
    )


@pytest.mark.parametrize(
    ("line", "counts"),
    [
        ("INFO: 1 process: 1 internal.", (0, 0, 0, 0)),
        ("INFO: 0 processes.", (0, 0, 0, 0)),
        ("INFO: 12 processes, local.", (0, 0, 0, 0)),
        ("INFO: 9 processes: 3 action cache hit, 4 disk cache hit, 5 remote.\r", (0, 4, 5, 0)),
        (
            "INFO: 20003 processes: 20000 remote cache hit, 1 linux-sandbox, 2 local.",
            (20000, 0, 0, 3),
        ),
    ],
)
def test_bazels_summary_is_counted(line, counts):
    assert events.count(
        f"INFO: Elapsed time: 3.2s\n{line}\nINFO: 7 total actions\n"
    ) == events.Actions(*counts)


@pytest.mark.parametrize("scheme", ["http", "https", "grpc", "grpcs"])
def test_a_service_that_accepts_and_never_answers_is_down(scheme, monkeypatch):
    monkeypatch.setattr(services, "SECONDS", 0.1)
    with socket.create_server(("127.0.0.1", 0)) as mute:
        assert "timed out" in services.fault(f"{scheme}://127.0.0.1:{mute.getsockname()[1]}")


def test_a_web_server_is_no_grpc_service(file_server):
    assert services.fault(file_server.url.replace("http", "grpc")) == "it does not speak gRPC"


@pytest.mark.parametrize(
    ("option", "value"),
    [
        ("--remote-cache", "me:SECRET@host:9092"),
        ("--remote-cache", "https://me:SEC/RET@host"),
        ("--remote-cache", "https://host:SECRET"),
        ("--remote-executor", "https://me:SECRET@host"),
        ("--remote-header", "Bearer SECRET"),
        ("--remote-header", "a=SECRET\nbuild --copt=b"),
        ("--mirror", "https://host/?key=SECRET"),
        ("--distdir", "absent"),
    ],
)
def test_a_wrong_value_is_refused_without_being_shown(cli, option, value):
    ran = cli("plan", "2.14", option, value, "--json", status=2)
    assert ran.ids == ["bad-usage"]
    assert option in ran.stderr
    assert "SEC" not in ran.stdout + ran.stderr


def test_a_teams_settings_file_names_the_cache_and_an_empty_flag_drops_it(cli):
    text = f'[build]\r\nremote-cache = "HTTPS{HTTP[5:]}"\r\nremote-upload = false\r\n'
    Path("tfsmith.toml").write_text(text, encoding="utf-8-sig")
    shown = cli("plan", "2.14").stdout
    assert f"--remote_cache={HTTP}" in shown
    assert "--noremote_upload_local_results" in cli("plan", "2.14", "--json").stdout
    assert "--remote_cache" not in cli("plan", "2.14", "--remote-cache=").stdout


@pytest.mark.parametrize(
    ("release", "own", "told"),
    [("2.14", True, True), ("2.14", False, False), ("2.13", True, False)],
)
def test_bazels_pip_is_let_see_a_mirror_of_pypi(release, own, told):
    plan = on("debian12", BuildRequest(release), own_pypi=own)
    assert ("--repo_env=RULES_PYTHON_PIP_ISOLATED=0" in command(plan)) == told
