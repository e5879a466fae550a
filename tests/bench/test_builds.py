import pytest

from tfsmith.bench import builds

HASWELL = {"sse2", "sse4_1", "sse4_2", "avx", "avx2", "fma"}
GUARD = "I tensorflow/core/platform/cpu_feature_guard.cc:142] "
# As 1.15, 2.5 and 2.14 word it.
WORDINGS = [
    "Your CPU supports instructions that this TensorFlow binary was not compiled to use: {}\n",
    "This TensorFlow binary is optimized with oneAPI Deep Neural Network Library (oneDNN) to use "
    "the following CPU instructions in performance-critical operations:  {}\nTo enable them in "
    "other operations, rebuild TensorFlow with the appropriate compiler flags.\n",
    "This TensorFlow binary is optimized to use available CPU instructions in performance-critical "
    "operations.\nTo enable the following instructions: {}, in other operations, rebuild.\n",
]


@pytest.mark.parametrize("wording", WORDINGS)
@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_what_the_guard_does_not_list_was_compiled(wording, ending):
    log = (GUARD + wording.format("AVX2 AVX512F AVX512_VNNI FMA")).replace("\n", ending)
    features = HASWELL | {"avx512f", "avx512_vnni"}
    assert builds.instructions(log, features, (2, 14), "linux") == (
        ("SSE4.1", "SSE4.2", "AVX"),
        ("AVX2", "AVX512F", "AVX512_VNNI", "FMA"),
    )


def test_a_native_build_leaves_nothing_unused():
    used, unused = builds.instructions("", HASWELL, (2, 14), "linux")
    assert (used, unused) == (("SSE4.1", "SSE4.2", "AVX", "AVX2", "FMA"), ())


def test_a_set_that_an_old_guard_never_checks_is_not_claimed():
    used, _ = builds.instructions("", HASWELL | {"avx512_vnni"}, (1, 15), "linux")
    assert "AVX512_VNNI" not in used
    assert builds.instructions("", HASWELL, (1, 15), "windows")[0] == ("AVX", "AVX2")


@pytest.mark.parametrize(("log", "features"), [(GUARD + "New words.", HASWELL), ("", {"asimd"})])
def test_nothing_is_claimed_without_evidence(log, features):
    assert builds.instructions(log, features, (2, 22), "linux") == (None, None)
