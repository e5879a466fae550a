"""`model tune` keeps only what answers and refuses alike, and `serve` follows it."""

import json
import shutil
import signal
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import numpy as np
import psutil
import pytest
import runtime_models
import saved_models
import servers

import tfsmith
from tfsmith import disk
from tfsmith.models.formats import tuning
from tfsmith.tuning import candidates, races
from tfsmith.tuning.candidates import Change

pytestmark = pytest.mark.toolchain
ENGINES = {"frozen": "frozen", "XLA": "xla", "Lite": "lite"}
ROWS = {"instances": [[0.5, -1], [2, 3]]}


def model(name):
    return runtime_models.of_engines() / name


def contents(folder):
    return {file: disk.digest(file) for file in folder.rglob("*") if file.is_file()}


@pytest.fixture(scope="module")
def tune(tensorflow):
    """Tunes as if each of the named candidates won its race, or had those `outcomes`."""

    def run(folder, output, *names, outcomes=(), **options):
        outcomes = iter(outcomes)

        def only(function):
            return lambda *given: (one for one in function(*given) if one.name in names)

        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(races, "race", lambda *_: next(outcomes, races.Race(2, 0.001, "faster")))
            patch.setattr(candidates, "of_engine", only(candidates.of_engine))
            patch.setattr(candidates, "of_sharing", only(candidates.of_sharing))
            patch.setattr("tfsmith.host.resources.cores", lambda: 2)
            found = tfsmith.tune_model(folder, output, python=tensorflow("2.22.0"), **options)
        return found, {row.name: row for row in found.candidates}

    return run


@pytest.fixture(scope="module")
def tuned(tune, tmp_path_factory):
    output = tmp_path_factory.mktemp("tuned") / "dense"
    tune(model("dense"), output, "batching", "Lite", "2 workers")
    return output


@pytest.fixture(scope="module")
def original():
    with servers.serving(model("dense")) as server:
        return server.ask("dense:predict", ROWS)["predictions"], server.ask("dense/metadata")


def answers_as(server, original):
    rows, metadata = original
    assert np.allclose(server.ask("dense:predict", ROWS)["predictions"], rows, atol=1e-6)
    assert server.ask("dense/metadata") == metadata


def test_the_command_races_every_candidate_and_leaves_the_model_alone(cli, tensorflow, tmp_path):
    before = contents(model("times2"))
    words = ("-o", tmp_path / "我的 out", "--goal=latency", "--python", tensorflow("2.22.0"))
    found = cli("model", "tune", model("times2"), *words, "--json").json
    rows = {row["name"]: row for row in found["candidates"]}
    assert {"oneDNN on", "oneDNN off", "one thread a call", *ENGINES} < rows.keys()
    assert all(row["gain"] > 0 and row["verdict"] != "unfit" for row in rows.values()), rows
    assert contents(model("times2")) == before
    with servers.serving(tmp_path / "我的 out", "--name=m") as server:
        assert server.factor("m") == 2


def test_a_tuned_folder_is_served_that_way_with_no_tensorflow(tuned, original):
    with servers.serving(tuned, python=sys.executable) as server:
        answers_as(server, original)
        assert "runs as it was tuned: Lite, with batching, 2 workers" in server.log
        assert len(server.workers()) == 2
        servers.eventually(lambda: server.metric("tfsmith_batch_rows_count") == "1")
    assert tuning.digests(tuned, "session") == tuning.digests(model("dense"), "session")


def test_small_batches_take_a_crowd_and_a_larger_request(tune, tmp_path, original):
    tune(model("dense"), tmp_path / "dense", "batches of 4")
    with servers.serving(tmp_path / "dense") as server, ThreadPoolExecutor(100) as pool:
        list(pool.map(answers_as, [server] * 200, [original] * 200))
        assert server.metric('tfsmith_batch_rows_bucket{le="4.0"}') == server.metric(
            "tfsmith_batch_rows_count"
        )
        rows = server.ask("dense:predict", {"instances": ROWS["instances"] * 5})["predictions"]
        assert np.allclose(rows, original[0] * 5, atol=1e-6)


@pytest.mark.parametrize(("ratio", "engine", "workers"), [(0.8, "lite", 2), (0.4, "session", 1)])
def test_lite_that_lost_narrowly_is_tried_with_workers(tune, tmp_path, ratio, engine, workers):
    lost = races.Race(ratio, 0.001, "slower")
    found, _ = tune(model("dense"), tmp_path / "dense", "Lite", outcomes=[lost])
    assert (found.settings.engine, found.settings.workers) == (engine, workers)


@pytest.mark.parametrize("name", ["frozen", "XLA"])
def test_each_other_engine_answers_under_the_originals_names(tune, tmp_path, original, name):
    found, _ = tune(model("dense"), tmp_path / "dense", name, "oneDNN off")
    assert (found.settings.engine, found.settings.onednn) == (ENGINES[name], False)
    with servers.serving(tmp_path / "dense") as server:
        answers_as(server, original)
        assert server.workers()[0].environ()["TF_ENABLE_ONEDNN_OPTS"] == "0"


