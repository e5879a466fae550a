from contextlib import suppress

import pytest
import windows_dlls
from hypothesis import given
from hypothesis import strategies as st

from tfsmith.binaries import pe
from tfsmith.problems import TfsmithError

pytestmark = [pytest.mark.toolchain, windows_dlls.needs_mingw]


@pytest.fixture(scope="module")
def dll(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pe")
    (folder / "a.def").write_text("EXPORTS\ntext\nsum\ncounter DATA\nnap = KERNEL32.Sleep\n")
    source = 'const char *text(void) { return "2.14.1"; } int counter; int sum(int a) { return a; }'
    return windows_dlls.compile(folder / "a.dll", source, folder / "a.def", "-s")


def test_code_data_and_forwarders_are_told_apart(dll):
    found = pe.read(dll)
    kinds = {one.name: (one.data, one.forwarded) for one in found.exports()}
    code = (False, False)
    assert kinds == {"text": code, "sum": code, "counter": (True, False), "nap": (False, True)}
    assert found.machine == "x86_64" and set(found.needed) == windows_dlls.imports(dll).keys()


def test_a_returned_literal_is_read_without_running_it(dll):
    found = pe.read(dll)
    texts = {one.name: found.returned_text(one) for one in found.exports("t", "s", "c")}
    assert texts == {"text": "2.14.1", "sum": None, "counter": None}


@pytest.mark.parametrize(("size", "reason"), [(0, "empty"), (30, "cut short"), (2000, "cut short")])
def test_a_partial_download_is_named(dll, size, reason, tmp_path):
    (tmp_path / "cut.dll").write_bytes(dll.read_bytes()[:size])
    with pytest.raises(TfsmithError, match=reason):
        pe.read(tmp_path / "cut.dll")


@given(
    st.lists(
        st.tuples(st.integers(2, 900) | st.integers(2, 20000), st.integers(0, 255)), max_size=60
    )
)
def test_damage_gives_an_answer_or_a_diagnosis(dll, changes):
    data = bytearray(dll.read_bytes())
    for at, byte in changes:
        data[at % len(data)] = byte
    damaged = dll.with_name("damaged.dll")
    damaged.unlink(missing_ok=True)
    damaged.write_bytes(data)
    with suppress(TfsmithError):
        found = pe.read(damaged)
        assert all(isinstance(name, str) for name in found.needed)
        assert all(isinstance(found.returned_text(one), str | None) for one in found.exports())
