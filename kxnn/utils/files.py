"""Writing files so that a failure leaves the old ones whole, and a user's own are never touched.

A path may be a URL that TensorFlow can write to, such as gs://bucket/folder.
"""

import os
import shutil
import tempfile
import uuid
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeAlias

import tensorflow as tf

Location: TypeAlias = str | os.PathLike[str]


def is_url(path: Location) -> bool:
    return "://" in os.fspath(path)


def inside(folder: Location, name: str) -> str:
    """A path in a folder. `pathlib` would drop a slash of a URL."""
    return f"{os.fspath(folder).rstrip('/')}/{name}"


def exists(path: Location) -> bool:
    with _as_os_error():
        return tf.io.gfile.exists(os.fspath(path))


@contextmanager
def drafting(path: Location, outdated: Collection[str] = ()) -> Iterator[Path]:
    """Yield a place to write a file or a folder, which goes to `path` if the block succeeds.

    A folder is merged into the one that is there, whose `outdated` files are then removed.
    """
    path = os.fspath(path) if is_url(path) else os.path.realpath(path)
    # A folder that exists may be a disk of its own, to which nothing can be moved from beside it.
    beside = path if os.path.isdir(path) else os.path.dirname(path)
    parent = Path(tempfile.gettempdir() if is_url(path) else beside)
    # On Windows, what is made in a folder from `tempfile` stays closed to other users.
    scratch = parent / f".kxnn-{uuid.uuid4().hex}"
    scratch.mkdir(0o700 if is_url(path) else 0o777, parents=True)
    try:
        yield (draft := scratch / os.path.basename(path.rstrip("/")))
        stale = [inside(path, name) for name in outdated if not (draft / name).exists()]
        with _as_os_error():
            _publish(draft, path)
            for each in filter(exists, stale):
                tf.io.gfile.remove(each)
    finally:
        shutil.rmtree(scratch)


def _publish(draft: Path, path: str) -> None:
    if draft.is_dir() and (is_url(path) or exists(path)):
        tf.io.gfile.makedirs(path)
        # Folders go first, since a server takes saved_model.pb as the sign of a whole model.
        for part in sorted(draft.iterdir(), key=Path.is_file):
            _publish(part, inside(path, part.name))
    elif is_url(path):
        tf.io.gfile.copy(str(draft), path, overwrite=True)
    else:
        if os.path.isfile(path):
            shutil.copymode(path, draft)
        draft.replace(path)


@contextmanager
def _as_os_error() -> Iterator[None]:
    try:
        yield
    except tf.errors.OpError as error:
        raise OSError(error.message) from error
