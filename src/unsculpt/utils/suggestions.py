"""Suggestions for a misspelled key, column or tree name."""

from collections.abc import Collection
from difflib import get_close_matches

MAX_SUGGESTION_COUNT = 3
MAX_LISTED_COUNT = 12


def format_name_suggestions(name: str, valid_names: Collection[str]) -> str:
    """Return the end of an error message: the valid names that resemble `name`, or else the first ones."""
    by_lowercase = {valid_name.lower(): valid_name for valid_name in valid_names}
    matches = get_close_matches(name.lower(), by_lowercase, n=MAX_SUGGESTION_COUNT, cutoff=0.7)
    if not matches:
        containing = (candidate for candidate in by_lowercase if name.lower() in candidate)
        matches = sorted(containing, key=len)[:MAX_SUGGESTION_COUNT]
    if matches:
        return f"did you mean {' or '.join(repr(by_lowercase[match]) for match in matches)}?"
    listed = ", ".join(map(repr, list(valid_names)[:MAX_LISTED_COUNT])) or "none"
    return f"available: {listed}" + (", and more" if len(valid_names) > MAX_LISTED_COUNT else "")
