"""What the user asked for. A manifest stores this, so a field keeps its name and meaning."""

from typing import Literal

import msgspec

from tfsmith.credentials import Login, Secret
from tfsmith.source.request import kinds

TARGETS = tuple(kinds.NAMED)


class Patch(msgspec.Struct, frozen=True):
    """A unified diff against the root of the tree."""

    name: str
    text: str


class NetworkOptions(msgspec.Struct, frozen=True):
    """What a machine's surroundings offer a build. It changes no result, so nothing stores it.

    `bundle` is the folder of an unpacked bundle, and `vendored` its repositories. `prefetching`
    says that the build is only analysed, in a folder of its own, to learn what it needs.
    `logins` are the credentials of the request's URLs, and `secret_flags` are the flags for Bazel
    that hold one.
    """

    remote_cache: str | None = None
    remote_executor: str | None = None
    remote_headers: tuple[Secret, ...] = ()
    remote_upload: bool = True
    distdirs: tuple[str, ...] = ()
    bundle: str | None = None
    vendored: tuple[str, ...] = ()
    prefetching: bool = False
    logins: tuple[Login, ...] = ()
    secret_flags: tuple[Secret, ...] = ()

    @property
    def remote(self) -> bool:
        """Whether a remote service takes part."""
        return bool(self.remote_cache or self.remote_executor)

    @property
    def self_contained(self) -> bool:
        """Whether every tool is provisioned, as the machine that builds may have none."""
        return self.prefetching or bool(self.bundle)


DEFAULT_NETWORK = NetworkOptions()


class BuildRequest(msgspec.Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """One build.

    `source` is a version, a folder, an archive or a URL. `target` is one of TARGETS or a Bazel
    label. `cpu` is by default the stock binary's. `cpu_flags`, where given, are what it meant on
    the machine that first built it.
    `models` are the paths of the only models that the result must run. `cross` is the platform
    that it is compiled for, and `platform` the one that builds. `pins` is the revision of the
    route's pinned inputs.
    """

    source: str
    target: str = "wheel"
    origin: Literal["upstream", "debian"] = "upstream"
    ref: str | None = None
    sha256: str | None = None
    mirror: str | None = None
    patches: tuple[Patch, ...] = ()
    python: str | None = None
    bazel: str | None = None
    compiler: str | None = None
    cpu: str | None = None
    cpu_flags: tuple[str, ...] | None = None
    cuda: bool = False
    cuda_arch: tuple[str, ...] = ()
    enable: tuple[str, ...] = ()
    disable: tuple[str, ...] = ()
    debug: bool = False
    debug_in: tuple[str, ...] = ()
    jobs: int | None = None
    bazel_args: tuple[str, ...] = ()
    platform: str | None = None
    site: NetworkOptions = DEFAULT_NETWORK
    models: tuple[str, ...] = ()
    cross: str | None = None
    pins: int | None = None
    cuda_version: str | None = None
    ops: tuple[str, ...] = ()

    @property
    def kind(self) -> kinds.Kind:
        """The kind of thing that is built."""
        return kinds.NAMED.get(self.target, kinds.LABEL)

    @property
    def whole(self) -> bool:
        """Whether the result holds all of TensorFlow, and not only what some models need."""
        return self.kind.engine == "tensorflow" and not self.models

    @property
    def native(self) -> bool:
        """Whether the result is for the very processor that builds it."""
        return (self.cpu or "").strip().lower() == "native"

    def wants(self, feature: str, default: bool) -> bool:
        """Return whether a feature is on, after `--with` and `--without`."""
        if feature in map(str.lower, self.enable):
            return True
        return default and feature not in map(str.lower, self.disable)

    @property
    def onednn(self) -> bool:
        """Whether a cut tree keeps oneDNN. By default a whole one does, like the stock binary."""
        return self.wants("mkl", default=self.whole)

    @property
    def label(self) -> str | None:
        """The target, if it is a Bazel label."""
        if self.target in TARGETS:
            return None
        return self.target
