import os
import shlex
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from unsculpt.stages.job import THREAD_VARIABLES

SERVER_SCRIPT = Path(__file__).with_name("fork_server.py")
CLIENT_SCRIPT = Path(__file__).with_name("fork_client.py")
# With the NVML-based check, a query for a GPU during the imports leaves CUDA usable after a fork.
SERVER_VARIABLES = dict.fromkeys(THREAD_VARIABLES, "1") | {"PYTORCH_NVML_BASED_CUDA_CHECK": "1"}


@pytest.fixture(scope="session", autouse=True)
def fork_interpreter():
    """The client of a fork server, which is the default interpreter of Snakemake and its jobs."""
    # pytest's temporary directories can exceed the length limit of a socket path.
    with TemporaryDirectory() as directory, pytest.MonkeyPatch.context() as monkeypatch:
        socket_path = Path(directory, "socket")
        client_path = Path(directory, "python")
        client_command = shlex.join([sys.executable, "-IS", str(CLIENT_SCRIPT), str(socket_path)])
        client_path.write_text(f'#!/bin/sh\nexec {client_command} "$@"\n')
        client_path.chmod(0o700)
        monkeypatch.setattr("workflow.helpers.DEFAULT_INTERPRETER", client_path)
        server_command = [sys.executable, "-P", SERVER_SCRIPT, socket_path, client_path]
        with subprocess.Popen(
            server_command, env=os.environ | SERVER_VARIABLES, stdout=subprocess.PIPE
        ) as server:
            try:
                assert server.stdout.readline() == b"ready\n"
                yield client_path
            finally:
                server.kill()
