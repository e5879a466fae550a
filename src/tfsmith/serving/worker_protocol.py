"""The messages between the supervisor and a worker, and the channel that carries them.

A worker gets `Setup` once. It answers each `Load`, `Try` and `Publish` with a `WorkerReply`, and it
drains when the channel closes. On a second channel it passes on a client's `Reload`, which the
supervisor answers with a `WorkerReply`.
"""

import os
import socket
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, Literal, TypeVar

import msgspec

from tfsmith.models.formats.tuning import Settings
from tfsmith.serving.options import Grpc, Limits, Rest, Runtime

if TYPE_CHECKING:
    from tfsmith.problems import TfsmithError

PULSE_SECONDS = 1
ALIVE = b"."  # what a pulse says
STUCK = b"!"  # the same, from a worker that asks to be replaced
DRAIN_SECONDS = 25  # within the 30 that Kubernetes allows by default
REPLACED_SECONDS = 600  # for the requests of a worker that another has replaced
DOWNLOADS = "downloads"  # the part of the scratch folder that holds models from object stores

T = TypeVar("T")


class Version(msgspec.Struct, frozen=True):
    """One version of a model, as its files were at one time.

    If it comes from an object store, `url` says where, and `folder` is for the local copy. For a
    .tflite file that is served alone, `folder` is that file.
    """

    model: str
    number: int
    folder: Path
    stamp: str
    url: str | None = None

    @property
    def location(self) -> str | Path:
        """Where the owner keeps it, which is the place that messages name."""
        return self.url or self.folder

    @property
    def title(self) -> str:
        """What the log calls it."""
        return f"{self.model} version {self.number}"


class Failure(msgspec.Struct, frozen=True):
    """Why an order was not carried out. `code` is a status code."""

    code: int
    message: str


class Status(msgspec.Struct, frozen=True):
    """A version's state, by Serving's name, and what is wrong. `path` is where a failed one is."""

    state: Literal["START", "LOADING", "AVAILABLE", "UNLOADING", "END"]
    code: int = 0
    message: str = ""
    path: str = ""


class Listing(msgspec.Struct, frozen=True):
    """What clients see of one model. `versions` are served, and the default one comes first.

    It is `behind` while that is not what its config and its folder ask for. One that is not
    `wanted` has left the config, and only has a status.
    """

    name: str
    versions: tuple[Version, ...] = ()
    labels: dict[str, int] = {}
    statuses: dict[int, Status] = {}
    behind: bool = False
    wanted: bool = True

    @property
    def ended(self) -> list[int]:
        """The versions that were unloaded, rather than failed."""
        return [number for number, status in self.statuses.items() if status == Status("END")]


class Way(msgspec.Struct, frozen=True):
    """How a version is run: `model` is a SavedModel or a .tflite file, and `runtime` loads it.

    That is a library, or the folder of ai-edge-litert. A tuned copy stands in for an `original`,
    whose signatures clients see.
    """

    runtime: Path
    model: Path
    settings: Settings = Settings()
    original: Path | None = None

    @property
    def is_tuned(self) -> bool:
        """Whether a tuning has changed how it is run."""
        return bool(self.original) or not (self.is_lite or self.settings == Settings())

    @property
    def is_lite(self) -> bool:
        """Whether its engine is Lite."""
        return self.settings.engine == "lite"


class Brief(msgspec.Struct, frozen=True):
    """What the supervisor has learnt of a version. `rehearsal` is a file of calls to warm it up.

    The time of a `steady` signature follows from the size of its inputs.
    """

    way: Way
    loops: bool = False
    steady: tuple[str, ...] = ()
    has_state: bool = False
    rehearsal: Path | None = None


class Setup(msgspec.Struct, frozen=True, tag=True, kw_only=True):
    """All that a worker needs to start. `pulse`, `reloads` and `rest_socket` are descriptors.

    `library` is TensorFlow's, if the first models need it. `slot` names the worker's metrics files,
    which a later worker takes over. `grpc_address` is the port that the supervisor holds.
    """

    rest: Rest
    grpc: Grpc
    limits: Limits
    runtime: Runtime
    access_log: bool
    workers: int
    library: Path | None
    slot: int
    pulse: int
    reloads: int | None
    rest_socket: int | None
    grpc_address: str | None
    replaces_lost: bool


class Listen(msgspec.Struct, frozen=True, tag=True):
    """Answer health checks from now on, and make other requests wait for the first `Publish`.

    It is for a worker that starts when no other is left. It gets no reply.
    """


class Load(msgspec.Struct, frozen=True, tag=True):
    """Load these libraries and this version, unless they are loaded, but serve nothing new."""

    libraries: tuple[Path, ...]
    version: Version
    brief: Brief


class Plan(msgspec.Struct, frozen=True, tag=True):
    """Write the plan of a .tflite file's trial to `file`, so that the supervisor needs no NumPy.

    `warm_up` is the version's folder, if its warm-up requests are to be the inputs.
    """

    model: Path
    warm_up: Path | None
    file: Path


class Try(msgspec.Struct, frozen=True, tag=True):
    """Carry out the trial in `folder` on a loaded version, and then `keep` or unload that copy."""

    version: Version
    folder: Path
    keep: bool


class Publish(msgspec.Struct, frozen=True, tag=True):
    """Serve just these, and unload the rest. The first one opens the ports."""

    listings: tuple[Listing, ...]
    ready: bool
    config_is_bad: bool


class Retire(msgspec.Struct, frozen=True, tag=True):
    """Move the clients to a newer worker, which is serving, and then end. It gets no reply."""


Order = Setup | Listen | Load | Plan | Try | Publish | Retire


class Reload(msgspec.Struct, frozen=True):
    """A client's new ModelServerConfig, serialized."""

    config: bytes


class WorkerReply(msgspec.Struct, frozen=True):
    """The answer to an order. `notes` are lines for the log."""

    failure: Failure | None = None
    notes: tuple[str, ...] = ()


class Channel(Generic[T]):
    """One end of a socket pair that carries a line of JSON for each message."""

    def __init__(self, end: socket.socket, incoming: Any) -> None:
        self.socket = end
        self._lines = end.makefile("rb")
        self._decoder = msgspec.json.Decoder(incoming, dec_hook=_decode_path)

    def send(self, message: msgspec.Struct) -> None:
        """Send a message. Raises OSError if the other end is gone."""
        self.socket.sendall(msgspec.json.encode(message, enc_hook=_encode_path) + b"\n")

    def receive(self) -> T:
        """Return the next message. Raises OSError if the other end is gone, or on a timeout."""
        line = self._lines.readline()
        if not line.endswith(b"\n"):
            raise ConnectionResetError
        message: T = self._decoder.decode(line)
        return message

    def close(self) -> None:
        """Free the socket."""
        self._lines.close()
        self.socket.close()


def sendable(text: object) -> str:
    """Return text that a message can hold, even if it names a path that is not UTF-8."""
    return str(text).encode(errors="replace").decode()


def one_line(error: "TfsmithError") -> str:
    """Return an error's first problem and its evidence, as the message of a `Failure`."""
    first = error.diagnoses[0]
    return sendable("; ".join([first.summary, *first.evidence]))


def _encode_path(path: Path) -> str:
    """Return a path's bytes in hexadecimal, since JSON cannot hold one that is not UTF-8."""
    return os.fsencode(path).hex()


def _decode_path(_type: type, encoded: str) -> Path:
    return Path(os.fsdecode(bytes.fromhex(encoded)))
