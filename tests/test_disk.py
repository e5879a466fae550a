import pytest

from tfsmith import disk


def test_a_failed_write_leaves_the_old_file(tmp_path):
    disk.write(tmp_path / "file", "old")
    with pytest.raises(OSError), disk.replacing(tmp_path / "file") as draft:
        draft.write_text("half")
        raise OSError
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("file", "old")]
