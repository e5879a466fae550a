"""Ends a worker whose supervisor has been killed, whatever the worker is doing."""

import os
import select
import shutil
import threading
import time
from typing import NoReturn

from tfsmith.serving.worker_protocol import DOWNLOADS

GRACE_SECONDS = 2  # for the requests in flight


def end_with_supervisor(pulse: int) -> None:
    """Start a thread that ends this process soon after the other end of `pulse` closes."""

    def watch() -> None:
        _is_closed(pulse, milliseconds=None)  # waits until it is
        time.sleep(GRACE_SECONDS)
        leave(pulse)

    threading.Thread(target=watch, daemon=True).start()


def leave(pulse: int) -> NoReturn:
    """End this process. If the supervisor was killed, first delete the downloads that it left."""
    if _is_closed(pulse, milliseconds=0):
        shutil.rmtree(DOWNLOADS, ignore_errors=True)
    # The runtime's destructors, and a thread in a stuck kernel, can each hang an ordinary exit.
    os._exit(0)


def _is_closed(pulse: int, milliseconds: int | None) -> bool:
    closing = select.poll()
    closing.register(pulse, select.POLLHUP | select.POLLERR)
    return bool(closing.poll(milliseconds))
