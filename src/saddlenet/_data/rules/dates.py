"""The usual spellings of a date. What is none raises ValueError."""

import re
from contextlib import suppress
from datetime import datetime, timedelta, timezone, tzinfo
from functools import lru_cache

from saddlenet._base.errors import InputError
from saddlenet._data.rules.lengths import AMBIGUOUS_ZONES, as_zone, fixed_zone, zone_names

ORDERS = ("day-first", "month-first")
SHORT_DATE = r"^(\d\d?)([-/.]) ?(\d\d?)[-/.] ?(\d{4}|\d\d)\b"
COMPACT = {14: "%Y%m%d%H%M%S", 12: "%Y%m%d%H%M", 10: "%Y%m%d%H", 8: "%Y%m%d"}
_ISO = re.compile(r"\d{4}-\d\d-\d\d(?:[ T]\d\d:|$)")
_HOUR = re.compile(
    r"(?:^|(?<![ T,])[ T,]++)(?:(-?\d+) days?,? \+?)?"
    r"(\d\d?)(?::(\d\d?)(?::(\d\d?(?:[.,]\d+)?))?|(?= ?[ap]m))"
    r"(?: ?([ap]m))?( \d{4})? ?(.*)",
    re.IGNORECASE,
)
_SPAN = re.compile(r"(?>(.*?:\d\d) - )[^(]*:\d\d(?: \(.*\))?")
_OFFSETS = {"Z": 0, "UTC": 0, "GMT": 0, "WET": 0, "WEST": 1, "CET": 1, "CEST": 2, "EET": 2}
_OFFSETS |= {"EEST": 3, "EST": -5, "EDT": -4, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7, "JST": 9}
_DAYS = ["%Y-%m-%d", "%d %b %y", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%d-%b-%y"]
_DAYS += ["%d-%b-%Y", "%a %d %b %Y", "%A %B %d %Y", "%a %b %d %Y", "%Y-%m", "%YM%m", "%b %Y"]
_DAYS += ["%B %Y", "%Y-%m-%d %H", "%Y%m%dT%H%M%S", "%Y/%m", "%m/%Y", "%Y %b", "%Y %B"]
_DAYS += ["%Y %b %d", "%Y %B %d"]
_WESTMOST = timedelta(hours=-12)
_DIRECTIVES = {"%-": "%", "%g": "%f", "%n": "%f", "%T": "%H:%M:%S", "%F": "%Y-%m-%d"}


def read_date(text: str, form: str, zone: tzinfo) -> datetime:
    """`form` is a pattern, one of ORDERS or empty. `zone` settles an abbreviation such as BST."""
    if "%" in form:
        return _by_pattern(text, form, zone)
    if _ISO.match(text):
        try:
            moment = datetime.fromisoformat(text)
        except ValueError:
            pass
        else:
            return _in_a_real_zone(moment)
    if " - " in text and (span := _SPAN.fullmatch(text)):
        return read_date(span[1], form, zone)
    if not (match := _HOUR.search(text)):
        return _day(text, form)
    days, hour, minute, second, half, year, named = match.groups("")
    hours, minutes, seconds = int(hour), int(minute or 0), float(second.replace(",", ".") or 0)
    if hours > (12 if half else 24) or minutes > 59 or seconds > 60:
        raise ValueError(text)
    if half:
        hours = hours % 12 + 12 * (half.lower() == "pm")
    moment = _day(text[: match.start()] + year, form)
    moment += timedelta(int(days or 0), 3600 * hours + 60 * minutes + seconds)
    return _in_zone(moment, named, zone) if named else moment


def _in_a_real_zone(moment: datetime) -> datetime:
    if moment.tzinfo and (moment.utcoffset() or _WESTMOST) < _WESTMOST:
        raise InputError(
            "No zone has that offset. Write a span of time as its start, or as 13:00 - 14:00."
        )
    return moment


@lru_cache(4096)
def _day(text: str, order: str) -> datetime:
    text = re.sub(r"^(\d{4}-\d\d-\d\d)/\d{4}-\d\d-\d\d$", r"\1", text)  # pandas' weeks
    if not text:
        return datetime(1900, 1, 1)
    if text.isdecimal():
        return datetime.strptime(text, COMPACT.get(len(text), "%Y"))
    text = re.sub(r"^([1-4])Q", r"Q\1", text)
    if quarter := re.fullmatch(r"(\d{4})?[-/ ]?Q([1-4])[-/ ]?(\d{4})?", text, re.IGNORECASE):
        return datetime(int(quarter[1] or quarter[3] or 0), 3 * int(quarter[2]) - 2, 1)
    if short := re.match(SHORT_DATE, text):
        month, mark, day, year = short.groups()
        if order == ORDERS[0] or (not order and mark == "."):
            day, month = month, day
        elif not order and int(day) != int(month):
            raise ValueError(text)
        century = "" if len(year) == 4 else "20" if year < "69" else "19"
        text = f"{century}{year}-{month}-{day}{text[short.end() :]}"
    text = re.sub(r"^(\d{4})[/.](\d\d?)[/.]", r"\1-\2-", text).replace(", ", " ")
    for pattern in _DAYS:
        with suppress(ValueError):
            return datetime.strptime(text, pattern)
    if re.fullmatch(r"\d{4}-?W[-\d]+|\d{8}T\d{4}.*", text):
        return datetime.fromisoformat(text)
    raise ValueError(text)


def _in_zone(moment: datetime, name: str, zone: tzinfo) -> datetime:
    if offset := fixed_zone(name):
        return _in_a_real_zone(moment.replace(tzinfo=offset))
    if name.upper() in _OFFSETS:
        return moment.replace(tzinfo=timezone(timedelta(hours=_OFFSETS[name.upper()])))
    for fold in (0, 1):
        if (local := moment.replace(tzinfo=zone, fold=fold)).tzname() == name.upper():
            return local
    if "/" in name or name.upper() in AMBIGUOUS_ZONES or name.casefold() in zone_names():
        return moment.replace(tzinfo=as_zone(name))
    if re.fullmatch("[A-Z]{3,5}", name):
        raise InputError(f"If {name} is its zone, give that zone's full name with --timezone.")
    raise ValueError(name)


def _by_pattern(text: str, pattern: str, zone: tzinfo) -> datetime:
    if pattern.endswith("%Z"):  # strptime knows only this machine's zones
        name = re.match(r"[-+\w/]*[A-Za-z]", text[::-1])  # from the end, in linear time
        bare = text[: -name.end()] if name else text
        return _in_zone(_by_pattern(bare, pattern[:-2], zone), text[len(bare) :], zone)
    text = re.sub(r"(\.\d{6})\d+", r"\1", text) if "%n" in pattern else text
    return datetime.strptime(text, _for_strptime(pattern))


@lru_cache
def _for_strptime(pattern: str) -> str:
    plain = re.sub("%.", lambda found: _DIRECTIVES.get(found[0], found[0]), pattern)
    used = re.findall("%(.?)", plain.replace("%%", ""))
    if len(set(used)) < len(used) or not set(used) <= set("aAbBcdfGHIjmMpSuUVwWxXyYzZ"):
        raise InputError(f"--date-format {pattern} is no pattern. One is '%d/%m/%Y %H:%M'.")
    return plain


def date_order(cells: list[str], column: str) -> str:
    """Whether day or month comes first in cells that match SHORT_DATE, if that matters."""
    dates = [(int(m[1]), m[2], int(m[3]), c) for c in cells if (m := re.match(SHORT_DATE, c))]
    day_first = min((cell for first, _, _, cell in dates if first > 12), default="")
    month_first = min((cell for _, _, second, cell in dates if second > 12), default="")
    if day_first and month_first:
        raise InputError(
            f"Column {column!r} has the day first in {day_first!r} and the month first in "
            f"{month_first!r}. Write all dates one way, or give their pattern with --date-format."
        )
    if day_first or month_first or {mark for _, mark, _, _ in dates} == {"."}:
        return ORDERS[bool(month_first)]
    if doubtful := [cell for first, _, second, cell in dates if first != second]:
        raise InputError(
            f"In column {column!r}, {min(doubtful)!r} could have the day or the month first. "
            "Give --date-format day-first or --date-format month-first."
        )
    return ""
