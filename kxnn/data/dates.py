"""Dates as people write them."""

import re

import pandas as pd

ISO_DATE = r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d[^AaPp]*)?"
MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_MONTH, _GAP = rf"(?i:{'|'.join(MONTHS)})[A-Za-z]*", r"[/., -]*"
_DAY = r"\d\d?(?:st|nd|rd|th)?"
WRITTEN_DATE = (
    r"(?:(?i:mon|tue|wed|thu|fri|sat|sun)[a-z]*[.,]* )?"
    rf"(?P<date>(?:\d{{1,4}}[/.-]\d\d?[/.-]|(?:\d{{4}}|{_DAY}){_GAP}{_MONTH}{_GAP}"
    rf"|{_MONTH}{_GAP}{_DAY}[/., -]+)\d{{1,4}})(?:,?[T ](?P<time>\d\d?:\d\d.*))?"
)
ORDERS = ("dmy", "mdy", "ymd")
PARSE_FIRST = "Parse them first (pandas.to_datetime, or --date-format on the command line)."


def find_order(texts: pd.Series, what: str) -> str | None:
    """The one order of day, month and year that reads the most texts, or None if it is moot."""
    texts = texts[~texts.str.fullmatch(ISO_DATE)]
    readings = {order: parse(texts, order) for order in ORDERS} if len(texts) else {}
    most = max((each.count() for each in readings.values()), default=0)
    best = [order for order, each in readings.items() if each.count() == most]
    # With two digits, a year that comes first is rarer than a typing error that suggests it.
    for other in ORDERS[:1] if best == ["ymd"] else best[1:]:
        differ = readings[best[0]].notna() & (readings[best[0]] != readings[other])
        if differ.any():
            raise ValueError(
                f"Dates such as {texts[differ].iloc[0]!r} in {what} may be read two ways. "
                + PARSE_FIRST
            )
    return best[0] if 0 < len(best) < len(ORDERS) else None


def parse(texts: pd.Series, order: str) -> pd.Series:
    """Each text's time in UTC, or NaT. `order` is for those with no word and no year first."""
    texts = texts.str.replace(r" (UTC|GMT)$", "", regex=True)
    is_iso = texts.str.fullmatch(ISO_DATE) | ~texts.str.fullmatch(WRITTEN_DATE)
    iso = texts.where(texts.str.match(r"\d{4}."))  # pandas would read "today" and "9999" too.
    if not is_iso.all():
        parts = texts[~is_iso].str.extract(WRITTEN_DATE).fillna("00:00")
        days = parts.date.map({each: _iso_day(each, order) for each in parts.date.unique()})
        times = parts.time.map({each: _iso_time(each) for each in parts.time.unique()})
        iso[~is_iso] = days + " " + times
    return pd.to_datetime(iso, errors="coerce", utc=True, format="ISO8601")


def _iso_day(text: str, order: str) -> str:
    parts = re.findall(rf"\d+|{'|'.join(MONTHS)}", text.lower())
    if len(parts[0]) == 4 and parts[0].isdigit():
        order = "ymd"
    elif not (parts[0] + parts[1]).isdigit():
        order = "dmy" if parts[0].isdigit() else "mdy"
    year, month, day = (parts[order.index(letter)] for letter in "ymd")
    if len(year) == 2 and not 50 <= int(year) < 69:  # Those could be births, or maturities.
        year = ("20" if int(year) < 50 else "19") + year
    month = month if month.isdigit() else str(MONTHS.index(month) + 1)
    return f"{year}-{month:0>2}-{day:0>2}" if len(year) == 4 and len(day) < 3 else "unread"


def _iso_time(text: str) -> str:
    if not text.lower().endswith(("am", "pm")):
        return text if text[2] == ":" else f"0{text}"
    hours, rest = text[:-2].strip().split(":", 1)
    return f"{int(hours) % 12 + 12 * (text[-2] in 'Pp'):02}:{rest}"
