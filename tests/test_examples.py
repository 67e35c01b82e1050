import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLES = sorted((Path(__file__).resolve().parent.parent / "examples").glob("*.py"))
SAVED = {"demo.py": ["confusion_matrix.png", "estimates.png", "report.html", "roc.png"]}


@pytest.mark.slow
@pytest.mark.parametrize("example", EXAMPLES, ids=lambda path: path.name)
def test_the_example_runs_from_any_folder_and_prints(example, tmp_path):
    command = [sys.executable, "-X", "utf8", "-W", "error", example]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, encoding="utf-8")
    assert done.returncode == 0, done.stderr
    assert done.stdout.strip()
    for name in SAVED.get(example.name, []):
        assert (tmp_path / "out" / name).stat().st_size > 10_000
