"""What a column's name and contents suggest about its part in an audit."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

import pandas as pd

from evenhand.data_contracts.instruments import INSTRUMENTS
from evenhand.drafting.profile import Column, Profile
from evenhand.labels import label_key, opposite_key
from evenhand.readers.headers import name_words
from evenhand.rows.ids import PERSON_ID
from evenhand.rows.outcomes import affirmative
from evenhand.rows.protected import is_placeholder, may_be_missing

_MOST_OUTCOMES = 5
_MOST_GROUPS = 30

_NAMES = {
    "prediction": r"\b(pred|predicted|predictions?|decision|yhat|y hat)\b"
    r"|^(is |was |were you )?(selected|hired|promoted|approved|admit|admitted|accepted"
    r"|shortlisted)$",
    "target": r"\b(target|actual|truth|y true|true label|true class)\b|^(y|label|outcome)$",
    "score": r"\b(score|prob|proba|probability|risk)\b",
    "amount": r"\b(pay|salary|wages?|compensation|apr|premium|price|interest rate|rate spread)$",
    "id": r"^(?!ip )(\w+ )?(id|uuid)$",
    "time": r"^(?!.*\b(birth|born|dob|birthday|birthdate|hired?|termination)\b)",
    "count": r"^(n|count|freq|frequency|headcount)$"
    r"|^(n|num|number)( of)? (people|persons|applicants|rows|cases)$",
    "pair": r"^(id|(pair|cv|resume|template|vignette|profile|prompt)( id| no| number)?)$",
    "within": r"^(requisition|req|job|vacancy|opening|posting|position)( id| no| number)?$",
    "weight": r"^(survey|sample|sampling|design) (weight|wt|wgt)$|^pweight$",
}
# For each characteristic: a pattern for a column's name, and one for its groups.
_ATTRIBUTES = {
    r"\b(sex|gender)\b": r"(fe)?males?|(wo)?m[ae]n|m|f|non.?binary",
    r"\b(race|racial)\b": r"(non.hispanic )?(white|caucasian|black|african.american|asian"
    r"|native (american|hawaiian)|american indian|pacific islander)\b.*",
    r"\bethnic(ity)?\b": r"(no[nt].)?(hispanic|latin[aox])\b.*",
    r"\bage\b": "",
    r"\b(disability|disabled)\b": "",
    r"\breligion\b": r"christian|catholic|protestant|muslim|jewish|hindu|buddhist|sikh",
    r"\b(nationality|national origin)\b": "",
    r"\bveteran\b": "",
}
# Not guessed as the target, since its yes may be the decision's no.
_LATER_OUTCOME = r"^(is |was )?(repaid|default(ed)?|charged off|reoffended|retained|stayed)$"
_BIRTH = r"\b(birth|born|dob|birthday|birthdate)\b"
_RACES = re.compile(
    r"\b(white|caucasian|black|african|asian|indian|native|hawaiian|islander|aian|nhpi|nhopi)\b"
)
_NO_PART_OF_A_RACE = re.compile(r"\b(is|race|applicant|flag|ind|indicator|q|\d+)\b")
_MAY = r"(p|pr|prob|probability|pct|bisg|bifsg|pred)"
_CHANCE = rf"({_MAY} )+(?P<after>.+)|(?P<before>.+?)( {_MAY})+"
_HISPANIC = r"\b(hispanic|latin[aox])\b"
_OLDEST = 130
_USUALLY_PRIVILEGED = re.compile(
    r"males?|m[ae]n|m|(non.hispanic )?white|cauc(asian)?|no[nt].hispanic( or latino)?"
)


def candidates(role: str, columns: Iterable[Column]) -> list[Column]:
    """The columns whose contents suit a role, those whose names suggest it first."""
    suited = [column for column in columns if _suits(role, column)]
    return sorted(suited, key=lambda c: (not _is_named(role, c), len(c.outcomes) != 2))


def likely(role: str, columns: Iterable[Column]) -> list[Column]:
    """The columns that both are named and look like a role."""
    return [column for column in columns if _is_named(role, column) and _suits(role, column)]


def evident(role: str, columns: Iterable[Column]) -> Column | None:
    """The likely column for a role, if there is just one."""
    found = likely(role, columns)
    if role == "id":  # A person may have many rows, each with an id of its own.
        found = [column for column in found if _mentions(PERSON_ID, column)] or found
    return found[0] if len(found) == 1 else None


def attributes(columns: Sequence[Column]) -> list[Column]:
    """For each protected characteristic, the column named most like it, or else with its groups."""
    found, boxes = {}, indicators(columns).values()
    columns = [column for column in columns if column not in boxes]
    for name, groups in _ATTRIBUTES.items():
        named = [c for c in columns if _mentions(name, c) and (is_age(c) or _suits("protected", c))]
        if suited := named or [c for c in columns if groups and _holds(groups, c)]:
            best = min(suited, key=lambda column: len(column.name))
            found[best.name] = best
    if not any(map(is_age, found.values())):
        found |= {column.name: column for column in [*filter(is_birth_date, columns)][:1]}
    return list(found.values())


def indicators(columns: Sequence[Column]) -> dict[str, Column]:
    """By race, the column that says who is of it: by its name, or by its one answer."""
    found = {}
    for column in columns:
        words = " ".join(_NO_PART_OF_A_RACE.sub("", name_words(column.name)).split())
        is_named = _RACES.search(words) or _mentions(r"\brace\b", column)
        if len(column.labels) == 1 and _RACES.search(column.labels[0].casefold()):
            found[column.labels[0]] = column
        elif is_named and words and column.outcomes and all(map(opposite_key, column.outcomes)):
            found[words.title()] = column
    return found if sum(bool(_RACES.search(race.casefold())) for race in found) > 1 else {}


def probabilities(columns: Sequence[Column]) -> dict[str, Column]:
    """By race, the columns of chances that add up in most rows, as BISG gives them."""
    named = (re.fullmatch(_CHANCE, name_words(column.name)) for column in columns)
    found = {
        (match["after"] or match["before"]).title(): column
        for match, column in zip(named, columns, strict=True)
        if match and column.kind == "number"
    }
    if sum(bool(_RACES.search(race.casefold())) for race in found) < 2:
        return {}
    total = pd.Series(sum(column.numbers for column in found.values())).median()
    return found if min(abs(total - 1), abs(total / 100 - 1)) < 0.02 else {}


def area(columns: Sequence[Column]) -> Column | None:
    """The finest."""
    places = (r"\bblock\b", r"\b(tract|geoid)\b", r"\b(zip|zipcode|zcta|post(al )?code)\b")
    return next((c for place in places for c in columns if _mentions(place, c)), None)


def hispanic_origin(columns: Sequence[Column]) -> tuple[Column, list[str]] | None:
    """The question on ethnicity that US forms ask apart from race, and its answers that say yes."""
    for column in (column for column in columns if _suits("protected", column)):
        if _mentions(_HISPANIC, column) and (yes := affirmative(column.outcomes[:2])):
            return column, [yes]
        said = [label for label in column.labels if re.search(_HISPANIC, label_key(label))]
        denied = [label for label in said if re.match(r"no[nt]?\b", label_key(label))]
        if denied and said != denied and not any(map(_RACES.search, map(label_key, said))):
            return column, [label for label in said if label not in denied]
    return None


def is_race(column: Column) -> bool:
    return sum(bool(_RACES.search(label_key(group))) for group in column.groups) > 1


def is_birth_date(column: Column) -> bool:
    return _mentions(_BIRTH, column) and column.kind == "date"


def overlooked(columns: Sequence[Column]) -> list[Column]:
    """Those named for a characteristic for which no column has contents that fit."""
    named = [[column for column in columns if _mentions(name, column)] for name in _ATTRIBUTES]
    return [each[0] for each in named if each and not (attributes(each) or indicators(each))]


def factors(columns: Sequence[Column]) -> list[Column]:
    """Numbers and categories that are neither an id, an outcome nor a protected characteristic."""
    other = [
        *_ATTRIBUTES,
        _LATER_OUTCOME,
        *(_NAMES[role] for role in ("id", "target", "prediction")),
    ]
    return [
        column
        for column in columns
        if (column.kind == "number" and column.span[0] < column.span[1])
        or (
            column.kind == "text" and _suits("protected", column) and not _is_named("score", column)
        )
        if not any(_mentions(pattern, column) for pattern in other) and not attributes([column])
    ]


def shows_header(columns: Sequence[Column]) -> bool:
    """Whether a column is named for a characteristic, as no person's cell would be."""
    return any(
        re.search(name, name_words(column.name)) and column.name not in column.people()
        for column in attributes(columns)
        if not unknown_groups([column.name])
        for name in _ATTRIBUTES
    )


