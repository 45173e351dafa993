"""Progress bars for long steps."""

import sys
from typing import Any

from tqdm import tqdm


def create_progress_bar(label: str, total: int | None, unit: str) -> "tqdm[Any]":
    """Create a bar that appears after 10 s, and updates less often if stderr is a log file."""
    min_interval = 0.5 if sys.stderr.isatty() else 15
    return tqdm(desc=label, total=total, unit=unit, delay=10, mininterval=min_interval, maxinterval=60)
