"""Models in a bucket of a real S3 server: MinIO from conda-forge, on loopback."""

import socket
import subprocess
from contextlib import ExitStack, contextmanager

import pytest
import s3fs
import servers
from servers import eventually

from tfsmith.toolchain import conda

pytestmark = pytest.mark.toolchain

USER, SECRET = "tester", "not-a-real-secret"


@pytest.fixture
def store(tmp_path, monkeypatch):
    """Gives a function that runs the S3 server for a block, always on the same port and data."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    address = f"127.0.0.1:{port}"
    variables = {
        **dict.fromkeys(["MINIO_ROOT_USER", "AWS_ACCESS_KEY_ID"], USER),
        **dict.fromkeys(["MINIO_ROOT_PASSWORD", "AWS_SECRET_ACCESS_KEY"], SECRET),
        **dict.fromkeys(["MINIO_BROWSER", "MINIO_UPDATE"], "off"),
        **dict.fromkeys(["NO_PROXY", "no_proxy"], "127.0.0.1"),
        "AWS_EC2_METADATA_DISABLED": "true",
        "S3_ENDPOINT": address,
        "S3_USE_HTTPS": "0",
    }
    argv = [conda.environment(["minio-server"]) / "bin/minio", "--certs-dir", tmp_path / "certs"]
    argv += ["server", "--quiet", "--address", address, tmp_path / "data"]
    for name, value in variables.items():
        monkeypatch.setenv(name, value)

    def answers(client):
        try:
            return client.ls("", refresh=True) is not None
        except Exception:
            return False

    @contextmanager
    def running():
        client = s3fs.S3FileSystem(endpoint_url=f"http://{address}", skip_instance_cache=True)
        with subprocess.Popen(argv) as process:
            try:
                eventually(lambda: answers(client))
                yield client
            finally:
                process.kill()

    return running


def upload(client, number):
    client.put(str(servers.models() / f"scale/{number}"), f"models/我的 m/{number}", recursive=True)


def test_versions_come_from_a_bucket_and_outlast_its_server(store):
    with ExitStack() as stack:
        with store() as client:
            client.mkdir("models")
            upload(client, 1)
            client.pipe("models/config", servers.config_of(m="s3://models/我的 m").encode())
            server = stack.enter_context(servers.serving("--model_config_file=s3://models/config"))
        eventually(lambda: "store-unreachable" in server.log)
        assert server.factor("m") == 1
        with store() as client:
            upload(client, 2)
            eventually(lambda: server.factor("m") == 2)
        assert SECRET not in server.log


def test_a_bucket_that_cannot_be_read_is_named(store, cli):
    flags = "--json", "--tf", servers.RELEASE, "--rest-port=0", "--grpc-port=0"
    with store():
        absent = cli("serve", "s3://absent/m", *flags, status=1, timeout=120)
    down = cli("serve", "s3://absent/m", *flags, status=1, timeout=120)
    assert absent.ids == down.ids == ["store-unreachable"]
    assert "s3://absent/m cannot be read: it does not exist" in absent.stderr
