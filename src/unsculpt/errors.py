"""Exceptions whose message tells the user what to change."""


class UnsculptError(Exception):
    """Base class of every exception that unsculpt raises deliberately."""


class InputError(UnsculptError, ValueError):
    """An option, a file or an array is invalid."""


class FitError(UnsculptError, RuntimeError):
    """A fit diverged or has no valid result."""
