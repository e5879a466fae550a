"""Runs a server for the length of a `with` block."""

import os
import socket
import subprocess
import time
from contextlib import contextmanager, suppress

import psutil

HOST = "127.0.0.1"
START_SECONDS = 120


def free_port():
    with socket.create_server((HOST, 0)) as listener:
        return listener.getsockname()[1]


def listens(port):
    with suppress(OSError), socket.create_connection((HOST, port), timeout=1):
        return True
    return False


class Daemon:
    def __init__(self, child):
        self._child = child

    def stop(self):
        """Kill it and all its descendants, as a crash would. A second call does nothing."""
        if self._child.poll() is None:
            for member in _frozen_family(psutil.Process(self._child.pid)):
                with suppress(psutil.NoSuchProcess):
                    member.kill()
            self._child.wait()


def _frozen_family(parent):
    """A suspended process cannot start a child that the list would miss."""
    with suppress(psutil.NoSuchProcess):
        parent.suspend()
        return [member for child in parent.children() for member in _frozen_family(child)] + [
            parent
        ]
    return []


@contextmanager
def running(argv, log, ready, env=None):
    """Start `argv` with its output in `log`, and yield a Daemon once `ready()` is true."""
    with log.open("wb") as output:
        child = subprocess.Popen(
            list(map(os.fspath, argv)),
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=subprocess.STDOUT,
            cwd=log.parent,
            env=env,
        )
    daemon = Daemon(child)
    try:
        deadline = time.monotonic() + START_SECONDS
        while not ready():
            if child.poll() is not None or time.monotonic() > deadline:
                tail = log.read_text(errors="replace")[-4000:]
                raise RuntimeError(f"{argv[0]} did not start. {log} ends with:\n{tail}")
            time.sleep(0.05)
        yield daemon
    finally:
        daemon.stop()
