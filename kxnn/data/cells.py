"""What a column's cells hold, read by value whatever the dtype."""

import numbers
import re
from typing import Any, Literal, NoReturn

import numpy as np
import pandas as pd
from pandas.api import types

from kxnn.data import dates
from kxnn.data.rounding import shortest
from kxnn.utils.types import Array

Kind = Literal["number", "date", "duration", "levels"]

NUMBER = r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]{1,2})?"
FORMATTED_NUMBER = r"[-+−(]?\s?[$€£¥]?\s?[-−]?\.?\d[\d.,'’\s]*([eE][+-]?\d+)?\s?[%€$£)-]?"
SPREADSHEET_ERROR = r"#[A-Z/0]+[!?]?|#+|Err:\d+"
FEW_LEVELS = 10
"""Text with more distinct numbers or dates than this is not taken for a set of labels."""
MOSTLY = 0.8

_KINDS: dict[str, Kind] = {
    **dict.fromkeys(["floating", "integer", "mixed-integer-float", "decimal", "empty"], "number"),
    **dict.fromkeys(["datetime64", "datetime", "date", "period"], "date"),
    **dict.fromkeys(["timedelta64", "timedelta"], "duration"),
    **dict.fromkeys(["boolean", "categorical"], "levels"),
}


def kind_of(cells: pd.Series, what: str) -> Kind:
    """Whether the cells are numbers, dates, time spans or levels."""
    inferred = types.infer_dtype(cells, skipna=True)
    if inferred == "complex":
        raise ValueError(f"Complex data not supported: {what} holds complex numbers.")
    if inferred in _KINDS:
        return _KINDS[inferred]
    codes, names = distinct_texts(cells, what)
    texts = pd.Series(names, dtype=object)
    counts = np.bincount(codes[codes >= 0], minlength=len(names))

    def mostly(pattern: str, is_plain: bool = False) -> bool:
        matches = texts.str.fullmatch(pattern).to_numpy(bool)
        enough = matches.sum() > FEW_LEVELS or is_plain or inferred not in ("string", "bytes")
        return bool(enough and counts[matches].sum() >= MOSTLY * counts.sum())

    if mostly(dates.ISO_DATE) or mostly(dates.WRITTEN_DATE):
        return "date"
    if inferred == "string" and texts.str.fullmatch(r"\d+|\+\d{7,}").all():
        return "levels"  # Text that holds whole numbers alone is a code, such as a postcode.
    units = texts.str.extract(rf"^{NUMBER} ?(?P<unit>[A-Za-z/²³°]{{1,8}})$").unit
    if len(texts) > 3 * FEW_LEVELS and units.notna().all() and units.nunique() == 1:
        return "number"  # Such as "86 kg".
    numeric = texts.str.fullmatch(NUMBER)
    has_codes = texts.str.match(r"0\d").any()
    if numeric.sum() > FEW_LEVELS >= (~numeric).sum() and not has_codes:
        return "number"  # A few words, however common, must not turn a measurement into levels.
    damaged = ~numeric & texts.str.fullmatch(f"{FORMATTED_NUMBER}|{SPREADSHEET_ERROR}")
    is_damaged = damaged.any() and (numeric.any() or texts.str.fullmatch(r"-?\d+,\d+").all())
    return "number" if mostly(FORMATTED_NUMBER, is_damaged) else "levels"


def date_order(cells: pd.Series, what: str) -> str | None:
    """The order of day, month and year in a column of dates, if they are text that needs one."""
    if types.infer_dtype(cells, skipna=True) in _KINDS:
        return None
    return dates.find_order(pd.Series(distinct_texts(cells, what)[1], dtype=object), what)


def read_numbers(cells: pd.Series, kind: Kind, what: str, order: str | None = None) -> Array:
    """The cells as float64, NaN where blank. Dates and time spans are in seconds.

    Dates in text are in the given `order`, or else in the only one that fits them.
    """
    if kind == "number" and types.is_numeric_dtype(cells.dtype):
        values = np.asarray(cells.array, float)
    else:
        values = _parse(cells, kind, what, order)
    if np.count_nonzero(np.isinf(values)):
        row = cells.index[np.argmax(np.isinf(values))]
        raise ValueError(
            f"{_capital(what)} holds infinity, in row {row}. Replace it by a number or a blank."
        )
    return values


