"""A wrong page fails, so that a passing one means something."""

import click
import pytest

from docs import invocations, pages, reader

NOT_RUN = "<!-- not run: a whole build -->\n"
WRONG = {
    "```sh\nfalse | cat\ntrue\n```": "exits 1",
    "<!-- exit: 1 -->\n```sh\ntrue\n```": "exits 0",
    "```console\n$ echo 1 s\n2 s\n```": "the page shows",
    "```console\n$ seq 2\n2\n1\n```": "the page shows",
    "<!-- varies -->\n```console\n$ echo 1 s\n2 ms\n```": "the page shows",
    "```console\n$ echo busy &\nready\n```": "the page shows",
    "```python\nprint(1)\n```\n```text\n2\n```": "the page shows",
    "```python\nraise SystemExit(3)\n```": "exits 3",
    "```toml\n[build]\ncpus = 'avx'\n```": "cpus",
    "```\ntrue\n```": "mark this block",
    "```sh\ntfsmith build nowhere/\n```": "mark a build",
    "    true\n": "mark this block",
    "<!-- slwo -->\n```sh\ntrue\n```": "no marker",
    "<!-- not run -->\n```sh\ntrue\n```": "needs a value",
    "<!-- slow -->\nProse.\n": "directly above",
    NOT_RUN + "```sh\ntfsmith build 2.22 -o dist --with nothing\n```": "nothing",
    NOT_RUN + "```sh\nA=1 tfsmith test 0.1 //a:b --gdb\n```": "plan 0.1",
}


@pytest.mark.toolchain
@pytest.mark.parametrize(("page", "why"), WRONG.items(), ids=range(len(WRONG)))
def test_a_wrong_page_fails(page, why, tmp_path):
    with pytest.raises(AssertionError, match=why):
        reader.follow(page, tmp_path)


@pytest.mark.toolchain
def test_the_folder_and_variables_carry_over_and_background_commands_end(tmp_path):
    page = """
```sh
mkdir a && cd a
WORD=$(cat <<END
one
END
)
```
<!-- varies -->
```console
$ echo "$PWD" \\
    $WORD 12.5 and more
/home/me/a one 3 ...
$ trap 'touch ~/ended' EXIT; echo ready; sleep 600 &
ready
```
"""
    reader.follow(page, tmp_path)
    assert (tmp_path / "home/ended").exists()


@pytest.mark.parametrize(
    "span", ["tfsmith op bild", "tfsmith build V --cdua", "tfsmith plan --from x"]
)
def test_a_wrong_command_in_prose_fails(span):
    with pytest.raises(click.UsageError):
        invocations.parse_mention(*invocations.find(span))


def test_anchors_are_githubs():
    page = "# A `--b`: c\n## D\n## D\n```sh\n# no\n```"
    assert pages.anchors(page) == {"a---b-c", "d", "d-1"}
