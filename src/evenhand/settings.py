"""The base of every block of settings, and the one place that words their mistakes."""

import re
from collections.abc import Mapping, Sequence
from datetime import timedelta
from typing import Annotated, Any, ClassVar, TypeVar

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    TypeAdapter,
    ValidationError,
    WithJsonSchema,
    model_validator,
)
from pydantic_core import ErrorDetails

from evenhand.errors import RefusedError, suggestion
from evenhand.labels import label_text
from evenhand.limits import MAX_DAYS

T = TypeVar("T")

_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}


def _as_label(value: object) -> str:
    text = None if isinstance(value, list | dict) else label_text(value)
    if text is None:
        raise ValueError("give one value, as it is written in the data")
    return text


def as_list(value: Any) -> Sequence[Any]:
    return value if isinstance(value, list | tuple) else [value]


Label = Annotated[str, BeforeValidator(_as_label, json_schema_input_type=str | float | bool)]
Share = Annotated[float, Field(ge=0, le=1)]
Several = Annotated[tuple[T, ...], BeforeValidator(as_list)]
"""A list, or a single value that stands for a list of one."""


def _duration_type(units: str, example: str) -> tuple[BeforeValidator, WithJsonSchema]:
    pattern = rf"^(\d{{1,6}}) ?([{units}])$"

    def parse(given: object) -> timedelta:
        written = re.match(pattern, str(given).strip().lower())
        if not written:
            raise ValueError(f"write a number and a unit ({', '.join(units)}), as in {example}")
        length = timedelta(**{_UNITS[written[2]]: int(written[1])})
        if not timedelta(0) < length <= timedelta(days=MAX_DAYS):
            raise ValueError(f"it must be longer than zero and at most {MAX_DAYS} days")
        return length

    return BeforeValidator(parse), WithJsonSchema({"type": "string", "pattern": pattern})


_AS_DURATION, _DURATION_SCHEMA = _duration_type("smhd", "20m")
_AS_DAYS, _DAYS_SCHEMA = _duration_type("dw", "30d")
Duration = Annotated[timedelta, _AS_DURATION, _DURATION_SCHEMA]
Days = Annotated[timedelta, _AS_DAYS, _DAYS_SCHEMA]


class Settings(BaseModel):
    """Frozen settings that refuse a key they do not know, and offer the nearest one."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
        defer_build=True,
    )

    bare_key: ClassVar[str | None] = None
    """The key that a value in place of the whole block stands for."""

    @model_validator(mode="before")
    @classmethod
    def _check_keys(cls, given: Any) -> Any:
        if cls.bare_key and not isinstance(given, dict | cls):
            return {cls.bare_key: given}
        keys = [field.alias or name for name, field in cls.model_fields.items()]
        if isinstance(given, Mapping) and (unknown := given.keys() - keys):
            raise ValueError(
                " ".join(
                    f"unknown key {key!r}. {suggestion(key, keys)}"
                    for key in sorted(map(str, unknown))
                )
            )
        return given


def parse_settings(kind: type[T], given: object, where: str) -> T:
    """Check `given` against `kind`, and refuse it with every mistake listed under `where`."""
    try:
        if isinstance(kind, type) and issubclass(kind, BaseModel):
            return kind.model_validate(given)  # An adapter would build its schema at each call.
        return TypeAdapter(kind).validate_python(given)
    except ValidationError as error:
        mistakes = dict.fromkeys(_describe(detail) for detail in error.errors())
        raise RefusedError("\n  ".join([f"{where} cannot be used:", *mistakes])) from None


def _describe(detail: ErrorDetails) -> str:
    # The offending value is left out: it may be a secret.
    message = {
        "missing": "this key is required",
        "tuple_type": "give a list in brackets, as in band: [0.8, 1.25] or intersections: [[a, b]]",
        "too_long": f"give at most {detail.get('ctx', {}).get('max_length')} values",
        "model_type": "give a block of keys and values",
        "dict_type": "give each name with its value, as in protected: {sex: Male}",
    }.get(detail["type"], detail["msg"].removeprefix("Value error, "))
    place = ".".join(str(step) for step in detail["loc"] if isinstance(step, str))
    return f"{place}: {message}" if place else message
