import pytest
from hypothesis import given
from hypothesis import strategies as st

from tfsmith.cxx import sources


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    return tmp_path_factory.mktemp("sources") / "a.cc"


PIECES = [b"\xef\xbb\xbf", b"\r\n", b"\r", b"\n", b"\xe9", b"\xc3\xa9", b"\xed\xa0\x80", b"a"]


@given(content=st.lists(st.sampled_from(PIECES)).map(b"".join))
def test_what_is_read_encodes_to_the_same_bytes(file, content):
    file.write_bytes(content)
    assert sources.encode(sources.read(file)) == content


def test_code_can_be_searched_and_printed_whatever_the_files_encoding(file):
    file.write_bytes(b'\xef\xbb\xbf#include \\\r\n"caf\xe9.h" // \xe9\r#include <b>\r\n')
    assert sources.INCLUDE.findall(sources.code(file)) == [('"', "caf\ufffd.h"), ("<", "b")]