@pytest.mark.parametrize("name", ["XLA", "Lite"])
def test_an_index_out_of_range_is_still_refused(tune, tmp_path, name):
    found, rows = tune(model("lookup"), tmp_path / "out", name)
    assert found.settings.engine == ENGINES[name], rows
    with servers.serving(tmp_path / "out", "--name=m") as server:
        for index in (-1, 50):
            server.ask("m:predict", {"instances": [[0, 0, index]]}, 400)


@pytest.mark.parametrize(
    ("name", "engine", "words"),
    [
        ("checked", "Lite", "which the original refuses"),
        ("marks", "XLA", "which the original refuses"),
        ("entry", "XLA", "again for each new value"),
    ],
)
def test_an_engine_that_drops_a_check_or_keeps_compiling_does_not_count(
    tune, tmp_path, name, engine, words
):
    found, rows = tune(model(name), tmp_path / "out", engine)
    assert (found.settings, rows[engine].verdict) == (tuning.Settings(), "unfit")
    assert words in rows[engine].reason


def test_a_model_with_state_keeps_its_engine_and_its_one_worker(tune, tmp_path):
    names = (*ENGINES, "oneDNN on", "2 workers")
    found, rows = tune(model("counter"), tmp_path / "out", *names, "one thread a call")
    assert all("it has state" in rows[name].reason for name in names)
    assert found.settings == tuning.Settings(threads="one")


def test_a_portable_op_goes_to_lite_and_a_classic_one_is_a_row(tune, tmp_path):
    found, _ = tune(model("plus_one"), tmp_path / "a", "Lite", ops=saved_models.PORTABLE)
    assert found.settings.engine == "lite"
    classic = saved_models.make("classic", "2.22.0")
    found, rows = tune(classic.path, tmp_path / "b", "Lite", ops=classic.ops)
    assert (found.settings.engine, rows["Lite"].verdict) == ("session", "unfit")


@pytest.mark.parametrize(
    ("harm", "words"), [(signal.SIGKILL, "crashes"), (signal.SIGSTOP, "takes over 2 s")]
)
def test_a_candidate_that_crashes_or_hangs_is_a_row(tensorflow, tmp_path, monkeypatch, harm, words):
    race = races.race

    def sabotaged(best, candidate, load):
        (worker,) = candidate.process.children()
        worker.send_signal(harm)
        if harm == signal.SIGKILL:
            candidate.process.kill()
        try:
            return race(best, candidate, load)
        finally:
            with suppress(psutil.NoSuchProcess):
                worker.kill()

    monkeypatch.setattr(races, "race", sabotaged)
    monkeypatch.setattr(candidates, "of_engine", lambda *_: [Change("b", {"batching": True})])
    monkeypatch.setattr(candidates, "of_sharing", lambda *_: [])
    options = {"python": tensorflow("2.22.0"), "timeout": 2}
    found = tfsmith.tune_model(model("dense"), tmp_path / "out", **options)
    assert found.candidates[-1].verdict == "unfit" and words in found.candidates[-1].reason


@pytest.mark.parametrize(
    ("file", "content", "words"),
    [
        (tuning.FILE, b'{"version": 1, "goal', "truncated"),
        (tuning.FILE, b'{"version": 9}', "version 9"),
        (tuning.COPIES["lite"], b"cut", "tfsmith-tuned.tflite has changed"),
        ("assets/new.txt", b"new", "assets/new.txt has changed"),
    ],
)
def test_a_damaged_or_stale_tuning_is_named_and_the_original_served(
    tuned, original, tmp_path, file, content, words
):
    disk.write(shutil.copytree(tuned, tmp_path / "dense") / file, content)
    with servers.serving(tmp_path / "dense") as server:
        answers_as(server, original)
        assert "tuning-not-used" in server.log and words in server.log
        assert len(server.workers()) == 1


def test_another_processor_gets_a_warning(tuned, tmp_path):
    file = shutil.copytree(tuned, tmp_path / "dense") / tuning.FILE
    stored = json.loads(file.read_text())
    stored["machine"]["processor"] = "core2"
    file.write_text("\ufeff" + json.dumps(stored, indent=1).replace("\n", "\r\n"))
    with servers.serving(tmp_path / "dense") as server:
        assert "tuning-may-not-hold" in server.log and "of core2" in server.log
        assert "runs as it was tuned" in server.log


def test_tuning_again_replaces_only_the_tuning(tune, tuned, tmp_path):
    output = shutil.copytree(tuned, tmp_path / "dense")
    (output / "notes.txt").write_text("mine")
    tune(model("dense"), output)
    assert tuning.read(output, ["serve"]).settings == tuning.Settings()
    assert (output / "notes.txt").exists() and not (output / tuning.COPIES["lite"]).exists()


def test_nothing_of_the_users_is_written_over(cli, tuned, tmp_path):
    own = shutil.copytree(model("times2"), tmp_path / "m/1")
    (tmp_path / "file").touch()
    for output in (own, own / "in", tmp_path / "m/2", tmp_path, tmp_path / "file", tuned):
        ran = cli("model", "tune", tmp_path / "m", "-o", output, "--json", status=2)
        assert ran.ids == ["tune-output-taken"]
