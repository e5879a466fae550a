"""What a set of models needs of a runtime."""

import msgspec

GIVE_OPS = "give --ops the sources of each custom op"


class Feed(msgspec.Struct, frozen=True):
    """An input of a session. `dtype` is TensorFlow's number, and a free size is -1."""

    tensor: str
    dtype: int
    shape: tuple[int, ...]


class Call(msgspec.Struct, frozen=True):
    """One signature. `obstacle` says why no inputs can be generated for it, if none can."""

    name: str
    feeds: tuple[Feed, ...]
    fetches: tuple[str, ...]
    obstacle: str | None = None


class Model(msgspec.Struct, frozen=True):
    """`path` is what a runtime opens. `tags` are a SavedModel's, and None for any other model.

    `dynamic_range` says that a lite model has layers with int8 weights and float inputs.
    """

    path: str
    sha256: str
    tags: str | None = None
    calls: tuple[Call, ...] = ()
    dynamic_range: bool = False


class Registration(msgspec.Struct, frozen=True):
    """A kernel of TensorFlow Lite: its op, the function that gives it, and the op's versions."""

    op: str
    function: str
    custom: bool
    oldest: int
    newest: int


class Selection(msgspec.Struct, frozen=True):
    """`kernels` names them as the manifest does.

    For lite, `registrations` go into the resolver and `left_out` are the sources not to compile.
    For clib, `labels` hold the kernels, and `classes` are the ones to register in each source.
    `op_libraries` give the stock runtime the ops of `--ops`.
    """

    models: tuple[Model, ...]
    kernels: tuple[str, ...]
    registrations: tuple[Registration, ...] = ()
    left_out: tuple[str, ...] = ()
    labels: tuple[str, ...] = ()
    classes: tuple[tuple[str, tuple[str, ...]], ...] = ()
    op_libraries: tuple[str, ...] = ()
