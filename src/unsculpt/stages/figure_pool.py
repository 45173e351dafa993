"""Draw the figures of one result in worker processes, which start while that result is still computed."""

import gc
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from io import BytesIO
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from unsculpt.figures.options import FigureOptions
from unsculpt.utils.atomic_write import remove_temporary_files
from unsculpt.utils.process_pool import run_in_processes

MAX_PROCESS_COUNT = 4

Result = TypeVar("Result")


class FigureTask(NamedTuple):
    """The arguments of `save_figure`."""

    figure_name: str
    result: Any
    output_paths: list[Path]
    options: FigureOptions


def compute_and_draw(
    compute_result: Callable[[], Result], list_tasks: Callable[[Result], Iterable[FigureTask]]
) -> Result:
    """Compute a result in this process while the workers import matplotlib, and then draw its figures."""
    results = []

    def iterate_tasks() -> Iterator[FigureTask | None]:
        yield None  # starts the workers
        results.append(compute_result())
        yield from list_tasks(results[0])

    if sys.platform == "linux":
        core_count, start_method = len(os.sched_getaffinity(0)), "fork"
    else:
        core_count, start_method = os.cpu_count() or 1, "spawn"
    process_count = min(core_count, MAX_PROCESS_COUNT)
    for _ in run_in_processes(_create_worker, iterate_tasks(), process_count, start_method, _clean_up_task):
        pass
    return results[0]


def _create_worker() -> Callable[[FigureTask | None], None]:
    # A worker draws only a few figures, and collecting their many objects would slow it down.
    gc.disable()
    from matplotlib.figure import Figure

    from unsculpt.figures.style import use_style
    from unsculpt.stages.reporting import METADATA_BY_FORMAT, save_figure

    # This loads the backends and the fonts while the worker would otherwise be idle.
    with use_style(FigureOptions()):
        figure = Figure((1, 1))
        figure.text(0, 0, "$10^1$ a")
        for file_format in METADATA_BY_FORMAT:
            figure.savefig(BytesIO(), format=file_format)
    return lambda task: save_figure(*task) if task else None


def _clean_up_task(task: FigureTask | None) -> None:
    for path in task.output_paths if task else ():
        remove_temporary_files(path)
