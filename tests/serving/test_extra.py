import pytest
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from tfsmith.problems import TfsmithError
from tfsmith.serving import extra
from tfsmith.serving.rest.connections import Connection
from tfsmith.serving.rest.server import RestServer


def test_an_untested_uvicorn_passes_if_it_has_what_the_server_uses(monkeypatch):
    monkeypatch.setattr(extra, "UVICORN", ("0.1", "0.2"))
    extra.require()
    monkeypatch.delattr(HttpToolsProtocol, "on_body")
    with pytest.raises(TfsmithError, match=r"(?s)uvicorn-unsupported.*on_body.*uvicorn==0\.2"):
        extra.require()


@pytest.mark.parametrize("ours", [Connection, RestServer])
def test_each_method_that_the_server_overrides_is_watched(ours):
    theirs = ours.__base__
    overridden = [name for name in vars(ours) if name in vars(theirs) and name[0] != "_"]
    assert overridden and not extra.uvicorn_lacks()
    for name in overridden:
        assert name in f"{extra._CONNECTION} {extra._SERVER}".split()
