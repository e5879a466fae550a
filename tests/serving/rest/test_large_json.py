"""A body that is read in pieces gives what it gives when it is read whole."""

import asyncio
import base64
import json
import random
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tfsmith.runtime.capi import StatusError
from tfsmith.runtime.dtypes import DTYPES
from tfsmith.serving.rest import dense, documents, predict, streaming
from tfsmith.serving.rest.spools import Spool

TEXT = st.text('ab,[]{}":\\ \n梨😀', max_size=80)
BINARY = st.binary(max_size=90).map(lambda data: {"b64": base64.b64encode(data).decode()})
LEAVES = st.none() | st.booleans() | st.integers(-999, 999) | st.floats(-9, 9) | TEXT | BINARY
KEYS = st.text('ab,["\\', max_size=4)
VALUES = st.recursive(
    LEAVES, lambda v: st.lists(v, max_size=6) | st.dictionaries(KEYS, v, max_size=4), max_leaves=25
)
BODIES = st.builds(
    lambda document, indent, ascii: json.dumps(
        document, indent=indent, ensure_ascii=ascii
    ).encode(),
    st.dictionaries(KEYS, VALUES, max_size=3),
    st.sampled_from([None, 1]),
    st.booleans(),
)
WINDOWS = st.integers(40, 120)


async def gathered(value):
    """Returns plain values, with each string and b64 object as its bytes."""
    if isinstance(value, streaming.Long):
        whole = {} if value.is_object else []
        while (members := await value.next()) is not None:
            if value.is_object:
                whole |= {key: await gathered(member) for key, member in members.items()}
            else:
                whole += [await gathered(member) for member in members]
        return whole
    if isinstance(value, str) or documents.is_binary(value):
        return documents.to_bytes(value)
    if isinstance(value, dict):
        return {key: await gathered(member) for key, member in value.items()}
    return [await gathered(one) for one in value] if isinstance(value, list) else value


def in_pieces(body, window):
    spool = Spool(len(body))
    spool.add(body)
    with mock.patch.object(streaming, "WINDOW_BYTES", window):
        return asyncio.run(gathered(streaming.document(spool, lambda: asyncio.sleep(0))))


@settings(max_examples=150)
@given(BODIES, WINDOWS)
def test_any_document_is_read_as_it_is_when_whole(body, window):
    assert in_pieces(body, window) == asyncio.run(gathered(json.loads(body)))


@settings(max_examples=200)
@given(BODIES, WINDOWS, st.floats(0, 0.999), st.sampled_from([b"", *map(str.encode, ',[]{}":\\')]))
def test_what_is_not_json_is_refused_wherever_it_is_cut(body, window, share, byte):
    at = int(len(body) * share)
    damaged = body[:at] + byte + body[at + 1 :]
    try:
        json.loads(damaged)
    except ValueError:
        with pytest.raises((StatusError, ValueError)):
            in_pieces(damaged, window)


@pytest.mark.toolchain
@pytest.mark.parametrize("form", ["instances", "inputs"])
def test_a_large_request_and_its_reply_lose_nothing(server, form):
    values = np.random.default_rng(0).integers(-999, 999, (300, 50, 5)).tolist()
    reply = server.ask("echo:predict", {form: values, "signature_name": "int32"})
    assert list(reply.values()) == [values]
    values[-1][-1].pop()
    refusal = server.ask("echo:predict", {form: values, "signature_name": "int32"}, status=400)
    assert "ragged" in refusal["error"]


def test_the_fast_reader_of_numbers_agrees_with_the_ordinary_one(monkeypatch):
    monkeypatch.setattr(dense, "WINDOW_BYTES", 48)
    rng, outcomes = random.Random(0), []
    forms = '{"instances": %s}', '{"inputs":{"x":%s}, "signature_name": ""}', '{"inputs": "%s"}'
    damage = [*"[],. -", "", "1e39", "9" * 20, "0.5", "-1", "300", "NaN"]

    async def fast(body, signature):
        spool, pause = Spool(len(body)), lambda: asyncio.sleep(0)
        spool.add(body)
        found = await dense.find(spool, signature, pause)
        return found and await found.read(spool, pause)

    def outcome(read):
        try:
            array = read()
        except StatusError:
            return "refused"
        return None if array is None else (array.shape, array.dtype, array.tobytes())

    for _ in range(3000):
        spec = SimpleNamespace(dtype=DTYPES[rng.choice([1, 2, 3, 4, 9, 19, 23])])
        signature = SimpleNamespace(
            name="", required=["x"], inputs={"x": spec}, input={"x": spec}.get, strict=True
        )
        shape = [rng.choice([0, 1, 1, 2, 3, 4, 7]) for _ in range(rng.randint(1, 4))]
        values = np.arange(np.prod(shape)).reshape(shape) % 200 * rng.choice([1, 1, 0.1])
        text = json.dumps(values.tolist(), indent=rng.choice([None, 0]))
        if rng.random() < 0.6:
            at = rng.randrange(len(text))
            text = text[:at] + rng.choice(damage) + text[at + rng.randint(0, 2) :]
        body = (rng.choice(forms) % text).encode()
        if ours := outcome(lambda b=body, s=signature: asyncio.run(fast(b, s))):
            slow = outcome(lambda b=body, s=signature: predict.read(documents.parse(b), s)[0]["x"])
            assert ours == slow, body
            outcomes.append(ours == "refused")
    assert outcomes.count(True) > 100 < outcomes.count(False)
