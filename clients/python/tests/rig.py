"""Real processes, and stand-in servers on loopback."""

import http.client
import os
import subprocess
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import urlsplit

ROOT = Path(__file__).resolve().parents[3]
# The client runs this one too.
NITRO = os.environ.setdefault("NITRO_BIN", str(ROOT / "target/debug/nitro"))
PATIENCE = 60


def until(what, look):
    deadline = time.monotonic() + PATIENCE
    while not (found := look()):
        assert time.monotonic() < deadline, f"timed out waiting for {what}"
        time.sleep(0.01)
    return found


@contextmanager
def nitro(log, *args):
    """Runs the program. Gives a function for its output so far, which fails once it has ended."""
    env = {name: value for name, value in os.environ.items() if not name.startswith("NITRO_")}
    with (
        open(log, "w") as file,
        subprocess.Popen([NITRO, *args], stdout=file, stderr=file, env=env) as process,
    ):

        def output():
            assert process.poll() is None, log.read_text()
            return log.read_text()

        try:
            yield output
        finally:
            process.kill()


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def serve(self):
        if "chunked" in self.headers.get("transfer-encoding", ""):
            self.body = b""
            while size := int(self.rfile.readline(), 16):
                self.body += self.rfile.read(size + 2)[:-2]
            self.rfile.readline()
        else:
            self.body = self.rfile.read(int(self.headers.get("content-length", 0)))
        self.server.answer(self)

    do_GET = do_HEAD = do_POST = serve

    def handle(self):
        with suppress(ConnectionError):
            super().handle()

    def log_message(self, *_):
        pass

    def begin(self, status, headers):
        self.send_response_only(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()

    def reply(self, body=b"", status=200, headers=None):
        self.begin(status, {"content-length": len(body), **(headers or {})})
        if self.command != "HEAD":
            self.wfile.write(body)

    def stream(self, chunks, headers=None, is_whole=True):
        self.begin(200, {"transfer-encoding": "chunked", **(headers or {})})
        for chunk in chunks:
            self.wfile.write(b"%x\r\n%b\r\n" % (len(chunk), chunk))
        if is_whole:
            self.wfile.write(b"0\r\n\r\n")
        else:
            self.hang_up()

    def hang_up(self):
        self.close_connection = True

    @contextmanager
    def forward(self, url, without=()):
        """The answer of the server at `url` to this request."""
        connection = http.client.HTTPConnection(urlsplit(url).netloc, timeout=PATIENCE)
        headers = {k: v for k, v in self.headers.items() if k.lower() not in without}
        try:
            connection.request(self.command, self.path, self.body or None, headers)
            yield connection.getresponse()
        finally:
            connection.close()

    def relay(self, url, without=()):
        """Acts as a proxy whose bodies end with their connection, whole or not."""
        with self.forward(url, without) as answer:
            headers = {k.lower(): v for k, v in answer.getheaders()}
            for name in ("transfer-encoding", "content-length"):
                headers.pop(name, None)
            self.begin(answer.status, {**headers, "connection": "close"})
            with suppress(http.client.IncompleteRead):
                while chunk := answer.read1():
                    self.wfile.write(chunk)


class Server(ThreadingHTTPServer):
    request_queue_size = 128


@contextmanager
def server(answer):
    """Gives the URL of a server that passes each request's `Handler` to `answer`."""
    with Server(("127.0.0.1", 0), Handler) as listener:
        listener.answer = answer
        threading.Thread(target=listener.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{listener.server_port}"
        finally:
            listener.shutdown()
