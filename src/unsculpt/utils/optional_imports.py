"""Imports of the packages that only an optional extra installs."""

from importlib import import_module
from types import ModuleType

from unsculpt.errors import UnsculptError


def import_optional(module_name: str, extra: str) -> ModuleType:
    """Import `module_name`; if it is missing, raise an `UnsculptError` that names `extra`."""
    try:
        return import_module(module_name)
    except ModuleNotFoundError as error:
        raise make_missing_extra_error(error, extra) from None


def make_missing_extra_error(error: ModuleNotFoundError, extra: str) -> UnsculptError:
    """Return the exception that tells the user to install `extra`."""
    return UnsculptError(f'the package {error.name} is required; install the extra "unsculpt[{extra}]"')
