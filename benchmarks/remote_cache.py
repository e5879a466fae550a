"""What a team's cache saves: two users, each with their own cache and checkout, build lite.

`python benchmarks/remote_cache.py [http|grpc]` starts nginx or BuildGrid on loopback. The first
user's build takes minutes.
"""

import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from measure import TFSMITH, report

sys.path.append(str(Path(__file__).parents[1] / "tests"))

import colleagues
import farm

from tfsmith.source.request import BuildRequest
from tfsmith.source.routes import origins
from tfsmith.source.running import stages

start = {"http": farm.webdav, "grpc": farm.buildgrid}[sys.argv[1] if sys.argv[1:] else "http"]
tree = stages.provide(origins.locate(BuildRequest("2.14.1", origin="debian")).stage)


def build(home, url):
    with colleagues.arrive(home) as env:
        checkout = shutil.copytree(tree, home / f"{home.name}-tensorflow", symlinks=True)
        argv = ["env", *map("=".join, env.items()), TFSMITH, "build", checkout, "-o", home / "out"]
        argv += [
            "--from",
            "debian",
            "--target",
            "lite",
            "--without",
            "xnnpack",
            "--remote-cache",
            url,
            "--json",
        ]
        return json.loads(subprocess.check_output(argv))


with tempfile.TemporaryDirectory() as folder, start(Path(folder, "server")) as server:
    first, second = (build(Path(folder, name), server.url) for name in ("ann", "bob"))

hits, total = second["actions"]["remote_cache"], sum(second["actions"].values())
report(
    "the second user's hits", f"{hits} of {total} ({hits / total:.0%})", "95%", hits >= 0.95 * total
)
slow, quick = first["bazel_seconds"], second["bazel_seconds"]
figure = f"{slow / quick:.1f} times faster ({quick:.1f} s, {slow:.1f} s)"
report("the second user's Bazel step", figure, "10", slow >= 10 * quick)
