import os
import shutil
import subprocess
from pathlib import Path

import colleagues
import pytest

from tfsmith import cache
from tfsmith.toolchain import bazel

CONFIGURED_BY = ("configure.py", "configure", ".bazelrc", ".bazelversion", "LICENSE", "tools")


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module", autouse=True)
def own_build_folders_are_removed():
    before = set(cache.root().glob("build/*"))
    yield
    for folder in set(cache.root().glob("build/*")) - before:
        with cache.idle("build", folder.name) as free:
            if free:
                bazel.stop_server(folder / "out")
        cache.evict("build", folder.name)


@pytest.fixture(scope="session")
def small_checkout(tensorflow_tree, tmp_path_factory):
    """A git checkout with the real configure script and .bazelrc, and a few quick targets."""
    tree = tmp_path_factory.mktemp("checkout") / "my 源码 $x's"
    for name in (*CONFIGURED_BY, "tensorflow/core/public/version.h"):
        (tree / name).parent.mkdir(parents=True, exist_ok=True)
        (shutil.copytree if name == "tools" else shutil.copy)(tensorflow_tree / name, tree / name)
    shutil.copytree(Path(__file__).with_name("small_tree"), tree, dirs_exist_ok=True)
    # Its dependencies are laid out with these files of the tree.
    shutil.copytree(tensorflow_tree / "third_party", tree / "third_party", symlinks=True)
    (tree / ".tf_configure.bazelrc").write_text("build --no_such_flag_of_the_users\n")
    who = {
        f"GIT_{role}_{part}": "t@t"
        for role in ("AUTHOR", "COMMITTER")
        for part in ("NAME", "EMAIL")
    }
    for command in ("init -qb main", "add -Af", "commit -qm tree", "tag -am tag v1"):
        subprocess.run(["git", *command.split()], cwd=tree, env=os.environ | who, check=True)
    return tree


@pytest.fixture(scope="module")
def colleague(tmp_path_factory):
    """The environment of another user: another name, home, PATH and cache."""
    with colleagues.arrive(tmp_path_factory.mktemp("colleague")) as env:
        yield env
