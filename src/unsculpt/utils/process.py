"""Settings for a process that runs one command or job and then exits."""

import atexit
import gc
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache


@cache
def skip_final_garbage_collection() -> None:
    """Shorten the interpreter's exit, which otherwise traverses the objects of PyTorch for about 0.6 s."""
    atexit.register(gc.freeze)


@contextmanager
def pause_garbage_collection() -> Iterator[None]:
    """Speed up a large import, whose objects would be traversed many times and are never garbage."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
