"""A client does not send a large request again, so its connection must not be moved needlessly."""

import time

import grpc
import pytest
import servers
from servers import eventually, predict_request

from tfsmith.serving.rpc import endings

pytestmark = pytest.mark.toolchain

PREDICT = "/tensorflow.serving.PredictionService/Predict"
ROWS = 50_000
LARGE = predict_request("m", x={"dtype": 1, "shape": [ROWS, 2], "tensor_content": bytes(8 * ROWS)})


def connect(address):
    """Return a call that has a connection of its own."""
    options = {"grpc.enable_http_proxy": 0, "grpc.use_local_subchannel_pool": 1}
    call = grpc.insecure_channel(address, list(options.items())).unary_unary(PREDICT)
    return lambda request: call(request.SerializeToString(), timeout=servers.PATIENCE)


def client_ports(worker, server):
    port = int(server.ready["grpc"].rpartition(":")[2])
    connections = worker.net_connections("tcp")
    return {one.raddr.port for one in connections if one.raddr and one.laddr.port == port}


def test_a_message_over_the_limit_is_refused():
    model = servers.models() / "scale"
    with (
        servers.serving(model, "--max-request-mb=1", connection_seconds=None) as server,
        pytest.raises(grpc.RpcError) as raised,
    ):
        server.predict(bytes(2 << 20))
    assert raised.value.code() == grpc.StatusCode.RESOURCE_EXHAUSTED


def test_after_a_large_request_a_connection_stays_until_its_worker_is_replaced(tmp_path):
    models = {"m": servers.models() / "scale", "slow": servers.models() / "hazard"}
    (tmp_path / "config").write_text(servers.config_of(**models))
    socket = tmp_path / "socket"
    flags = (f"--model_config_file={tmp_path}/config", f"--grpc_socket_path={socket}")
    with servers.serving(*flags, "--ops", servers.HAZARD, connection_seconds=None) as server:
        (worker,) = server.workers()
        first = socket.stat().st_ino
        server.predict(LARGE)
        eventually(lambda: socket.stat().st_ino != first)
        ageing = client_ports(worker, server)
        calls = [connect(server.ready["grpc"]), connect(f"unix:{socket}")]
        assert all(call(LARGE) for call in calls)
        lasting = client_ports(worker, server) - ageing
        old_enough = time.monotonic() + endings.MOVED_SECONDS

        endless = predict_request("slow", x={"dtype": 1, "shape": [1, 2], "float_val": [1e6]})
        with pytest.raises(grpc.RpcError, match="DEADLINE_EXCEEDED"):
            server.predict(endless, timeout=0.5)
        while time.monotonic() < old_enough:
            assert all(call(LARGE) for call in calls)
            time.sleep(0.1)
        assert client_ports(worker, server) == lasting

        # A client that waits for each reply hears of the stop before it sends again.
        while worker in server.workers():
            assert time.monotonic() < old_enough + servers.PATIENCE
            assert all(call(LARGE) for call in calls)
        assert all(call(LARGE) for call in calls)
