"""Writing a file whole or not at all."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Give a draft path, which takes the place of `path` only if the block ends without an error."""
    target = Path(path).resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"cannot write `{path}`, because its folder does not exist; create it first")
    if target.exists() and not target.is_file():
        raise ValueError(f"cannot write `{path}`, because it is a folder or a device; name a file")
    # A rename is atomic only within one file system, so the draft lies beside the target.
    with TemporaryDirectory(prefix=".draft-", dir=target.parent) as folder:
        draft = Path(folder) / target.name
        yield draft
        if target.is_file():
            shutil.copymode(target, draft)
        draft.replace(target)
