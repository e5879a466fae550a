import pytest
from hypothesis import given
from hypothesis import strategies as st

from tfsmith.ops.build import messages


def is_own(file):
    return "mine" in file


@pytest.mark.parametrize(
    ("output", "expected"),
    [
        (
            "In file included from /mine/a.cc:1:\n/tf/t.h:9:3: error: no member named 'x'\n"
            "/mine/a.cc:7:5: note: in instantiation of function template 'f<int>' requested here",
            "/mine/a.cc:7: no member named 'x'",
        ),
        (
            "In file included from /tf/op.h:2,\n                 from /mine/a.cc:1:\n"
            "/tf/t.h: In instantiation of 'void f(T) [with T = int]':\n"
            "/mine/a.cc:7:5:   required from here\n/tf/t.h:9:3: error: static assertion failed",
            "/mine/a.cc:7: static assertion failed",
        ),
        (
            '/mine/k.cu(4): error: identifier "n" is undefined',
            '/mine/k.cu:4: identifier "n" is undefined',
        ),
        ("C:\\mine\\a.cc(4,2): error C2065: 'n': undeclared", "C:\\mine\\a.cc:4: 'n': undeclared"),
        ("In file included from /mine/a.cc:1:\n/tf/t.h:9:3: error: old", "/mine/a.cc:1: old"),
        ("\x1b[01m/mine/a.cc:2:1: \x1b[31merror: \x1b[mbad\r\n", "/mine/a.cc:2: bad"),
    ],
)
def test_each_compilers_error_leads_with_the_users_line(output, expected):
    summary, evidence = messages.first_errors(output, is_own)
    assert summary == expected
    assert evidence[0].startswith(summary.partition(".c")[0])


def test_clangs_names_lose_their_template_arguments():
    output = "/mine/a.cc:1:1: warning: 'Old<const char *>' is deprecated\n1 warning generated."
    assert messages.warnings(output, is_own)[1].evidence == ("Old: 1 use, at /mine/a.cc:1.",)


def test_warnings_are_the_users_own_each_once_with_deprecations_counted():
    unused = "/mine/a.h:1:5: warning: unused variable 'n' [-Wunused-variable]"
    old = "warning: 'int tsl::Old(int)' is deprecated: Use New. [-Wdeprecated-declarations]"
    lines = [unused, "/tf/t.h:3:1: warning: noise", unused, f"/tf/t.h:5:1: {old}"]
    lines += [f"/mine/a.cc:{line}:1: {old}" for line in (4, 8)]
    kept, deprecations = messages.warnings("\n".join(lines), is_own)
    assert kept == (unused,)
    assert deprecations.evidence == ("tsl::Old: 2 uses, from /mine/a.cc:4. Use New.",)


PIECES = [
    "/mine/a.cc",
    "/tf/t.h",
    ":1:2: ",
    "(3): ",
    "error: ",
    "warning: ",
    "note: ",
    "'",
    " ",
    "(",
    "\n",
    "is deprecated",
    "x" * 500,
]


@given(st.lists(st.sampled_from(PIECES), max_size=40).map("".join))
def test_any_output_gives_short_evidence(output):
    _, evidence = messages.first_errors(output, is_own)
    kept, _ = messages.warnings(output, is_own)
    assert all(
        len(line) <= messages.MAX_WIDTH + 3
        for text in (*evidence, *kept)
        for line in text.splitlines()
    )