def is_age(column: Column) -> bool:
    """Whether it is named for ages and holds years, not days or codes for age groups."""
    if not _mentions(r"\bage\b", column) or not column.holds_amounts:
        return False
    years = column.numbers[(column.numbers >= 0) & (column.numbers < _OLDEST)]
    return len(years) > (column.numbers >= _OLDEST).sum() and bool(years.max() > 18)


def spreads_like_ages(column: Column) -> bool:
    """Whether a column that is known to hold groups holds adults' ages, whatever its name."""
    is_plain = column.holds_amounts and column.name not in column.batch.value_labels
    return (
        is_plain
        and 14 <= column.span[0] <= column.span[1] - 15 < _OLDEST - 15
        and (len(column.people()) > 15)
    )


def impossible_ages(labels: Iterable[str]) -> list[str]:
    """Codes such as -99 and 999."""
    codes = [label for label in labels if re.fullmatch(r"-?\d+", label)]
    return [code for code in codes if not 0 <= int(code) < _OLDEST]


def usual_reference(groups: Sequence[str]) -> str | None:
    return next((g for g in groups if _USUALLY_PRIVILEGED.fullmatch(label_key(g))), None)


def unknown_groups(groups: Sequence[str]) -> list[str]:
    """The labels that say a group is not known. None is a real answer, as to religion."""
    return [
        g for g in groups if is_placeholder(g) or (may_be_missing(g) and label_key(g) != "none")
    ]


