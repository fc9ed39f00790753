"""One warning for all the rows of a call that hold a value unlike those of training."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar

from kxnn.utils.alerts import OutOfRangeWarning, UnseenValuesWarning, warn
from kxnn.utils.types import Array

STRAY, ABSURD_WIDTHS = 0.01, 3
"""Any real table has a few rows far out. Under this share they pass, unless they lie so many widths
of the expected range further still."""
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
        self.has_absurd = False
        self.by_column: defaultdict[type[Warning], Counter[str]] = defaultdict(Counter)

    def add(self, marks: Array, columns: Sequence[str]) -> None:
        """Count a (rows, columns) matrix that is 1 for unseen, -1 for far and -2 for absurd."""
        self.has_absurd |= bool((marks == -2).any())
        for kind, own in [(UnseenValuesWarning, marks > 0), (OutOfRangeWarning, marks < 0)]:
            self.marked_rows[kind] += int(own.any(axis=1).sum())
            self.by_column[kind].update(dict(zip(columns, own.sum(axis=0).tolist(), strict=True)))

    def warn(self) -> None:
        if not self.has_absurd and self.marked_rows[OutOfRangeWarning] < STRAY * self.rows:
            del self.marked_rows[OutOfRangeWarning]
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
