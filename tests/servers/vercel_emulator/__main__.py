"""An emulator of Vercel Sandbox. It prints its URL, then answers each JSON order on stdin with a line."""

import contextlib
import json
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlsplit

from api import Account, LostAnswer, Refusal
from machine import background

BY_TEAM, BY_TOKEN = {}, {}


class Request(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def handle(self):
        # Clients are killed on purpose.
        with contextlib.suppress(ConnectionError, LostAnswer):
            super().handle()

    def serve(self):
        url = urlsplit(self.path)
        self.segments = [unquote(part) for part in url.path.removeprefix("/api/").split("/")]
        self.query, self.body = dict(parse_qsl(url.query)), self.read_body()
        try:
            account = BY_TOKEN.get(self.headers.get("authorization", "").removeprefix("Bearer "))
            if not account:
                raise Refusal(403, "forbidden", "Not authorized")
            self.reply(200, account.answer(self))
        except Refusal as refusal:
            self.reply(refusal.status, refusal.body, refusal.retry_after)

    do_GET = do_POST = do_DELETE = serve

    def read_body(self):
        if self.headers["transfer-encoding"] != "chunked":
            return self.rfile.read(int(self.headers.get("content-length", 0)))
        body = bytearray()
        while size := int(self.rfile.readline(), 16):
            body += self.rfile.read(size + 2)[:-2]
        self.rfile.readline()
        return bytes(body)

    def json(self):
        if self.headers["content-type"] != "application/json":
            raise Refusal(415, "unsupported_media_type", "The body should be JSON")
        return json.loads(self.body)

    def reply(self, status, answer, retry_after=None):
        if isinstance(answer, dict):
            kind, chunks = "json", [json.dumps(answer).encode()]
        elif isinstance(answer, bytes):
            kind, chunks = "octet-stream", [answer]
        else:
            kind, chunks = "x-ndjson", (json.dumps(line).encode() + b"\n" for line in answer)
        self.send_response(status)
        self.send_header("content-type", f"application/{kind}")
        self.send_header("transfer-encoding", "chunked")
        if retry_after:
            self.send_header("retry-after", retry_after)
        self.end_headers()
        for chunk in chunks:
            self.wfile.write(b"%x\r\n%s\r\n" % (len(chunk), chunk))
        self.wfile.write(b"0\r\n\r\n")


class Server(ThreadingHTTPServer):
    request_queue_size = 128


def obey(order):
    account = BY_TEAM.setdefault(order["team"], Account(order["team"], order["project"]))
    match order["do"]:
        case "accept":
            BY_TOKEN[order["token"]] = account
        case "fault":
            account.faults[order["fault"]] = order["times"]
        case "horizon":
            account.horizon = order["milliseconds"]
        case "stall":
            account.stalled = True
        case "cut":
            for sandbox in account.running():
                sandbox.machine.cut()
        case "expire":
            with account.lock:
                for sandbox in account.running():
                    sandbox.machine.stop()
        case "tell":
            live = [sandbox.machine for sandbox in account.running()]
            return {
                "requests": [sandbox.request for sandbox in account.history],
                "names": list(account.named),
                "snapshots": sum(s.persistent and s.machine.stopped.is_set() for s in account.history),
                "live": [{"left": m.left(), "timeout": m.timeout, "routes": m.routes} for m in live],
            }


server = Server(("127.0.0.1", 0), Request)
background(server.serve_forever)
print(json.dumps(f"http://127.0.0.1:{server.server_port}/api"), flush=True)
for line in sys.stdin:
    print(json.dumps(obey(json.loads(line))), flush=True)
