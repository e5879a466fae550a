"""Runs models on invented inputs, with the built library and with the stock runtime.

Its arguments are the job's file and the answer's, and it works in the current folder. The variable
OP_LIBRARIES has the custom ops that the stock runtime needs, with one library on each line.
"""

import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tfsmith.source.selective.stock import lite_script, session_script
from tfsmith.source.selective.stock.rounds_script import Result


def results(job: dict[str, Any]) -> Iterator[Result]:
    """Yield a result for each signature of each model. Only a session has a `stock` program."""
    for model in job["models"]:
        if not job["stock"]:
            result = lite_script.compare(job["built"], model["path"])
            yield dict(result, model=model["path"], signature="")
            continue
        for call in model["calls"]:
            result = session_script.compare(job, model, call)
            yield dict(result, model=model["path"], signature=call["name"])


def main(job_file: str, answer_file: str) -> None:
    job = json.loads(Path(job_file).read_bytes())
    Path(answer_file).write_text(json.dumps(list(results(job))), encoding="utf-8")


if __name__ == "__main__":
    main(*sys.argv[1:])
