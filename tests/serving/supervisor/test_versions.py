from tfsmith.serving.options import Source
from tfsmith.serving.supervisor import versions
from tfsmith.serving.worker_protocol import Failure


def save(base, name, content="graph"):
    (base / name).mkdir(exist_ok=True)
    (base / name / "saved_model.pb").write_text(content)


def look(tracker, source, served=()):
    tracker.next_look()
    return tracker.choose(source, served)


def numbers(chosen):
    return [version.number for version in chosen]


def test_only_folders_named_by_a_number_are_versions(tmp_path):
    for name in ("00000009", "10", "temp-11", "1.5", "-3", "²", "9" * 20):
        save(tmp_path, name)
    (tmp_path / "12").write_text("a file")
    assert list(versions.folders(Source("m", tmp_path))) == [10, 9]


def test_a_version_waits_while_its_files_change(tmp_path):
    source, tracker = Source("m", tmp_path), versions.VersionTracker(60)
    save(tmp_path, "1")
    served = tracker.choose(source, ())
    for content in ("g", "gr", "gra"):
        save(tmp_path, "2", content)
        assert look(tracker, source, served) == served
    assert numbers(look(tracker, source, served)) == [2]


def test_a_failed_version_is_tried_again_when_it_is_due(tmp_path):
    source = Source("m", tmp_path)
    save(tmp_path, "1")
    save(tmp_path, "2")
    for seconds, next_time in ((60, [1]), (0, [2])):
        tracker = versions.VersionTracker(seconds)
        (newest,) = tracker.choose(source, ())
        assert tracker.fail(newest, Failure(5, "broken"))
        assert not tracker.fail(newest, Failure(5, "broken"))
        served = tracker.choose(source, ())
        assert numbers(served) == [1]
        assert numbers(look(tracker, source, served)) == next_time


def test_a_version_that_is_overwritten_serves_until_its_successor_can(tmp_path):
    source, tracker = Source("m", tmp_path / "1"), versions.VersionTracker(60)
    save(tmp_path, "1")
    served = tracker.choose(source, ())
    (tmp_path / "1" / "server.log").write_text("no part of the model")
    assert look(tracker, source, served) == look(tracker, source, served) == served
    save(tmp_path, "1", "another graph")
    assert look(tracker, source, served) == served
    assert look(tracker, source, served) != served
