"""Tasks in worker processes that stop with their parent."""

import multiprocessing
import os
import signal
import tempfile
import threading
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ProcessPoolExecutor, as_completed
from concurrent.futures.process import BrokenProcessPool
from multiprocessing.connection import Connection, wait
from typing import Any, TypeVar

from unsculpt.errors import UnsculptError

Task = TypeVar("Task")
Result = TypeVar("Result")

_worker_function: Callable[[Any], Any]


def run_in_processes(
    create_function: Callable[[], Callable[[Task], Result]],
    tasks: Iterable[Task],
    process_count: int,
    start_method: str,
    clean_up_task: Callable[[Task], None],
) -> Generator[Result, None, None]:
    """Yield the results of `tasks` as they complete. Each process calls `create_function` once.

    After a task's exception no further task starts, and the running ones are awaited. On Ctrl-C they
    are aborted, and `clean_up_task` is called for each.
    """
    context = multiprocessing.get_context(start_method)
    stop_reader, stop_writer = multiprocessing.Pipe(duplex=False)
    running: dict[Future[Result], Task] = {}
    with stop_reader, stop_writer, tempfile.TemporaryDirectory() as directory:
        arguments = (create_function, directory, stop_reader)
        executor = ProcessPoolExecutor(process_count, context, _initialize_worker, arguments)
        try:
            for task in tasks:
                if len(running) == process_count:
                    yield _pop_result(running)
                running[executor.submit(_run_task, task)] = task
            while running:
                yield _pop_result(running)
        # The second is raised if the interrupt reaches the caller between two results.
        except (KeyboardInterrupt, GeneratorExit):
            stop_writer.send(None)
            raise
        except BrokenProcessPool:
            raise UnsculptError(
                "a worker process was killed, perhaps for lack of memory; lower --jobs"
            ) from None
        finally:
            executor.shutdown()
            for task in running.values():
                clean_up_task(task)


def _pop_result(running: dict[Future[Result], Any]) -> Result:
    future = next(as_completed(running))
    result = future.result()
    del running[future]
    return result


def _initialize_worker(
    create_function: Callable[[], Callable[[Any], Any]], temporary_directory: str, stop_reader: Connection
) -> None:
    global _worker_function
    # A forked worker runs no exit handlers, so it would leave its temporary files, such as downloads.
    tempfile.tempdir = temporary_directory
    # The parent handles Ctrl-C: a KeyboardInterrupt inside a library's threading code can deadlock.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_exit_with_parent, args=(stop_reader,), daemon=True).start()
    _worker_function = create_function()


def _exit_with_parent(stop_reader: Connection) -> None:
    """Exit on request, or when the parent is killed; its workers would otherwise wait for tasks forever."""
    parent = multiprocessing.parent_process()
    assert parent
    wait([parent.sentinel, stop_reader])
    os._exit(1)


def _run_task(task: Any) -> Any:
    return _worker_function(task)
