"""Decides with which inputs each signature is called.

TensorFlow and Lite share this, and so do `bench` and the verification of a built library.
"""

import pickle
import tempfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from tfsmith.models.report import Signature, Source
from tfsmith.models.trial import child, given, inventing
from tfsmith.models.trial.given import Request
from tfsmith.models.trial.inventing import Slot, Style
from tfsmith.models.trial.judging import GIVE_INPUTS, Plan, Planned
from tfsmith.problems import TfsmithError
from tfsmith.shipped import inputs
from tfsmith.shipped.dtypes import Array


class Callee(NamedTuple):
    """One signature. `slots` has its tensors by input name; a ragged or sparse one has several.

    `order` is what the child needs besides the inputs. `effects` are its ops that reach outside.
    """

    signature: Signature
    slots: Mapping[str, Sequence[Slot]]
    order: Mapping[str, Any]
    effects: Sequence[str] = ()


class Unfed(Exception):
    """A signature takes something that no file or invention can give. Its text says what."""


def plan(
    signatures: Mapping[str, Signature],
    describe: Callable[[str], Callee],
    file: Path | None,
    warm_up: Path | None = None,
) -> Plan:
    """Return the plan of a trial. `warm_up` is a folder that may have warm-up requests.

    Raises TfsmithError if the user's `file` does not fit the model.
    """
    own = [given.read(file, signatures)] if file else []
    requests = list(given.of_warm_up(warm_up)) if warm_up else []
    planned = {}
    calls = []
    for name in signatures:
        try:
            callee = describe(name)
            source, tried = attempts(name, callee, own, requests)
        except Unfed as reason:
            planned[name] = Planned(None, str(reason))
        except ValueError as error:
            raise TfsmithError.of("bad-model-inputs", path=file, reason=error) from None
        else:
            planned[name] = Planned(source, takes_inputs=bool(callee.slots))
            calls.append({"name": name, "attempts": list(map(_packed, tried)), **callee.order})
    return planned, calls


def attempts(
    name: str,
    callee: Callee,
    own: Sequence[Request] = (),
    warm_up: Sequence[Request] = (),
    style: Style = inventing.FOR_TRIAL,
) -> tuple[Source, list[list[Array]]]:
    """Return the sets of arrays with which to call a signature, and where they come from.

    Raises Unfed if it is not to be called, and ValueError if the user's `own` values do not fit.
    """
    if real := real_inputs(name, callee, own, warm_up):
        source, arrays = real
        return source, [arrays]
    invented = inventing.attempts([one for slots in callee.slots.values() for one in slots], style)
    if not invented:
        raise Unfed(f"its inputs are too large to invent; {GIVE_INPUTS}")
    return "generated", invented


def real_inputs(
    name: str, callee: Callee, own: Sequence[Request], warm_up: Sequence[Request]
) -> tuple[Source, list[Array]] | None:
    """Return the user's arrays, or else a warm-up request's. Raises as `attempts` does."""
    if (arrays := _first_that_fits(name, callee, own)) is not None:
        return "given", arrays
    if callee.effects:
        raise Unfed(f"it can act outside its process ({', '.join(callee.effects)}); {GIVE_INPUTS}")
    try:
        arrays = _first_that_fits(name, callee, warm_up)
    except (ValueError, Unfed):  # the server reports a warm-up request that does not fit
        return None
    if arrays is None:
        return None
    return "warm-up", arrays


def write(tried: Sequence[Sequence[Array]], folder: Path) -> list[str]:
    """Write each attempt to a new file in `folder`, for `inputs.read`. Returns their paths."""
    files = []
    for arrays in tried:
        with tempfile.NamedTemporaryFile(prefix="inputs-", dir=folder, delete=False) as file:
            pickle.dump(_packed(arrays), file, child.PICKLE)
        files.append(file.name)
    return files


def _packed(arrays: Sequence[Array]) -> list[Any]:
    """Return one attempt in the form that a child can unpickle."""
    return list(map(inputs.packed, arrays))


def _first_that_fits(name: str, callee: Callee, requests: Sequence[Request]) -> list[Any] | None:
    for request in requests:
        values = request.for_signature(name, callee.signature)
        if values is None:
            continue
        if any(len(slots) > 1 for slots in callee.slots.values()):
            raise Unfed("a file cannot give its ragged or sparse input")
        return [given.as_array(values[key], slot.dtype) for key, (slot,) in callee.slots.items()]
    return None
