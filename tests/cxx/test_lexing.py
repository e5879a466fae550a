"""The readers of C++ text, against what the real preprocessor makes of it."""

import random
import subprocess

from hypothesis import given
from hypothesis import strategies as st

from tfsmith.cxx import conditions, lexer

HIDING = [
    '"a \\" hidden"',
    "'\"'",
    '/* " hidden */',
    "// ' hidden \\\n hidden\n",
    'R"x(hidden )" )x"',
]
CODE = ["shown", "1'000", "a / b", "FOR", "\r\n", "// hidden\r"]


@given(st.lists(st.sampled_from(HIDING + CODE)))
def test_masking_hides_strings_and_comments_and_nothing_else(pieces):
    text = " ".join(pieces)
    masked = lexer.mask(text)
    assert (len(masked), "hidden" in masked) == (len(text), False)
    assert masked.count("shown") == pieces.count("shown")


def test_a_condition_that_is_decided_is_decided_as_the_preprocessor_does():
    rng = random.Random(0)

    def condition(depth):
        if not depth or rng.random() < 0.2:
            return rng.choice(
                ["0", "2", "14", "A", "B", "U", "defined(A)", "defined B", "defined U"]
            )
        sign = rng.choice(["||", "&&", "==", "!=", "<", ">=", "+", "-", "*"])
        return rng.choice(["{}", "({})", "!({})"]).format(
            f"{condition(depth - 1)} {sign} {condition(depth - 1)}"
        )

    every = [condition(3) for _ in range(500)]
    ours = [conditions.evaluate(one, {"A": "2", "B": None}) for one in every]
    assert ours.count(None) < 400
    text = "".join(f"#if {one}\n1\n#else\n0\n#endif\n" for one in every)
    for unknown in ("-UU", "-DU=3"):
        argv = ["cpp", "-P", "-DA=2", unknown]
        real = subprocess.check_output(argv, input=text, text=True).split()
        assert [
            c for c, a, b in zip(every, ours, real, strict=True) if a not in (None, b == "1")
        ] == []
