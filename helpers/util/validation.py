"""Checking the types of a few fields of a user's document with pydantic, and keeping all the rest."""

from typing import Annotated, Any, TypedDict

from pydantic import BeforeValidator, TypeAdapter, ValidationError, with_config

from kubeplace.helpers.errors import BadInput
from kubeplace.helpers.util.text import printable

type Place = tuple[str | int, ...]
"""The keys and indices that lead to a value."""

_WANTED = frozendict(
    dict_type="a mapping",
    list_type="a list",
    string_type="text",
    int_type="a whole number",
    bool_type="true or false",
)


def mapping(fields: dict[str, Any]) -> Any:
    """The type of a mapping that may have these fields, and any others. A null is an absent field."""
    declared = TypedDict("declared", fields, total=False)  # type: ignore[misc]
    return Annotated[with_config(extra="allow", strict=True)(declared), BeforeValidator(without_nulls)]


def mappings(fields: dict[str, Any]) -> Any:
    """The type of a list of those."""
    return list[mapping(fields)]  # type: ignore[misc]


def validated(value: Any, adapter: TypeAdapter[Any], origin: str, place: Place = ()) -> Any:
    try:
        return adapter.validate_python(value)
    except ValidationError as invalid:
        error = invalid.errors(include_input=False)[0]
        cause = f"{dotted((*place, *error['loc']))} must be {_WANTED.get(error['type'], 'of another type')}"
        raise BadInput(printable(f"{origin}: {cause}")) from None


def dotted(place: Place) -> str:
    """As in `spec.containers[0].image`."""
    return "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in place).lstrip(".")


def without_nulls(value: Any) -> Any:
    return (
        {key: part for key, part in value.items() if part is not None} if isinstance(value, dict) else value
    )
