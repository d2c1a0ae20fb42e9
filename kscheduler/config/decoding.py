"""Decodes part of a file into a Struct, as strictly as kube-scheduler and with better advice."""

from collections.abc import Mapping
from typing import Any, TypeVar

import msgspec
from msgspec import inspect

from kscheduler.config.errors import Place, advice, quoted

T = TypeVar("T")


def decode(value: object, struct: type[T], place: Place) -> T:
    """Unknown keys are refused at any depth. A key set to null counts as absent, as in Go."""
    try:
        return msgspec.convert(_checked(value, inspect.type_info(struct), place), struct)
    except msgspec.ValidationError as error:
        problem, _, path = str(error).partition(" - at `$")
        inner = Place(place.source, (place.path + path.removesuffix("`")).lstrip("."))
        raise inner.error(problem.replace(" | null`", "`")) from None


def _checked(value: Any, shape: inspect.Type, place: Place) -> Any:
    """The value less its null fields. Wrong types are left for msgspec to report."""
    match shape:
        case inspect.Metadata():
            return _checked(value, shape.type, place)
        case inspect.UnionType():
            options = [option for option in shape.types if not isinstance(option, inspect.NoneType)]
            return _checked(value, options[0], place) if len(options) == 1 else value
        case inspect.StructType() | inspect.DataclassType() if isinstance(value, Mapping):
            return _checked_fields(value, shape.fields, place)
        case inspect.CollectionType() if isinstance(value, list | tuple):
            return [_checked(item, shape.item_type, place / i) for i, item in enumerate(value)]
        case inspect.DictType() if isinstance(value, Mapping):
            return {k: _checked(v, shape.value_type, place / k) for k, v in value.items()}
        case inspect.LiteralType():
            _check_choice(value, list(shape.values), place)
        case inspect.EnumType():
            _check_choice(value, [member.value for member in shape.cls], place)
    return value


def _checked_fields(
    value: Mapping[Any, Any], fields: tuple[inspect.Field, ...], place: Place
) -> dict[str, Any]:
    shapes = {field.encode_name: field.type for field in fields}
    for key in value:
        if key not in shapes:
            raise place.error(f"unknown key {quoted(key)}; {advice(key, shapes)}")
    return {k: _checked(v, shapes[k], place / k) for k, v in value.items() if v is not None}


def _check_choice(value: object, choices: list[Any], place: Place) -> None:
    if value not in choices:
        raise place.error(f"unknown value {quoted(value)}; {advice(value, map(str, choices))}")
