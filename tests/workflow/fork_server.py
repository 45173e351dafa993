"""A server that imports the third-party libraries once, and forks to run each command of fork_client.py.

Most jobs of the tests' small runs take less time than their imports. Each still gets a process of its own,
and imports unsculpt itself. Signals, resource limits and thread counts do not propagate from the client to
that process, so tests of these need a real interpreter.

Usage: fork_server.py SOCKET_PATH CLIENT_EXECUTABLE
"""

import gc
import inspect
import json
import multiprocessing
import os
import runpy
import socket
import socketserver
import sys
from importlib import import_module

PRELOADED_MODULES = (
    "fastjet",
    "fontTools.subset",
    "h5py",
    "hdf5plugin",
    "iminuit",
    "matplotlib.backends.backend_agg",
    "matplotlib.backends.backend_pdf",
    "mplhep",
    "pyarrow.parquet",
    "scipy.signal",
    "scipy.stats",
    "sklearn.preprocessing",
    "smart_open",
    "snakemake.cli",
    # The first optimizer of a process imports it.
    "torch._dynamo",
    "uproot",
)


def run_command(arguments, directory, environment):
    """Run `arguments` as the interpreter would: a script, or `-m` and a module."""
    os.chdir(directory)
    os.environ.clear()
    os.environ.update(environment)
    sys.path[:0] = filter(None, environment.get("PYTHONPATH", "").split(os.pathsep))
    if arguments[0] == "-m":
        sys.argv = arguments[1:]
        runpy.run_module(arguments[1], run_name="__main__", alter_sys=True)
    else:
        sys.argv = arguments
        runpy.run_path(arguments[0], run_name="__main__")


class CommandHandler(socketserver.StreamRequestHandler):
    def handle(self):
        _, (stdout_descriptor, stderr_descriptor), _, _ = socket.recv_fds(self.connection, 1, 2)
        os.dup2(stdout_descriptor, sys.stdout.fileno())
        os.dup2(stderr_descriptor, sys.stderr.fileno())
        request = json.loads(self.rfile.readline())
        process = multiprocessing.get_context("fork").Process(target=run_command, kwargs=request)
        process.start()
        process.join()
        self.wfile.write(bytes([process.exitcode % 256]))


class ForkServer(socketserver.ForkingMixIn, socketserver.UnixStreamServer):
    parent_pid = os.getppid()

    def service_actions(self):
        super().service_actions()
        if os.getppid() != self.parent_pid:
            sys.exit("the parent of the fork server has exited")


def serve_commands(socket_path, client_executable):
    """Print a line when ready, and serve until the parent process exits."""
    for module_name in PRELOADED_MODULES:
        import_module(module_name)
    # Fill the cache of all modules' real paths, which pydantic needs to read the docstrings of options.
    inspect.getmodule(inspect.currentframe())
    # Otherwise each child's garbage collector would traverse, and so copy, the memory of the libraries.
    gc.freeze()
    # Snakemake starts the script of each job with this executable.
    sys.executable = client_executable
    with ForkServer(socket_path, CommandHandler) as server:
        print("ready", flush=True)
        server.serve_forever()


if __name__ == "__main__":
    serve_commands(*sys.argv[1:])
