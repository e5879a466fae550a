"""Runs a program in a real pseudo-terminal."""

import os
import pty
import re
import select
import subprocess
import termios
import time
from contextlib import contextmanager
from fcntl import ioctl
from struct import pack

PATIENCE = 60


class Terminal:
    """`screen` is all that the program has written, control codes included."""

    def __init__(self, process, end):
        self.process, self._end, self._written, self._seen = process, end, b"", 0

    @property
    def screen(self):
        return self._written.decode(errors="replace")

    def type(self, keys):
        os.write(self._end, keys.encode())

    def expect(self, pattern):
        """Returns the next match of a pattern, once it appears."""
        deadline = time.monotonic() + PATIENCE
        while not (match := re.compile(pattern).search(self.screen, self._seen)):
            assert self._read(deadline), f"no {pattern!r} in {self.screen!r}"
        self._seen = match.end()
        return match

    def wait(self):
        """Returns the exit status."""
        deadline = time.monotonic() + PATIENCE
        while self._read(deadline):
            pass
        return self.process.wait(PATIENCE)

    def _read(self, deadline):
        if not select.select([self._end], [], [], max(deadline - time.monotonic(), 0))[0]:
            return False
        try:
            data = os.read(self._end, 1 << 16)
        except OSError:  # the program has closed it
            return False
        self._written += data
        return bool(data)


@contextmanager
def start(*argv, columns=200, env=None, **options):
    ours, theirs = pty.openpty()
    ioctl(theirs, termios.TIOCSWINSZ, pack("HHHH", 24, columns, 0, 0))
    usual = {name: value for name, value in os.environ.items() if name != "NO_COLOR"}
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
    # setsid makes it the program's own terminal, so that Ctrl-C is a signal.
    argv = ["setsid", "--ctty", *map(str, argv)]
    env = {**usual, "TERM": "xterm", **(env or {})}
    with subprocess.Popen(argv, env=env, **streams | options) as process:
        os.close(theirs)
        try:
            yield Terminal(process, ours)
        finally:
            process.kill()
            os.close(ours)
