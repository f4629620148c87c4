"""A plain Python server. With the argument `graceful` it finishes its requests on TERM."""

import http.server
import os
import signal
import sys
import threading
import time

closing = threading.Event()
at_work = set()


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        at_work.add(self)
        os.write(1, b"> started\n")
        time.sleep(int(self.path.partition("ms=")[2]) / 1000)
        self.send_response(200)
        self.send_header("Content-Length", "4")
        if closing.is_set():
            self.send_header("Connection", "close")
        self.end_headers()
        self.wfile.write(b"done")
        at_work.remove(self)

    def log_message(self, *_):
        pass


class Server(http.server.ThreadingHTTPServer):
    request_queue_size = 128


if sys.argv[1] == "graceful":
    signal.signal(signal.SIGTERM, lambda *_: closing.set())
with Server(("127.0.0.1", 8080), Handler) as server:
    server.timeout = 0.01
    os.write(1, b"> ready\n")
    while not closing.is_set():
        server.handle_request()
# The first pause lets the thread of the newest connection begin its request.
time.sleep(0.05)
while at_work:
    time.sleep(0.01)
