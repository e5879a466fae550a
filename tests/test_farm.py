"""The servers that other tests rely on, against Bazel with no tfsmith between them."""

import os
import subprocess

import farm
import httpx
import psutil
import pytest

from tfsmith import cache
from tfsmith.source.routes.debian import mirrors, pins
from tfsmith.toolchain import archives, bazel, downloads

pytestmark = pytest.mark.toolchain

BUILD = """\
genrule(name = "source", outs = ["main.cc"], cmd = "echo 'int main() { return 42; }' > $@")
cc_binary(name = "answer", srcs = ["main.cc"])
genrule(name = "large", outs = ["large.bin"], cmd = "head -c 200000000 /dev/urandom > $@")
genrule(name = "size", srcs = ["large.bin"], outs = ["size.txt"], cmd = "wc -c < $< > $@")
genrule(name = "look", outs = ["seen.txt"], cmd = "ls $(FOLDER) > $@")
"""


class Client:
    """One user's Bazel, with an output base of its own."""

    def __init__(self, workspace, output_base):
        self.workspace, self.output_base = workspace, output_base
        self.bin = workspace / "bazel-bin"

    def run(self, *arguments):
        argv = [*bazel.from_conda("6.5.0"), "--ignore_all_rc_files"]
        argv += [f"--output_base={self.output_base}", *arguments]
        env = {"PATH": os.defpath, "HOME": str(self.workspace), "USER": "user"}
        done = subprocess.run(argv, cwd=self.workspace, env=env, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stderr

    def build(self, *arguments):
        """Build from nothing, and return what Bazel said."""
        self.run("clean")
        return self.run("build", *arguments)


@pytest.fixture(scope="module")
def clients(tmp_path_factory):
    workspace = tmp_path_factory.mktemp("workspace")
    (workspace / "BUILD").write_text(BUILD)
    with (workspace / "WORKSPACE").open("w") as file:
        for name in ("rules_cc", "rules_java"):  # Bazel would fetch them from GitHub
            pin = pins.load().archives[name]
            strip = pins.load().groups["common"].repositories[name].strip
            urls = [f"{host}/pool/main/{pin.file}" for host in mirrors.configured()]
            archives.unpack(downloads.fetch(urls, pin.sha256), workspace / name, strip=strip)
            (workspace / name / "WORKSPACE").write_text("")
            file.write(f'local_repository(name = "{name}", path = "{name}")\n')
    both = [Client(workspace, tmp_path_factory.mktemp("out")) for _ in range(2)]
    yield both
    for client in both:
        bazel.stop_server(client.output_base)


@pytest.fixture(autouse=True)
def no_server_is_left(tmp_path):
    yield
    inside = [
        found
        for found in psutil.process_iter(["cwd"])
        if f"{found.info['cwd']}/".startswith(f"{tmp_path}/")
    ]
    assert not psutil.wait_procs(inside, timeout=10)[1]


@pytest.mark.parametrize(
    ("guard", "headers"),
    [
        ({"user": "ann", "password": "a:b $c"}, {"Authorization": "Basic YW5uOmE6YiAkYw=="}),
        ({"token": "t.k-n"}, {"Authorization": "Bearer t.k-n"}),
    ],
)
def test_webdav_demands_its_credentials_and_can_be_taken_down(tmp_path, guard, headers):
    with farm.webdav(tmp_path / "my 缓存", **guard) as server:
        url = f"{server.url}/ac/1"
        httpx.put(url, content=b"wrong", headers={"Authorization": "Bearer other"})
        httpx.put(url, content=b"right", headers=headers)
        assert httpx.get(url, headers=headers).content == b"right"
        assert httpx.get(url).status_code == 401
        assert server.requests()[:2] == [("PUT", 401, "/ac/1"), ("PUT", 201, "/ac/1")]
        server.stop()
        with pytest.raises(httpx.ConnectError):
            httpx.get(url)


@pytest.mark.slow
@pytest.mark.parametrize("serve", [farm.webdav, farm.buildgrid])
def test_a_second_output_base_builds_from_the_cache(tmp_path, clients, serve):
    first, second = clients
    with serve(tmp_path / "my 缓存") as server:
        arguments = [f"--remote_cache={server.url}", "answer", "size"]
        assert "remote cache hit" not in first.build(*arguments)
        assert "5 remote cache hit" in second.build(*arguments)
    assert subprocess.run([second.bin / "answer"]).returncode == 42
    assert (second.bin / "large.bin").stat().st_size == 200_000_000


@pytest.mark.slow
@pytest.mark.parametrize("instance", ["", "team"])
def test_the_worker_runs_each_action_once(tmp_path, clients, instance):
    first, second = clients
    with farm.executor(tmp_path / "my 农场", instance=instance) as server:
        arguments = [f"--remote_executor={server.url}", f"--remote_instance_name={instance}"]
        assert "5 remote." in first.build(*arguments, "answer", "size")
        assert "5 remote cache hit" in second.build(*arguments, "answer", "size")
        assert server.actions() == 5
    assert subprocess.run([second.bin / "answer"]).returncode == 42
    assert (second.bin / "size.txt").read_text() == "200000000\n"


@pytest.mark.slow
def test_the_worker_sees_only_what_is_shown_of_a_hidden_folder(tmp_path, clients):
    client, home = clients[0], tmp_path / "home"
    for name in ("private", "shared"):
        (home / name).mkdir(parents=True)
    hide = [home, tmp_path, client.workspace, client.output_base, cache.root()]
    with farm.executor(tmp_path / "farm", hide=hide, show=[home / "shared"]) as server:
        client.build(f"--remote_executor={server.url}", f"--define=FOLDER={home}", "look", "answer")
        assert server.actions() == 4
    assert (client.bin / "seen.txt").read_text() == "shared\n"
