"""Other users of this machine, each with a cache of their own."""

import os
from contextlib import contextmanager

from tfsmith import cache, disk
from tfsmith.toolchain import bazel


@contextmanager
def arrive(folder, *, downloads=True):
    """Yields a new user's variables. With `downloads`, they fetch nothing that we have fetched,
    but still install, configure and compile all for themselves."""
    own = folder / "cache"
    for each in ("cache/packages", "home/bin", "files"):
        (folder / each).mkdir(parents=True)
    env = {
        "TFSMITH_CACHE": str(own),
        "HOME": str(folder / "home"),
        "USER": folder.name,
        "LOGNAME": folder.name,
        "PATH": f"{folder}/home/bin:/bin:{os.environ['PATH']}",
    }
    if downloads:
        for store in ("conda", "uv"):
            ours = cache.obtain("packages", store, lambda _: None, resume=True)
            (own / "packages" / store).symlink_to(ours)
        for number, file in enumerate(cache.root().glob("download/*/*")):
            (folder / "files" / f"{number}-{file.name}").symlink_to(file)
        env["TFSMITH_DISTDIR"] = str(folder / "files")
    try:
        yield env
    finally:
        for output_base in own.glob("build/*/out"):
            bazel.stop_server(output_base)
        disk.remove_tree(own)
