"""The usual spellings of a date. What is none raises ValueError.

`read_date` splits a text into a day, a time of day and a zone. A day may be a longer period, such
as a week or a quarter, which is read as its start. A pattern takes the place of all that.
"""

import re
from contextlib import suppress
from datetime import datetime, timedelta, timezone, tzinfo
from functools import lru_cache

from saddlenet._base.errors import InputError
from saddlenet._data.rules.lengths import AMBIGUOUS_ZONES, as_zone, fixed_zone, zone_names

ORDERS = ("day-first", "month-first")
ISO_WEEK, CDC_WEEK = WEEKS = ("iso-week", "cdc-week")
SHORT_DATE = r"^(\d\d?)([-/.]) ?(\d\d?)[-/.] ?(\d{4}|\d\d)\b"
COMPACT = (8, 10, 12, 14)  # digits, from 20240313 to 20240313143000
_LONGEST = 120  # characters. No pattern sees a longer text, so none can take long
_ISO = re.compile(r"\d{4}-\d\d-\d\d(?:[ T]\d\d:|$)")
_SPAN = re.compile(r" [-–] | to |/(?=\d{4}-\d\d-\d\d)")
_HOUR = re.compile(
    r"(?:^|[ T,]{1,9}|(?<=[a-z/]\d{4}):)(?:(-?\d{1,9}) days?,? \+?)?"
    r"(\d\d?)(?::(\d\d?)(?::(\d\d?(?:[.,]\d+)?))?|(?= ?[ap]m))(?: ?([ap]m))?( \d{4})? ?(.*)",
    re.IGNORECASE,
)
_PART_OF_A_YEAR = r"(?P<kind>[a-z]{1,8})\.?[- ]?(?P<count>\d\d?)"
_PERIODS = (
    re.compile(rf"(?P<year>\d{{4}})[-/_ ]?{_PART_OF_A_YEAR}"),
    re.compile(rf"{_PART_OF_A_YEAR}(?:[-/_ ]?(?=\d{{4}})|[-/ ]'?)(?P<year>\d{{4}}|\d\d)"),
    re.compile(r"(?P<count>\d)(?P<kind>[qht])[-/ ]?(?P<year>\d{4}|\d\d)"),
)
# What statistics offices call the parts of a year, with their months. A week has none.
_MONTHS_IN = dict.fromkeys(("w", "wk", "week", "cw", "ew", "kw", "u", "v"), 0)
_MONTHS_IN |= {"m": 1, "mm": 1, "q": 3, "qtr": 3, "quarter": 3, "k": 3, "t": 3, "h": 6, "s": 6}
_MONTHS = (  # in English, German, French, Spanish, Italian, Portuguese and Dutch
    "january januari jänner janvier enero gennaio janeiro",
    "february februari février fevrier febrero febbraio fevereiro",
    "march märz mrz mars marzo março maart mrt",
    "aprile avril abril",
    "may maio mayo maggio mei",
    "june junio juin giugno junho",
    "july julio juillet luglio julho",
    "augustus août aout agosto",
    "september septembre septiembre settembre setembro",
    "october oktober octobre octubre ottobre outubro",
    "november novembre noviembre novembro",
    "december dezember décembre diciembre dicembre dezembro",
)
_SHORT_MONTH = {
    name[:length]: names[:3]
    for names in _MONTHS
    for name in names.split()
    for length in range(3, len(name) + 1)
}
_DAYS = ["%Y-%m-%d", "%d %b %y", "%d %b %Y", "%b %d %Y", "%d-%b-%y", "%d-%b-%Y", "%d/%b/%Y"]
_DAYS += ["%d%b%Y", "%d. %b %Y", "%a %d %b %Y", "%A %d %b %Y", "%a %b %d %Y", "%A %b %d %Y"]
_DAYS += ["%Y %b %d", "%Y-%b-%d", "%YM%mD%d", "%Y-%m-%d %H", "%Y-%m-%dT%H", "%Y%m%dT%H%M%S"]
_DAYS += ["%Y-%m", "%Y/%m", "%m/%Y", "%m-%Y", "%b %Y", "%b-%Y", "%Y %b", "%Y-%b", "%b%Y", "%Y%b"]
_OFFSETS = {"Z": 0, "UTC": 0, "GMT": 0, "WET": 0, "WEST": 1, "CET": 1, "CEST": 2, "EET": 2}
_OFFSETS |= {"EEST": 3, "EST": -5, "EDT": -4, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7, "JST": 9}
_WESTMOST = timedelta(hours=-12)
_DIRECTIVES = {"%-": "%", "%g": "%f", "%n": "%f", "%T": "%H:%M:%S", "%F": "%Y-%m-%d", "%q": "%m"}
# strptime passes over the first of each pair in silence, unless one of the others is there too.
_NEEDS = {"U": "Yy", "W": "Yy", "V": "G", "G": "V", "p": "I", "I": "p"}
_NEEDS |= dict.fromkeys("aAuw", "djUVW")
_NEEDS_IN_A_YEAR = {"d": "mbB", "M": "HI"}


