"""Run a stage as a workflow job: thread count, log file, error messages and exit status."""

import logging
import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from unsculpt.errors import UnsculptError
from unsculpt.utils.atomic_write import remove_temporary_files
from unsculpt.utils.optional_imports import make_missing_extra_error
from unsculpt.utils.process import skip_final_garbage_collection

THREAD_VARIABLES = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS")

logger = logging.getLogger("unsculpt")


class SnakemakeContext(Protocol):
    """The attributes that jobs use of the `snakemake` object of a rule's script."""

    rule: str
    input: Any
    output: Any
    params: Any
    log: Any


@dataclass(frozen=True)
class Job:
    """Typed access to the named files and the params of a rule."""

    context: SnakemakeContext

    @property
    def params(self) -> Any:
        """The rule's params, as attributes."""
        return self.context.params

    def get_input_path(self, name: str) -> Path:
        """Return the path of the input `name`, which is one file."""
        return Path(self.context.input[name])

    def get_input_paths(self, name: str) -> list[Path]:
        """Return the paths of the input `name`, which is a list of files."""
        return [Path(file_name) for file_name in self.context.input[name]]

    def get_output_path(self, name: str) -> Path:
        """Return the path of the output `name`."""
        return Path(self.context.output[name])

    def get_output_paths(self, name: str) -> list[Path]:
        """Return the paths of the output `name`, which is a list of files."""
        return [Path(file_name) for file_name in self.context.output[name]]

    def log_result(self, result: object) -> None:
        """Write `str(result)`, the return value of a stage, to the log file."""
        logger.info("%s", result)

    def log_warnings(self, messages: Iterable[str]) -> None:
        """Write `messages` to the log file and to stderr."""
        for message in messages:
            logger.warning("warning: %s", message)


@contextmanager
def run_job(context: SnakemakeContext, thread_count: int = 1) -> Iterator[Job]:
    """Set up a job; if the block raises, log the error and exit with status 1.

    Import the stage inside the block. NumPy and PyTorch read the thread count when they are first
    imported, and a missing package is then reported with the extra that installs it.
    """
    # The rounding of a parallel sum depends on the thread count, and Snakemake's value depends on --cores.
    os.environ.update(dict.fromkeys(THREAD_VARIABLES, str(thread_count)))
    skip_final_garbage_collection()
    _configure_logging(Path(context.log[0]))
    logger.info("rule %s", context.rule)
    logger.info("input: %s", dict(context.input.items()))
    logger.info("output: %s", dict(context.output.items()))
    logger.info("params: %s", dict(context.params.items()))
    try:
        for file_name in context.output:
            remove_temporary_files(Path(file_name))
        yield Job(context)
    except (UnsculptError, OSError) as error:
        logger.error("error: %s", error)
        sys.exit(1)
    except ModuleNotFoundError as error:
        logger.error("error: %s", make_missing_extra_error(error, "workflow"))
        sys.exit(1)
    except Exception:
        logger.exception("rule %s failed", context.rule)
        sys.exit(1)
    logger.info("done")


def _configure_logging(log_path: Path) -> None:
    """Send all messages to `log_path`, and warnings and errors to stderr too."""
    stderr_handler = logging.StreamHandler()
    stderr_handler.setLevel(logging.WARNING)
    logger.setLevel(logging.INFO)
    logger.addHandler(stderr_handler)
    logger.addHandler(logging.FileHandler(log_path, "w", "utf-8"))
