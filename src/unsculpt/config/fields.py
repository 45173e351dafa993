"""Field types that several sections of the config share."""

from typing import Annotated, Any

from pydantic import BeforeValidator


def to_tuple(value: Any) -> Any:
    """Convert YAML's null to no items and a string to one item; return other values unchanged."""
    if value is None:
        return ()
    return (value,) if isinstance(value, str) else value


Names = Annotated[tuple[str, ...], BeforeValidator(to_tuple)]