def read_date(text: str, form: str, zone: tzinfo) -> datetime:
    """`form` is a pattern, one of ORDERS or WEEKS, or empty. `zone` settles a name such as BST."""
    if len(text) > _LONGEST:
        raise ValueError(text)
    if text.endswith(".0") and text[:-2].isdecimal() and "." not in form:
        text = text[:-2]  # pandas holds whole numbers as floats once one of them is missing
    if "%" in form:
        return _by_pattern(text, form, zone)
    if _ISO.match(text):
        try:
            moment = datetime.fromisoformat(text)
        except ValueError:
            pass
        else:
            return _in_a_real_zone(moment)
    start, *ends = _SPAN.split(text)
    if len(ends) == 1 and (":" in start) == (":" in ends[0]) and (":" in start or len(start) > 7):
        return read_date(start, form, zone)
    if not (match := _HOUR.search(text)):
        return _day(text, form)
    days, hour, minute, second, half, year, named = match.groups("")
    hours, minutes, seconds = int(hour), int(minute or 0), float(second.replace(",", ".") or 0)
    if hours > (12 if half else 24) or minutes > 59 or seconds > 60:
        raise ValueError(text)
    if half:
        hours = hours % 12 + 12 * (half.lower() == "pm")
    moment = _day(text[: match.start()].removesuffix(" -") + year, form)
    moment += timedelta(int(days or 0), 3600 * hours + 60 * minutes + seconds)
    return _in_zone(moment, named.strip("()"), zone) if named else moment


def week_start(year: int, week: int, form: str) -> datetime:
    """Week 1 is the one that holds 4 January. ISO's weeks start on Monday, the CDC's on Sunday."""
    fourth = datetime(year, 1, 4)
    start = fourth + timedelta(7 * (week - 1) - (fourth.weekday() + (form == CDC_WEEK)) % 7)
    if (start + timedelta(3)).year != year:
        own, other = ("the CDC's", ISO_WEEK) if form == CDC_WEEK else ("ISO's", CDC_WEEK)
        raise InputError(
            f"{year} has no week {week} in {own} calendar. Correct it, or give --date-format "
            f"{other}, or a pattern with %U or %W for weeks that are counted from 0."
        )
    return start


def _in_a_real_zone(moment: datetime) -> datetime:
    if moment.tzinfo and (moment.utcoffset() or _WESTMOST) < _WESTMOST:
        raise InputError(
            "No zone has that offset. Write a span of time as its start, or as 13:00 - 14:00."
        )
    return moment


@lru_cache(4096)
def _day(text: str, form: str) -> datetime:
    if not text:
        return datetime(1900, 1, 1)
    if form in WEEKS and (week := re.fullmatch(r"(\d{4})[-/. ]?(\d\d?)", text)):
        return week_start(int(week[1]), int(week[2]), form)
    if text.isdecimal():
        return _compact(text)
    text = re.sub(r"(?<=\d)(st|nd|rd|th|er)\b|[日일]", "", text.lower()).replace(", ", " ")
    text = re.sub(r"[年月년월] ?", "-", text).removesuffix("-").replace(" de ", " ")
    if period := _period(text, form):
        return period
    if short := re.match(SHORT_DATE, text):
        month, mark, day, year = short.groups()
        if form == ORDERS[0] or (form not in ORDERS and mark == "."):
            day, month = month, day
        elif form not in ORDERS and int(day) != int(month):
            raise ValueError(text)
        text = f"{_year(year)}-{month}-{day}{text[short.end() :]}"
    text = re.sub(r"^(\d{4})[/.](\d\d?)[/.]", r"\1-\2-", text)
    text = re.sub(r"([^\W\d]++)\.?", lambda word: _SHORT_MONTH.get(word[1], word[1]), text)
    for pattern in _DAYS:
        with suppress(ValueError):
            return datetime.strptime(text, pattern)
    if re.fullmatch(r"\d{4}-?w[-\d]+|\d{8}t\d{4}.*", text):
        return datetime.fromisoformat(text.upper())
    raise ValueError(text)


