import sys

from hypothesis import given
from hypothesis import strategies as st

from tfsmith import process
from tfsmith.credentials import public

passwords = st.text("abc123:@%!$&'()*+,;=", max_size=20).map(lambda text: f"SECRET{text}SECRET")
tokens = st.text(st.characters(min_codepoint=32, max_codepoint=126)).map(lambda t: f"{t}SECRET")


@given(passwords, st.sampled_from(["https", "grpc", "git+ssh"]))
def test_a_urls_password_goes_and_the_rest_stays(password, scheme):
    text = f"from {scheme}://me:{password}@host:1/a@b to me@host"
    assert public(text) == f"from {scheme}://host:1/a@b to me@host"


@given(
    tokens, st.sampled_from(["remote", "remote_cache", "remote_exec", "bes"]), st.sampled_from("= ")
)
def test_a_headers_value_goes_and_its_name_stays(token, service, between):
    start = f"bazel --{service}_header{between}x-key="
    assert public(f"{start}{token}\nnext") == f"{start}...\nnext"


def test_a_log_and_an_error_hold_no_password(tmp_path):
    argv = [sys.executable, "-c", "import sys; sys.exit(sys.argv[1])", "https://me:SECRET@host/"]
    process.stream(argv, lambda line: None, log=tmp_path / "log")
    assert (tmp_path / "log").read_text().count("https://host/") == 2
    error = process.run(argv).error("it")
    assert "SECRET" not in f"{error}{error.log}"
