"""The warnings, each with a class of its own so that it can be filtered or made an error."""

import warnings
from contextlib import contextmanager
from inspect import currentframe
from itertools import takewhile
from pathlib import Path
from traceback import walk_stack


class UnseenValuesWarning(UserWarning):
    """Some rows hold a level, a code or a blank that training never saw."""


class OutOfRangeWarning(UserWarning):
    """Some rows hold a number far outside the training range, where a curve is only its end."""


class LeakageWarning(UserWarning):
    """A column may give the target away."""


class OutlierWarning(UserWarning):
    """A few values of the target lie so far from the others that they decide the fit."""


class NoTermsWarning(UserWarning):
    """No term survived, so the model predicts one value for every row."""


class ConstraintWarning(UserWarning):
    """The data run against a constraint, which has flattened its column's effect."""


class CancellingTermsWarning(UserWarning):
    """The predictions are sound, but some terms cannot be read one at a time."""


class NotLearntWarning(UserWarning):
    """A second fit met columns, levels or ranges that the model has no place for."""


class PartialEffectWarning(UserWarning):
    """An effect shows a column's blanks and codes alone, since its numbers act through ridges."""


class UnknownFamilyWarning(UserWarning):
    """A converted EBM does not say which loss it was fitted with."""


def warn(kind: type[Warning], message: str) -> None:
    """Warn at the user's line, however deep inside the package the cause was found."""
    inside = (Path(__file__).parent.parent, Path(contextmanager.__code__.co_filename))
    files = (Path(frame.f_code.co_filename) for frame, _ in walk_stack(currentframe()))
    depth = sum(1 for _ in takewhile(lambda file: any(map(file.is_relative_to, inside)), files))
    warnings.warn(message, kind, stacklevel=depth + 1)
