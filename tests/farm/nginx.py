"""nginx with WebDAV, as Bazel's HTTP cache."""

import base64
import hashlib
import json
from collections.abc import Callable
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from farm import daemons, debian

# One process, which stays the user who started it. Paths are relative to the server's folder.
CONFIG = """\
daemon off;
master_process off;
pid nginx.pid;
events {{ worker_connections 1024; }}
http {{
  {temporary}
  log_format brief '$request_method $status $request_uri';
  access_log access.log brief;
  sendfile on;
  server {{
    listen {address};
    root store;
    client_max_body_size 0;
    dav_methods PUT;
    create_full_put_path on;
    {guard}
  }}
}}
"""
TEMPORARY = ("client_body", "proxy", "fastcgi", "scgi", "uwsgi")


class Request(NamedTuple):
    method: str
    status: int
    path: str


@dataclass(frozen=True)
class WebDav:
    url: str
    folder: Path
    stop: Callable[[], None]

    def requests(self):
        """Return the access log, oldest first."""
        lines = (self.folder / "access.log").read_text().splitlines()
        rows = (line.split(" ", 2) for line in lines)
        return [Request(method, int(status), path) for method, status, path in rows]


@contextmanager
def webdav(folder, *, user=None, password=None, token=None):
    """Serve `folder/store`, to anyone, to a user with a password, or to the bearer of a token."""
    folder = Path(folder).resolve()
    (folder / "store").mkdir(parents=True, exist_ok=True)
    (folder / "access.log").write_text("")
    port = daemons.free_port()
    config = CONFIG.format(
        temporary=" ".join(f"{kind}_temp_path {kind};" for kind in TEMPORARY),
        address=f"{daemons.HOST}:{port}",
        guard=_guard(folder, user, password, token),
    )
    (folder / "nginx.conf").write_text(config)
    # conda-forge's build has no WebDAV.
    nginx = debian.programs("stable", "nginx", ["usr/sbin/nginx"]) / "nginx"
    argv = [nginx, "-p", f"{folder}/", "-c", "nginx.conf", "-e", "stderr"]
    with daemons.running(argv, folder / "nginx.log", lambda: daemons.listens(port)) as daemon:
        yield WebDav(f"http://{daemons.HOST}:{port}", folder, daemon.stop)


def _guard(folder, user, password, token):
    if token is not None:
        if user is not None or "$" in token:
            raise ValueError("a token goes without a user, and nginx cannot quote a $ in it")
        return f"if ($http_authorization != {json.dumps(f'Bearer {token}')}) {{ return 401; }}"
    if user is not None:
        # Hashed, because a colon would end a plain password.
        hashed = base64.b64encode(hashlib.sha1((password or "").encode()).digest()).decode()
        (folder / "users").write_text(f"{user}:{{SHA}}{hashed}\n", encoding="utf-8")
        return "auth_basic cache; auth_basic_user_file users;"
    return ""
