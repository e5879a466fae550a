"""What runs a model's kernels: a session of TensorFlow, or Lite's interpreters."""

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Protocol

from tfsmith.serving.inference.paces import Pace
from tfsmith.shipped import trials

if TYPE_CHECKING:  # the supervisor imports this package, and needs no NumPy for Lite
    from tfsmith.runtime.dtypes import Array
    from tfsmith.runtime.sessions import Endpoint

DEFAULT_SIGNATURE = "serving_default"

Call = Callable[[dict[str, "Array"], Pace, float | None], dict[str, "Array"]]
"""Gives the outputs of some inputs, at a pace and within some seconds. Raises StatusError.

Any thread may call it. An engine that cannot stop a call ignores the seconds.
"""


class Engine(Protocol):
    """One loaded model. It is unloaded when the last reference to it, or to a call of it, goes."""

    paces: Sequence[Pace]
    """Those that it has, fewest threads first."""
    most_at_once: int | None
    """How many calls it should be given together, if that is its own choice."""
    takes_any_shape: bool
    """Whether it is safe to give it a shape that the signature does not declare."""

    def call(
        self, signature: str, inputs: Mapping[str, "Endpoint"], outputs: Mapping[str, "Endpoint"]
    ) -> Call:
        """Return the call for some of a signature's outputs. Raises StatusError."""

    def for_trial(self) -> trials.Runtime:
        """Return what makes the calls of a trial."""

    def keys_fed(self, call: Mapping[str, Any], inputs: Mapping[str, "Endpoint"]) -> list[str]:
        """Return the input that each array of a trial's call is for."""
