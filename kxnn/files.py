"""Writing a file or a folder so that a failure leaves the old one whole."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a path to write to, which takes the place of `path` if the block succeeds."""
    path = Path(path).resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".kxnn-") as scratch:
        draft = Path(scratch, path.name)
        yield draft
        if path.is_dir() and draft.is_dir():
            path.rename(Path(scratch, f"{path.name}.old"))
        draft.replace(path)
