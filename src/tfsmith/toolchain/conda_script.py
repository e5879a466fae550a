"""Solves and installs conda packages. Answers with the files it installed."""

import asyncio
import json
import os
import sys
from pathlib import Path

import rattler


async def install(
    channel: str, specs: list[str], files: list[str], prefix: str, store: str
) -> list[str]:
    if files:
        records = [await rattler.RepoDataRecord.from_package_archive(file) for file in files]
    else:
        records = await rattler.solve(
            [channel],
            specs,
            gateway=rattler.Gateway(cache_dir=Path(store, "index")),
            virtual_packages=rattler.VirtualPackage.detect(),
        )
    await rattler.install(records, prefix, cache_dir=Path(store, "files"), show_progress=False)
    return [record.file_name for record in records]


if __name__ == "__main__":
    try:
        files = asyncio.run(install(**json.loads(Path(sys.argv[1]).read_bytes())))
        Path(sys.argv[2]).write_text(json.dumps(files))
    except Exception as error:  # rattler's errors share no base class
        print(f"{type(error).__name__}: {error}", flush=True)
        os._exit(1)
    os._exit(0)  # its threads can crash an interpreter that is shutting down
