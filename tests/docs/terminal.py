"""A reader's terminal: a home folder of its own, and an active environment with TensorFlow."""

import os
import re
import signal
import site
import subprocess
import sys
import time
from pathlib import Path

from tfsmith import cache, installs
from tfsmith.toolchain import pythons, tensorflows

RELEASE = "2.22.0"
HOME = "/home/me"
START_SECONDS = 180
# The registries' settings, and pip's and uv's downloads, are all that the real home lends.
LENT = (".config/pip", ".config/uv", ".pip", ".cache/pip", ".cache/uv")
VARYING = r"(?:0x[0-9a-f]+|-?\d[\d,]*(?:\.\d+)?(?:e[-+]?\d+)?|[\u2500-\u259f]+)"


def environment(folder, release):
    """Make an environment that a page may install into. It sees that release, and tfsmith."""
    base = tensorflows.provision(release)
    pythons.create(base, folder)
    (packages,) = folder.glob("lib/python*/site-packages")
    ours = [f"import site; site.addsitedir({each!r})" for each in site.getsitepackages()]
    (packages / "lent.pth").write_text(
        "\n".join([str(installs.find(base.path).site_packages), *ours])
    )
    for name in ("pip", "pytest"):
        (folder / "bin" / name).write_text(
            f'#!/bin/sh\nexec "{folder}/bin/python" -m {name} "$@"\n'
        )
        (folder / "bin" / name).chmod(0o755)
    return folder


def first_missing(shown, output, varies=False):
    """Return the first shown line that the output does not hold in its turn, or None."""
    lines = iter(" ".join(line.split()) for line in output.splitlines())
    for line in filter(str.strip, shown):
        parts = (_pattern(part, varies) for part in " ".join(line.split()).split("..."))
        if not any(map(re.compile(".*".join(parts)).fullmatch, lines)):
            return line
    return None


def _pattern(text, varies):
    return VARYING.join(map(re.escape, re.split(VARYING, text))) if varies else re.escape(text)


class Terminal:
    """Runs commands in bash. The folder and the variables carry over from one to the next."""

    def __init__(self, folder):
        self.folder, self.home, self.started = folder, folder / "home", []
        for name in LENT:
            (self.home / name).parent.mkdir(parents=True, exist_ok=True)
            if (Path.home() / name).exists():
                (self.home / name).symlink_to(Path.home() / name)
        active = environment(folder / "active", RELEASE)
        path = [active / "bin", Path(sys.executable).parent, os.environ["PATH"]]
        self.env = {name: text for name, text in os.environ.items() if not name.startswith("XDG_")}
        self.env |= {
            "HOME": str(self.home),
            "PWD": str(self.home),
            "PATH": os.pathsep.join(map(str, path)),
            "VIRTUAL_ENV": str(active),
            "TFSMITH_CACHE": str(cache.root()),
            "COLUMNS": "100",
        }

    def __enter__(self):
        return self

    def __exit__(self, *error):
        for child in self.started:
            if child.poll() is None:
                os.killpg(child.pid, signal.SIGTERM)
                child.wait()

    def run(self, command, typed=()):
        """Return the exit status, and all that the command printed."""
        state = self.folder / "variables"
        child, log = self._start(f"trap 'env -0 > \"{state}\"' EXIT\n{command}")
        child.communicate("".join(f"{line}\n" for line in typed).encode())
        self.env = dict(each.split("=", 1) for each in state.read_text().split("\0") if each)
        return child.returncode, self._read(log)

    def background(self, command, shown, varies):
        """Start a command, and return its output once that holds the shown lines."""
        child, log = self._start(command)
        deadline = time.monotonic() + START_SECONDS
        while first_missing(shown, self._read(log), varies):
            if child.poll() is not None or time.monotonic() > deadline:
                break
            time.sleep(0.1)
        return self._read(log)

    def _start(self, command):
        log = self.folder / f"{len(self.started)}.log"
        with log.open("wb") as stream:
            child = subprocess.Popen(
                ["bash", "-eao", "pipefail", "-c", command],
                cwd=self.env["PWD"],
                env=self.env,
                stdin=subprocess.PIPE,
                stdout=stream,
                stderr=stream,
                start_new_session=True,
            )
        self.started.append(child)
        return child, log

    def _read(self, log):
        text = log.read_text(encoding="utf-8", errors="replace").replace("(gdb) ", "")
        return text.replace(str(self.home), HOME).replace(
            str(cache.root()), f"{HOME}/.cache/tfsmith"
        )
