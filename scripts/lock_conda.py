"""Writes conda_locks.json: every package of each conda-forge environment that tfsmith installs.

    python scripts/lock_conda.py [--new]

Run it to take newer packages, and then the slow tests of tests/source/planning/test_compilers.py.
With --new it solves only the environments that have no lock yet. Each environment is solved for
the oldest glibc that allows it, so that the lock serves old systems too.
"""

import asyncio
import json
import os
import sys
from pathlib import Path

import rattler
from rattler.exceptions import SolverError

from tfsmith.host.platforms import Platform
from tfsmith.toolchain import conda

sys.path.append(str(Path(__file__).parent.parent / "tests"))
import conda_environments

PLATFORMS = [("linux", "x86_64"), ("linux", "aarch64"), ("macos", "aarch64"), ("windows", "x86_64")]
GLIBCS = ("2.17", "2.28")
SYSTEMS = {"linux": ("__linux", "3.10"), "macos": ("__osx", "12.0"), "windows": ("__win", "10")}


async def solve(gateway, specs, platform):
    def virtual(name, version):
        return rattler.GenericVirtualPackage(
            rattler.PackageName(name), rattler.Version(version), rattler.BuildString("0")
        )

    for glibc in GLIBCS if platform.system == "linux" else [None]:
        present = [virtual(*SYSTEMS[platform.system])]
        present += [virtual("__unix", "0")] * (platform.system != "windows")
        present += [virtual("__glibc", glibc)] if glibc else []
        subdirs = [conda.subdir(platform), "noarch"]
        try:
            return await rattler.solve(
                [conda.channel()], specs, gateway, subdirs, virtual_packages=present
            )
        except SolverError:
            continue
    return None


async def main():
    gateway, locks = rattler.Gateway(), {}
    kept = json.loads(conda.LOCKS.read_text()) if "--new" in sys.argv else {}
    for system, machine in PLATFORMS:
        platform = Platform(system, machine)
        for specs in conda_environments.every(platform):
            key = conda.lock_key(specs, platform)
            if key in kept:
                locks[key] = kept[key]
            elif records := await solve(gateway, specs, platform):
                exact = (f"{r.name.normalized}={r.version}={r.build}" for r in records)
                locks[key] = " ".join(sorted(exact))
            else:
                print(f"not locked, as the channel cannot solve it: {key}", flush=True)
    conda.LOCKS.write_text(json.dumps(locks, indent=0, sort_keys=True) + "\n")
    os._exit(0)  # rattler's threads can crash an interpreter that is shutting down


asyncio.run(main())
