"""A version goes live only when it is whole and can answer, and edits cost no request."""

import os
import shutil

import pytest
import saved_models
import servers
from servers import eventually, put

pytestmark = pytest.mark.toolchain


def status(server, number, model="m"):
    versions = server.ask(model)["model_version_status"]
    found = [one for one in versions if one["version"] == str(number)]
    return found and f"{found[0]['state']} {found[0]['status']['error_message']}"


def ask(server, *words):
    return server.ask("m:predict", {"instances": list(words)})["predictions"]


def test_a_version_that_cannot_answer_or_has_damaged_weights_replaces_nothing(tmp_path, cli):
    base = tmp_path / "m"
    put(base, 1)
    with servers.serving(base) as server, server.traffic("m") as factors:
        put(base, 2, "needs_a_file", 1)
        eventually(lambda: "END" in status(server, 2))
        assert "whatever its inputs are; /absent/w" in status(server, 2)

        # What a download in parallel parts leaves for a while: the right size, and zeros.
        shard = put(tmp_path, 3) / "variables/variables.data-00000-of-00001"
        shard.write_bytes(bytes(shard.stat().st_size))
        (tmp_path / "3").rename(base / "3")
        eventually(lambda: "Checksum does not match" in status(server, 3))
        assert server.metric('tfsmith_model_behind{model="m"}') == "1"
    assert set(factors) == {1}

    flags = "--json", "--tf", servers.RELEASE, "--rest-port=0", "--grpc-port=0"
    assert cli("serve", base / "2", *flags, status=1).ids == ["model-cannot-answer"]
    with servers.serving(base / "2", "--no-trial") as server:
        assert server.ready["models"] == {"m": [2]}


def test_a_table_waits_for_its_vocabulary_and_its_variables(tmp_path):
    put(tmp_path, 1, "table")
    whole = servers.models() / "table/1"
    words = (whole / "assets/vocabulary.txt").read_bytes()
    with servers.serving(tmp_path, "--name=m") as server:
        shutil.copytree(whole, tmp_path / "2", ignore=shutil.ignore_patterns("*.txt"))
        with (tmp_path / "2/assets/vocabulary.txt").open("wb", buffering=0) as upload:
            upload.write(words[:6])
            eventually(lambda: "START a program is still writing" in status(server, 2))
        eventually(lambda: "looks cut short" in status(server, 2))
        assert ask(server, "pear") == [1]
        (tmp_path / "2/assets/vocabulary.txt").write_bytes(words)
        eventually(lambda: "AVAILABLE" in status(server, 2))
        assert "version-held-back" in server.log

        ignore = shutil.ignore_patterns("variables")
        shutil.copytree(servers.models() / "mutable/1", tmp_path / "3", ignore=ignore)
        eventually(lambda: "variables.index" in status(server, 3))
        assert ask(server, "pear") == [1]


def test_neither_the_trial_nor_a_backup_changes_a_models_state(tmp_path):
    folder = put(tmp_path, 1, "counter")
    with servers.serving(tmp_path, "--name=m") as server:
        assert [ask(server, 0) for _ in range(2)] == [[1], [2]]
        os.link(folder / "saved_model.pb", tmp_path / "backup")
        os.utime(folder / "variables/variables.index")
        (tmp_path / "2").symlink_to(tmp_path / "unmounted")
        eventually(lambda: "START" in status(server, 2))
        (tmp_path / "2").unlink()
        eventually(lambda: not status(server, 2))
        assert ask(server, 0) == [3]
        put(tmp_path, 3, "counter", 1)
        eventually(lambda: "AVAILABLE" in status(server, 3))
        assert ask(server, 0) == [1]
    with servers.serving(tmp_path, "--name=m", "--workers=2") as server:
        assert "each of the 2 workers has its own copy" in server.log


