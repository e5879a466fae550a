"""How fast this machine's cores are, for estimates of a compile's time.

It is measured, because a virtual machine often hides its processor's name. A sort is full of
branches and pointers, as a compiler is, and takes the same time in every version of Python.
"""

import timeit

TYPICAL_SECONDS = 0.002  # of the sort, on a typical core; an AMD EPYC (Zen 5) takes 0.0011
TRIES = 5


def relative_time() -> float:
    """Return the time that a core takes for some work, as a multiple of a typical core's."""
    words = [str(number**3 % 100_003) for number in range(10_000)]
    # The quickest try is one that no other program interrupted.
    seconds = min(timeit.repeat(lambda: sorted(words), number=1, repeat=TRIES))
    return seconds / TYPICAL_SECONDS