def distinct_values(cells: pd.Series, what: str) -> tuple[Array, list[Any]]:
    """Each cell's number in a list of the distinct values, or -1 where it is blank."""
    try:
        codes, values = pd.factorize(cells)
    except (TypeError, NotImplementedError) as error:
        raise TypeError(
            f"{_capital(what)} holds lists or other nested values. Each cell of the table "
            "argument must be a string or a number. For images or sequences, use branches=."
        ) from error
    if is_single(cells):  # 0.1 is meant, not 0.10000000149.
        return codes, [v if v.is_integer() else shortest(v) for v in map(float, values.tolist())]
    return codes, values.tolist()


def is_single(cells: pd.Series) -> bool:
    """Whether the cells are numbers in float32."""
    dtype = getattr(cells.dtype, "categories", cells).dtype
    return bool(dtype.kind == "f" and dtype.itemsize == 4)


def distinct_texts(cells: pd.Series, what: str) -> tuple[Array, list[str]]:
    """Each cell's number in a list of the distinct texts, or -1 where it is blank."""
    codes, values = distinct_values(cells, what)
    numbering: dict[str, int] = {}
    texts = map(level_text, values)
    renumbered = [numbering.setdefault(text, len(numbering)) if text else -1 for text in texts]
    return np.array([*renumbered, -1])[codes], list(numbering)


def level_text(value: Any) -> str:
    """A level's name: 1, 1.0 and " 1" all give "1"."""
    if isinstance(value, bytes):
        value = value.decode()
    if isinstance(value, float | np.floating) and float(value).is_integer():
        value = int(value)
    return str(value).strip(" \t\r\n\v\f")


def level_number(text: str) -> float:
    """The number that a level stands for, with 1 and 0 for true and false; else NaN."""
    text = {"true": "1", "false": "0"}.get(text.lower(), text)
    return float(text) if re.fullmatch(NUMBER, text) else np.nan


def is_plain_number(text: str) -> bool:
    """Whether text is a number as a program writes it, and no code such as 007."""
    return bool(re.fullmatch(NUMBER, text)) and not re.match(r"0\d", text)


def sorted_order(texts: list[str]) -> Array:
    """The indices that sort levels: numbers by value, then words."""
    return np.lexsort((np.array(texts, object), np.array(list(map(level_number, texts)))))


def holds_numbers(cells: pd.Series) -> bool:
    """Whether the values are stored as numbers or booleans, not as text."""
    return all(isinstance(value, numbers.Number | np.bool_) for value in cells.dropna().unique())


def _parse(cells: pd.Series, kind: Kind, what: str, order: str | None) -> Array:
    stored = _KINDS.get(types.infer_dtype(cells, skipna=True))
    if cells.isna().all():
        return np.full(len(cells), np.nan)
    if stored not in (kind, "levels", None):
        _refuse(cells, cells.notna().to_numpy(), kind, what)
    if isinstance(cells.dtype, pd.PeriodDtype):
        cells = cells.dt.to_timestamp()
    if stored != kind:
        codes, texts = distinct_texts(cells, what)
        cells = pd.Series(np.array([*texts, None], object)[codes], cells.index)
    if kind == "number":
        parsed = pd.to_numeric(cells, errors="coerce")
        # pandas' fast parser can be off in the last digit, where Python's is exact.
        parsed = cells.where(parsed.notna()).astype(float)
    elif kind == "date":
        if stored == kind:
            times = pd.to_datetime(cells, errors="coerce", utc=True)
        else:
            distinct = pd.Series(texts, dtype=object)
            times = dates.parse(distinct, order or dates.find_order(distinct, what) or "ymd")
            times = times.reindex(codes)
        parsed = (times - pd.Timestamp(0, unit="s", tz="UTC")).dt.total_seconds()
    else:
        parsed = pd.to_timedelta(cells, errors="coerce").dt.total_seconds()
    values = parsed.to_numpy(float, na_value=np.nan)
    unread = np.isnan(values) & cells.notna().to_numpy()
    if unread.any():
        _refuse(cells, unread, kind, what)
    return values


def _refuse(cells: pd.Series, unread: Array, kind: Kind, what: str) -> NoReturn:
    row = int(np.argmax(unread))
    advice = {
        "number": "Correct or blank such cells, replace a word by a code in special_values, or "
        "declare the column categorical. For decimal commas, read the file with that "
        "setting (--decimal on the command line).",
        "date": f"Its day, month or century is not clear. {dates.PARSE_FIRST}",
        "duration": "Use time spans, or text like '2 days 03:00:00'.",
    }
    raise ValueError(
        f"{_capital(what)} should hold a {kind}, but row {cells.index[row]} has "
        f"{str(cells.iloc[row])!r}. {advice[kind]}"
    )


def _capital(text: str) -> str:
    return text[0].upper() + text[1:]
