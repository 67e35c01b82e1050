"""How long the command and the package take to start, beside importing Polars."""

import os
import subprocess
import sys
import sysconfig
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.harness import Job, figure, race

ROUNDS = 15
EXTRA_IMPORT = (
    "import time, polars; t = time.perf_counter(); import polars_eval; print(time.perf_counter() - t)"
)


def process(*command: str | Path) -> Job:
    return partial(subprocess.run, command, check=True, capture_output=True)


def main() -> None:
    race(
        "`polars-eval --help`",
        process(Path(sysconfig.get_path("scripts")) / "polars-eval", "--help"),
        {"importing Polars": process(sys.executable, "-c", "import polars")},
        within=2,
        floor=process(sys.executable, "-c", "pass"),
        agree=None,
    )
    # Timed inside one process, since the difference of two start-up times is mostly noise.
    extra = min(float(subprocess.check_output([sys.executable, "-c", EXTRA_IMPORT])) for _ in range(ROUNDS))
    figure("`import polars_eval`, beyond Polars", 1000 * extra, under=50, unit="ms")


if __name__ == "__main__":
    # An installed package has its bytecode, which a checkout may lack; compiling it is no part of a start.
    with TemporaryDirectory() as cache:
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
        os.environ["PYTHONPYCACHEPREFIX"] = cache
        main()