def scales(profile: Profile) -> dict[str, dict[str, Any]]:
    """The built-in instruments that the data has, as pss1 to pss10, by the scale's name."""
    by_words = {re.sub(r" |(?<!\d)0+", "", name_words(c.name)): c.name for c in profile.sampled}
    found = {}
    for instrument, key in INSTRUMENTS.items():
        stem = instrument.rstrip("0123456789")
        names = [by_words.get(f"{stem}{number}") for number in range(1, key.items + 2)]
        if names.pop() or not all(names):  # One item more means a longer form, with another key.
            continue
        items = [profile.column(name) for name in names if name]
        if any(item.kind != "number" for item in items):
            continue
        low, high = min(item.span[0] for item in items), max(item.span[1] for item in items)
        starts = (key.low, 1 - key.low)
        fitting = [s for s in starts if s <= low and high <= s + key.high - key.low]
        if fitting:
            name = stem.upper() if stem not in by_words else f"{stem.upper()} scale"
            span = (fitting[0], fitting[0] + key.high - key.low)
            found[name] = {"instrument": instrument, "items": names, "range": span}
    return found


def _mentions(pattern: str, column: Column) -> bool:
    return any(re.search(pattern, name_words(text)) for text in (column.name, column.title))


def _holds(groups: str, column: Column) -> bool:
    """Whether two labels or more, which most rows have, are among a characteristic's groups."""
    is_worded = column.kind == "text" or column.name in column.batch.value_labels
    if not (is_worded and _suits("protected", column)):
        return False
    rows = column.people()
    known = [label for label in rows if re.fullmatch(groups, label_key(label))]
    if all(len(label) == 1 for label in known) and re.search(r"\w{4}", name_words(column.name)):
        return False  # Under a name that says something else, F and M may be kinds of charge.
    answered = sum(rows.values()) - sum(map(rows.__getitem__, unknown_groups(list(rows))))
    return len(known) >= 2 and 2 * sum(map(rows.__getitem__, known)) > answered


def _is_named(role: str, column: Column) -> bool:
    return role in _NAMES and bool(re.search(_NAMES[role], name_words(column.name)))


def _suits(role: str, column: Column) -> bool:
    match role:
        case "prediction" | "target":
            return 1 <= len(column.outcomes) <= _MOST_OUTCOMES
        case "protected":
            return 2 <= len(column.groups) <= _MOST_GROUPS
        case "score" | "weight" | "amount":
            is_flag = 0 < len(column.outcomes) <= 2 and all(map(str.isdigit, column.outcomes))
            return column.kind == "number" and not is_flag
        case "count":
            return column.kind == "number" and not column.batch.bad_counts(column.name).any()
        case "pair" | "within":
            return True
        case "time":
            return column.kind == "date"
        case _:
            return column.is_unique or _mentions(PERSON_ID, column)
