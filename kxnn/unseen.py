"""One warning for all the rows of a call that hold a value unlike those of training."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar

from kxnn.alerts import OutOfRangeWarning, UnseenValuesWarning, warn
from kxnn.maths.axes import Array

MESSAGES = {
    UnseenValuesWarning: "a level, a code or a blank that training never saw, in {}. Those terms "
    "contribute their average, 0. Check the spelling, or fit a new model on rows that have them.",
    OutOfRangeWarning: "a number far outside the training range, in {}. Those curves keep their "
    "end value. Check the column's unit, or fit a new model on rows that cover the range.",
}


class Tally:
    """Counts the scored rows, and by kind of warning those with a strange value."""

    def __init__(self) -> None:
        self.rows, self.marked_rows = 0, Counter[type[Warning]]()
        self.by_column: defaultdict[type[Warning], Counter[str]] = defaultdict(Counter)

    def add(self, kind: type[Warning], marks: Array, columns: Sequence[str]) -> None:
        """Count the marks in a (rows, columns) matrix."""
        self.marked_rows[kind] += int(marks.any(axis=1).sum())
        self.by_column[kind].update(dict(zip(columns, marks.sum(axis=0).tolist(), strict=True)))

    def warn(self) -> None:
        for kind, message in MESSAGES.items():
            if rows := self.marked_rows[kind]:
                found = ", ".join(f"{name!r} ({n})" for name, n in (+self.by_column[kind]).items())
                warn(kind, f"{rows} of {self.rows} rows hold {message.format(found)}")


_open: ContextVar[Tally | None] = ContextVar("tally", default=None)


@contextmanager
def one_warning() -> Iterator[Tally]:
    """Warn when the outermost such block ends, so that a stream's batches count together."""
    tally = _open.get() or Tally()
    token = _open.set(tally)
    try:
        yield tally
    finally:
        _open.reset(token)
    if tally.marked_rows and _open.get() is None:
        tally.warn()


@contextmanager
def no_warning() -> Iterator[None]:
    """For rows that have been counted already."""
    token = _open.set(Tally())
    try:
        yield
    finally:
        _open.reset(token)
