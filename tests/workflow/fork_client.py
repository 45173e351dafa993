"""Run a Python command line in the fork server, with this process's directory, environment and streams.

Usage: fork_client.py SOCKET_PATH (SCRIPT | -m MODULE) [ARGUMENT ...]
"""

import json
import os
import socket
import sys

socket_path, *arguments = sys.argv[1:]
request = {"arguments": arguments, "directory": os.getcwd(), "environment": dict(os.environ)}  # noqa: PTH109
with socket.socket(socket.AF_UNIX) as connection:
    connection.connect(socket_path)
    socket.send_fds(connection, [b"\0"], [sys.stdout.fileno(), sys.stderr.fileno()])
    connection.sendall(json.dumps(request).encode() + b"\n")
    reply = connection.recv(1)
sys.exit(reply[0] if reply else "the fork server's child exited without an exit status")
