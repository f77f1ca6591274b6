"""A loopback proxy that holds every request for a while, and counts requests and bytes."""

import contextlib
import fcntl
import os
import socket
import threading
import time

PIPE_BYTES = 1 << 20


class DelayProxy:
    """For HTTP/1.1 requests with no body and no pipelining, which is all that loaders send.

    It shares the cores with what is measured, so answers are spliced and never enter Python.
    """

    def __init__(self, server_port: int, delay: float) -> None:
        self.server_port, self.delay = server_port, delay
        self.lock, self.requests, self.bytes = threading.Lock(), 0, 0
        self.listener = socket.create_server(("127.0.0.1", 0), backlog=1024)
        self.port: int = self.listener.getsockname()[1]
        threading.Thread(target=self.accept, daemon=True).start()

    def counts(self) -> tuple[int, int]:
        """Requests, and bytes of answers with their headers."""
        with self.lock:
            return self.requests, self.bytes

    def accept(self) -> None:
        while True:
            client, _ = self.listener.accept()
            threading.Thread(target=self.serve, args=(client,), daemon=True).start()

    def serve(self, client: socket.socket) -> None:
        with client, socket.create_connection(("127.0.0.1", self.server_port)) as server:
            for side in (client, server):
                side.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            answers = threading.Thread(target=self.relay, args=(server, client), daemon=True)
            answers.start()
            with contextlib.suppress(OSError):
                while request := client.recv(65536):
                    if request.startswith((b"GET ", b"HEAD ")):
                        with self.lock:
                            self.requests += 1
                        time.sleep(self.delay)
                    server.sendall(request)
            with contextlib.suppress(OSError):
                server.shutdown(socket.SHUT_RDWR)
            answers.join()

    def relay(self, server: socket.socket, client: socket.socket) -> None:
        outlet, inlet = os.pipe()
        with contextlib.suppress(OSError):  # a user may have only so many large pipes
            fcntl.fcntl(inlet, fcntl.F_SETPIPE_SZ, PIPE_BYTES)
        with contextlib.suppress(OSError):
            while size := os.splice(server.fileno(), inlet, PIPE_BYTES):
                with self.lock:
                    self.bytes += size
                while size:
                    size -= os.splice(outlet, client.fileno(), size)
        with contextlib.suppress(OSError):
            client.shutdown(socket.SHUT_WR)
        os.close(outlet)
        os.close(inlet)
