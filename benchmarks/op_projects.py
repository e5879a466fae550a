"""What porting adds to a build, and a project of many classic sources against the official recipe.

Run: python benchmarks/op_projects.py [many] [porting]

The large project is banded-matrices 0.2.1, and the ported one is tensorflow-sparse-conv-ops. The
recipe is one Python start for the flags, then g++ -O2 on as many sources at once as there are
cores. Each of tfsmith's builds has an empty cache.
"""

import os
import shlex
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from measure import TFSMITH, command, medians, report
from op_build import FLAGS

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
import corpus

import tfsmith
from tfsmith.host import resources
from tfsmith.ops.build.source_tree import SourceTree
from tfsmith.ops.porting import copies
from tfsmith.ops.porting.headers import Headers
from tfsmith.ops.porting.porter import Porter
from tfsmith.toolchain import tensorflows

RELEASE = "2.22.0"


def many_sources(folder, python):
    project = corpus.project("banded_matrices", RELEASE)

    def official():
        said = subprocess.check_output([python, "-c", FLAGS], text=True, stderr=subprocess.DEVNULL)
        flags = [
            *shlex.split(said),
            "-fPIC",
            "-O2",
            "-DNDEBUG",
            *(f"-I{i}" for i in project.includes),
        ]
        jobs = [command("g++", "-c", source, *flags, cwd=folder) for source in project.sources]
        with ThreadPoolExecutor(resources.cores()) as pool:
            list(pool.map(lambda job: job(), jobs))
        command("g++", "-shared", *folder.glob("*.o"), *flags, cwd=folder)()

    env = {**os.environ, "TFSMITH_CACHE": str(folder / "cache"), "TFSMITH_PRECOMPILE": "0"}
    ours = command(TFSMITH, "op", "build", project.root, "--python", python, "-o", folder, env=env)
    theirs, mine = medians(official, ours, rounds=1, warm_up=False)
    figure = f"{theirs / mine:.2f} times faster ({mine:.0f} s against {theirs:.0f} s)"
    report(f"{len(project.sources)} classic sources", figure, "3 times", theirs >= 3 * mine)


def porting(folder, python):
    """Two builds differ by more than porting takes, so it is timed alone."""
    installation = tensorflows.installation(str(python), None)
    project = corpus.project("tensorflow_sparse_conv_ops", RELEASE)

    def port():
        os.environ["TFSMITH_CACHE"] = tempfile.mkdtemp(dir=folder)
        headers = Headers.of(installation)
        headers.search_path()
        porter = Porter(SourceTree(project, project.flags), headers)
        assert [copies.write(porter.port(source), folder) for source in project.sources]

    def build():
        os.environ |= {"TFSMITH_CACHE": tempfile.mkdtemp(dir=folder), "TFSMITH_PRECOMPILE": "0"}
        built = tfsmith.build_op(project.root, python=python, output=folder, cuda=False)
        assert built.libraries[0].ported

    alone, whole = medians(port, build, rounds=1, warm_up=False)
    figure = f"{alone / (whole - alone):.1%} ({alone:.2f} s of {whole:.1f} s)"
    report("porting adds", figure, "under 5%", alone < 0.05 * (whole - alone))


if __name__ == "__main__":
    interpreter = tensorflows.provision(RELEASE).path
    parts = {"many": many_sources, "porting": porting}
    for part in sys.argv[1:] or parts:
        with tempfile.TemporaryDirectory() as name:
            parts[part](Path(name), interpreter)