def _year(digits: str) -> int:
    return int(digits) + (0 if len(digits) == 4 else 2000 if digits < "69" else 1900)


def _compact(digits: str) -> datetime:
    """Hour 24 is the next day's midnight."""
    if len(digits) not in COMPACT:
        return datetime.strptime(digits, "%Y")
    month, day, hour, minute, second = (int(digits[k : k + 2] or 0) for k in range(4, 14, 2))
    moment = datetime(int(digits[:4]), month, day, 0 if hour == 24 else hour, minute, second)
    return moment + timedelta(hour == 24)


def _period(text: str, form: str) -> datetime | None:
    """The start of a numbered part of a year, such as 2024 W05, Q1 2024 or 2024M03."""
    found = next(filter(None, (period.fullmatch(text) for period in _PERIODS)), None)
    if not found or (months := _MONTHS_IN.get(found["kind"])) is None:
        return None
    if text[4:6] == "kw" and form not in WEEKS:
        raise InputError(
            f"For weeks give --date-format {ISO_WEEK}, and for quarters --date-format %YKW%q."
        )
    year, count = _year(found["year"]), int(found["count"])
    if not months or (found["kind"] == "s" and len(found["count"]) == 2):  # semaine, semana
        return week_start(year, count, form)
    return datetime(year, months * (count - 1) + 1, 1)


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
    if "%Z" in pattern and "%z" not in pattern:  # strptime knows only this machine's zones
        for name in reversed(list(re.finditer(r"[A-Za-z][-+\w/]*", text))):
            try:
                bare = text[: name.start()] + text[name.end() :]
                moment = _by_pattern(bare, pattern.replace("%Z", ""), zone)
            except ValueError:
                continue
            return _in_zone(moment, name[0], zone)
        raise ValueError(text)
    text = re.sub(r"(\.\d{6})\d+", r"\1", text) if "%n" in pattern else text
    plain, first_day = for_strptime(pattern)
    try:
        moment = datetime.strptime(text + first_day, plain)
    except ValueError as error:  # from Python 3.13, strptime refuses such a week, with no remedy
        if "week: 53" in str(error) and (written := re.search(r"\d{4}", text)):
            week_start(int(written[0]), 53, ISO_WEEK)
        raise
    if "%V" in plain and str(year := moment.isocalendar().year) not in text:
        week_start(year - 1, 53, ISO_WEEK)  # it refuses the week that strptime let run over
    return moment.replace(month=3 * moment.month - 2) if "%q" in pattern else moment


@lru_cache
def for_strptime(pattern: str) -> tuple[str, str]:
    """The pattern as strptime takes it, and what to add to a text that names a week but no day."""
    plain = re.sub("%.", lambda found: _DIRECTIVES.get(found[0], found[0]), pattern)
    plain = plain.replace("%Y", "%G") if "%V" in plain else plain
    used = "".join(re.findall("%(.?)", plain.replace("%%", "") + " "))
    if len(set(used)) < len(used) or not set(used) <= set("aAbBcdfGHIjmMpSuUVwWxXyYzZ"):
        raise InputError(f"--date-format {pattern} is no pattern. One is '%d/%m/%Y %H:%M'.")
    for part, others in (_NEEDS | (_NEEDS_IN_A_YEAR if "y" in used.lower() else {})).items():
        if part in used and not set(others) & set(used):
            raise InputError(
                f"--date-format {pattern} has %{part}, which needs %{others[0]} beside it. A "
                "month is %m and a minute %M, and hours are %H, or %I with %p."
            )
    if set(used) & set("UVW") and not set(used) & set("aAuwd"):
        return plain + " %u", " 7" if "U" in used else " 1"
    return plain, ""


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
