"""Measurement of wall time and peak memory."""

import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any, TypeVar

import psutil

Result = TypeVar("Result")
SEEDS = range(3)
POLL_INTERVAL_SECONDS = 0.05


@dataclass(frozen=True)
class ProcessCost:
    """The wall time of a process, and the peak resident memory of it and its children together."""

    seconds: float
    peak_gigabytes: float

    def __str__(self) -> str:
        return f"{self.seconds:.1f} s, {self.peak_gigabytes:.1f} GB"


def time_call(function: Callable[..., Result], *arguments: Any) -> tuple[Result, float]:
    """Return the result of `function(*arguments)` and its wall time in seconds."""
    start_time = time.perf_counter()
    result = function(*arguments)
    return result, time.perf_counter() - start_time


def measure_python_process(working_directory: Path, *arguments: str) -> ProcessCost:
    """Run a new Python interpreter with `arguments`; raise `RuntimeError` if it fails."""
    with TemporaryFile("w+") as output_file:
        peak_bytes = 0
        start_time = time.perf_counter()
        process = psutil.Popen(
            [sys.executable, *arguments], cwd=working_directory, stdout=output_file, stderr=subprocess.STDOUT
        )
        while process.poll() is None:
            with suppress(psutil.NoSuchProcess):
                process_tree = [process, *process.children(recursive=True)]
                peak_bytes = max(peak_bytes, sum(member.memory_info().rss for member in process_tree))
            time.sleep(POLL_INTERVAL_SECONDS)
        if process.returncode:
            output_file.seek(0)
            raise RuntimeError(
                f"python {' '.join(arguments)} exited with status {process.returncode}:\n{output_file.read()}"
            )
    return ProcessCost(time.perf_counter() - start_time, peak_bytes / 1e9)