def test_a_label_moves_when_its_version_is_ready_and_no_edit_is_ignored(tmp_path):
    config, scale = tmp_path / "models.config", servers.models() / "scale"

    def edit(pinned, stable, path=scale):
        policy = f"model_version_policy {{ specific {{ versions: {pinned} }} }}"
        label = f'version_labels {{ key: "stable" value: {stable} }}'
        draft = tmp_path / "draft"
        draft.write_text(servers.config_of(m=path).replace("base_p", f"{policy} {label} base_p"))
        draft.replace(config)

    def behind():
        return server.metric('tfsmith_model_behind{model="m"}')

    edit([1], 1)
    flags = f"--model_config_file={config}", "--model_config_file_poll_wait_seconds=0.1"
    with (
        servers.serving(*flags) as server,
        server.traffic("m/labels/stable", grpc_too=False) as factors,
    ):
        edit([1, 2], 2)
        eventually(lambda: factors[-1] == 2)
        edit([1, 9], 9)
        eventually(lambda: "it stays on version 2" in server.log)
        assert (server.factor("m"), factors[-1], behind()) == (1, 2, "1")
        assert status(server, 9) == "START it is not in the model's folder"

        edit([3], 3, tmp_path / "absent")
        eventually(lambda: "version-stands-in" in server.log)
        assert "stands in" in status(server, 1)
        edit([3], 3)
        eventually(lambda: factors[-1] == 3 and behind() == "0")
        assert server.states("m") == {3: "AVAILABLE", 2: "END", 1: "END"}

        config.write_text("model_config_list {")
        eventually(lambda: server.metric("tfsmith_config_not_applied") == "1")


def test_an_edit_of_a_config_that_is_not_polled_is_reported(tmp_path):
    config = tmp_path / "models.config"
    config.write_text(servers.config_of(m=servers.models() / "scale"))
    with servers.serving(f"--model_config_file={config}") as server:
        config.write_text(servers.config_of(other=servers.models() / "scale"))
        eventually(lambda: "config-not-polled" in server.log)
        assert server.factor("m") == 3


def test_a_version_is_unloading_while_a_request_runs_on_it(tmp_path):
    put(tmp_path, 1, "hazard")
    with servers.serving(tmp_path, "--name=m", "--ops", servers.HAZARD) as server:
        slow = server.connect()
        slow.request("POST", "/v1/models/m:predict", '{"instances": [[9000, 0]]}')
        put(tmp_path, 2, "hazard", 1)
        eventually(lambda: server.states("m") == {2: "AVAILABLE", 1: "UNLOADING"})
        assert slow.getresponse().status == 200
        eventually(lambda: server.states("m")[1] == "END")


def test_writing_into_a_loaded_library_loses_no_request(tmp_path):
    library, source = tmp_path / "hazard.so", tmp_path / "hazard.cc"
    first = saved_models.library(servers.HAZARD, servers.RELEASE)
    source.write_text(servers.HAZARD.read_text().replace("FACTOR 1", "FACTOR 5"))
    second = saved_models.library(source, servers.RELEASE)
    shutil.copy(first, library)
    with (
        servers.serving(servers.models() / "hazard", "--ops", library) as server,
        server.traffic("hazard") as factors,
    ):
        workers = server.workers()
        with open(library, "r+b") as same:  # a copy would leave it empty for a moment
            same.write(first.read_bytes())
        count = len(factors)
        eventually(lambda: len(factors) > count + 300)

        library.write_bytes(first.read_bytes()[:999])
        eventually(lambda: "warning[" in server.log)
        assert server.workers() == workers

        shutil.copy(second, library)
        eventually(lambda: factors[-4:] == [5] * 4 and len(server.workers()) == 1)


def test_a_versions_own_config_is_applied(tmp_path):
    folder = put(tmp_path, 1, "constants")
    with servers.serving(tmp_path, "--name=m") as server:
        assert ask(server, 1) == [1]  # Grappler adds the two constants first
        (folder / "assets.extra").mkdir()
        (folder / "assets.extra/saved_model_config.pb").write_bytes(b"\x0a\x02\x18\x01")
        eventually(lambda: ask(server, 1) == [0])


def test_an_only_version_that_cannot_be_read_stops_the_start(tmp_path, cli):
    asset = put(tmp_path, 1, "table") / "assets/vocabulary.txt"
    asset.unlink()
    asset.symlink_to(tmp_path / "absent")
    flags = "--json", "--tf", servers.RELEASE, "--rest-port=0", "--grpc-port=0"
    ran = cli("serve", tmp_path, *flags, status=1)
    assert ran.ids == ["model-not-loaded"] and "vocabulary.txt" in ran.stderr
