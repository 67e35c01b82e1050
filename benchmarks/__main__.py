"""Run every benchmark, or the named ones: `python -m benchmarks [ranking detection ...]`."""

import subprocess
import sys
from pathlib import Path

from benchmarks.harness import HEADER

known = sorted(path.stem.removeprefix("bench_") for path in Path(__file__).parent.glob("bench_*.py"))
for name in sys.argv[1:] or known:
    print(f"\n## {name.replace('_', ' ').capitalize()}\n\n{HEADER}", flush=True)
    # A process of its own, so that one group's memory does not count against the next.
    subprocess.run([sys.executable, "-m", f"benchmarks.bench_{name}"], check=True)
