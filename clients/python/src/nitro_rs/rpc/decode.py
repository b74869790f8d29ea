"""Turns the node's JSON into the classes of `results`, and ignores fields that they lack."""

import re
from dataclasses import fields, is_dataclass
from datetime import datetime
from types import UnionType
from typing import Any, TypeVar, cast, get_args, get_origin

T = TypeVar("T")


def decode(kind: type[T], value: Any) -> T:
    return cast(T, _decode(kind, value))


def _decode(kind: Any, value: Any) -> Any:
    if get_origin(kind) is UnionType:
        return _decode(get_args(kind)[0], value)
    if get_origin(kind) is list:
        return [_decode(get_args(kind)[0], item) for item in value]
    if kind is int:
        return int(value)
    if kind is datetime:
        return _time(value)
    if isinstance(kind, type) and is_dataclass(kind):
        given = [(field, value.get(_camel_case(field.name))) for field in fields(kind)]
        return kind(**{f.name: _decode(f.type, item) for f, item in given if item is not None})
    return value


def _camel_case(name: str) -> str:
    return re.sub(r"_(.)", lambda match: match[1].upper(), name)


def _time(text: str) -> datetime:
    # Python 3.10 reads no `Z`, and only a fraction of three or six digits.
    seconds, _, fraction = text.removesuffix("Z").partition(".")
    return datetime.fromisoformat(f"{seconds}.{fraction:0<6.6}+00:00")
