"""Checks of the names and numbers that users type, and new names."""

import difflib
import sys
from collections.abc import Container, Iterable


def suggestion(name: object, known: Iterable[object]) -> str:
    """A sentence with the known name nearest to `name`, or else a list of the first few."""
    names = [str(each) for each in known]
    by_lower_case = {each.lower(): each for each in names}
    nearest = difflib.get_close_matches(str(name).lower(), by_lower_case, n=1)
    if nearest:
        return f"Did you mean {by_lower_case[nearest[0]]!r}?"
    listed = ", ".join(map(repr, names[:12])) + (", ..." if len(names) > 12 else "")
    return f"Choose from: {listed}." if names else "There is none to choose from."


def check_choice(what: str, name: object, known: Iterable[object]) -> None:
    """Raise a ValueError unless `name` is one of `known`."""
    known = list(known)
    if name not in known:
        raise ValueError(f"Unknown {what}: {name!r}. {suggestion(name, known)}")


def check_count(what: str, value: object, least: int = 0) -> None:
    """Raise a ValueError unless `value` is a whole number of at least `least`."""
    if not hasattr(value, "__index__") or value.__index__() < least:
        raise ValueError(f"{what} must be a whole number of at least {least}: got {value!r}.")


def check_size(what: str, value: object) -> None:
    """Raise a ValueError unless `value` is None or a whole number of at least 1."""
    if value is not None:
        check_count(what, value, 1)


def unused(name: str, taken: Container[str]) -> str:
    """The name, with as many underscores added as make it new."""
    while name in taken:
        name += "_"
    return name


def printable(text: str) -> str:
    """The text, with escapes for what standard output cannot encode."""
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    return text.encode(encoding, "backslashreplace").decode(encoding)
