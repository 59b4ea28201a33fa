"""Run as a script inside bubblewrap, which has no network: offer one Unix socket as a loopback port, and run a command.

python bridge.py SOCKET PORT COMMAND...
"""

import socket
import subprocess
import sys
from contextlib import suppress
from threading import Thread


def copy(source: socket.socket, target: socket.socket) -> None:
    with suppress(OSError):
        while data := source.recv(65536):
            target.sendall(data)
    with suppress(OSError):
        target.shutdown(socket.SHUT_WR)


def serve(listener: socket.socket, path: str) -> None:
    while True:
        inside, outside = listener.accept()[0], socket.socket(socket.AF_UNIX)
        outside.connect(path)
        for pair in ((inside, outside), (outside, inside)):
            Thread(target=copy, args=pair, daemon=True).start()


if __name__ == "__main__":
    Thread(target=serve, args=(socket.create_server(("127.0.0.1", int(sys.argv[2]))), sys.argv[1]), daemon=True).start()
    sys.exit(subprocess.call(sys.argv[3:]))
