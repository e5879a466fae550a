"""A protobuf descriptor pool that takes each file from a stored set only when it is needed."""

import threading
from collections.abc import Collection, Mapping
from importlib import import_module
from pathlib import Path

from google.protobuf import descriptor_pool
from google.protobuf.descriptor_pb2 import DescriptorProto, FileDescriptorProto, FileDescriptorSet


class LazyPool:
    """Fills `pool` on demand. Any thread may use it.

    `unparsed` names fields to leave out, by the full name of their message.
    """

    def __init__(self, unparsed: Mapping[str, Collection[str]]) -> None:
        self.pool = descriptor_pool.DescriptorPool()
        self._unparsed = unparsed
        self._lock = threading.Lock()
        self._files: dict[str, FileDescriptorProto] = {}
        self._file_of_symbol: dict[str, str] = {}
        self._loaded: set[str] = set()

    def register(self, stored: Path) -> None:
        """Make the files of a descriptor set available."""
        files = FileDescriptorSet.FromString(stored.read_bytes()).file
        with self._lock:
            for file in files:
                self._files[file.name] = file
                for name in _top_level_names(file):
                    self._file_of_symbol[f"{file.package}.{name}"] = file.name

    def load(self, symbol: str) -> None:
        """Add the file that defines a symbol to the pool, if any set has it."""
        while symbol and symbol not in self._file_of_symbol:
            symbol = symbol.rpartition(".")[0]
        if symbol:
            with self._lock:
                self._load_file(self._file_of_symbol[symbol])

    def _load_file(self, name: str) -> None:
        if name in self._loaded:
            return
        if name.startswith("google/protobuf/"):
            self.pool.AddSerializedFile(_well_known(name))
        else:
            file = self._files[name]
            for dependency in file.dependency:
                self._load_file(dependency)
            for message in file.message_type:
                self._drop_unparsed_fields(message, file.package)
            self.pool.AddSerializedFile(file.SerializeToString())
        self._loaded.add(name)

    def _drop_unparsed_fields(self, message: DescriptorProto, scope: str) -> None:
        full_name = f"{scope}.{message.name}"
        for name in self._unparsed.get(full_name, ()):
            names = [field.name for field in message.field]
            del message.field[names.index(name)]
        for inner in message.nested_type:
            self._drop_unparsed_fields(inner, full_name)


def _top_level_names(file: FileDescriptorProto) -> list[str]:
    names = [message.name for message in file.message_type]
    names += [enum.name for enum in file.enum_type]
    names += [service.name for service in file.service]
    return names


def _well_known(name: str) -> bytes:
    """Return the descriptor of one of protobuf's own files, as the installed version has it."""
    module = name.removesuffix(".proto").replace("/", ".") + "_pb2"
    return bytes(import_module(module).DESCRIPTOR.serialized_pb)
