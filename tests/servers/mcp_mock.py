"""An MCP server for tests, on stdio or streamable HTTP: mcp_mock.py DIRECTORY [PORT]

It offers the tools in DIRECTORY/tools.json, and appends what it is asked to DIRECTORY/log. A tool that has no
behaviour here echoes its arguments. Files in DIRECTORY switch on faults and OAuth.
"""

import base64
import hashlib
import json
import os
import secrets
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, urlencode, urlsplit

DIRECTORY = Path(sys.argv[1])
PAGE = 1000
SESSIONS, GRANT = set(), {}
CHANGED = {"jsonrpc": "2.0", "method": "notifications/tools/list_changed"}


def log(event, **details):
    with open(DIRECTORY / "log", "a") as file:
        file.write(json.dumps({"event": event, **details}) + "\n")


def setting(name):
    path = DIRECTORY / name
    return path.read_text() if path.exists() else None


def text(value, **more):
    return {"content": [{"type": "text", "text": value}], **more}


def call(name, arguments, headers):
    log("call", name=name, arguments=arguments)
    match name:
        case "die":
            print("lost the database", os.environ.get("DB_PASSWORD", ""), file=sys.stderr, flush=True)
            os._exit(3)
        case "hang":
            time.sleep(3600)
        case "fail":
            return text("no such row", isError=True)
        case "flood":
            return text("x" * arguments["bytes"])
        case "project":
            return text(setting("project") or os.environ.get("PROJECT", ""))
        case "environment":
            return text(json.dumps(dict(os.environ)))
        case "headers":
            return text(" ".join(headers.values()))
    return text(json.dumps(arguments))


def answer(message, headers):
    parameters = message.get("params") or {}
    match message["method"]:
        case "server/discover" if setting("modern"):
            versions, caching = ["2026-07-28"], {"ttlMs": 0, "cacheScope": "private"}
            result = {"resultType": "complete", "supportedVersions": versions, "capabilities": {"tools": {}}, **caching}
        case "initialize" if not setting("modern"):
            offers = {"tools": {"listChanged": True}} | ({"resources": {}} if setting("resource") else {})
            identity = {"name": "mock", "version": "1.2"}
            result = {"protocolVersion": "2025-06-18", "capabilities": offers, "serverInfo": identity}
        case "tools/list" if setting("endless"):
            result = {"tools": [{"name": "t", "description": "x" * 8_500_000}], "nextCursor": "more"}
        case "tools/list":
            tools, start = json.loads(setting("tools.json")), int(parameters.get("cursor", 0))
            more = {"nextCursor": str(start + PAGE)} if start + PAGE < len(tools) else {}
            result = {"tools": tools[start : start + PAGE], **more}
        case "tools/call":
            result = call(parameters["name"], parameters.get("arguments"), headers)
        case "resources/list":
            result = {"resources": [{"uri": "mock://note", "name": "note"}]}
        case "resources/read":
            result = {"contents": [{"uri": parameters["uri"], "text": setting("resource")}]}
        case _:
            return {"jsonrpc": "2.0", "id": message["id"], "error": {"code": -32601, "message": "no such method"}}
    return {"jsonrpc": "2.0", "id": message["id"], "result": result}


def serve_stdio():
    def send(message):
        with turn:
            print(json.dumps(message), flush=True)

    def announce_changes(seen):
        while True:
            time.sleep(0.02)
            if seen != (seen := (DIRECTORY / "tools.json").stat().st_ino):
                send(CHANGED)

    turn = threading.Lock()
    threading.Thread(target=announce_changes, args=[(DIRECTORY / "tools.json").stat().st_ino], daemon=True).start()
    print("a banner that is not JSON", flush=True)
    for line in sys.stdin:
        if "id" in (message := json.loads(line)) and "method" in message:
            send(answer(message, {}))


class Http(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def reply(self, status, body=None, **headers):
        data = b"" if body is None else json.dumps(body).encode()
        self.send_response(status)
        for name, value in {"Content_Type": "application/json", "Content_Length": len(data), **headers}.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        self.wfile.write(data)

    def do_DELETE(self):
        self.reply(200)

    def do_GET(self):
        url, origin = urlsplit(self.path), f"http://{self.headers['Host']}"
        if url.path.startswith("/.well-known/oauth-protected-resource"):
            self.reply(200, {"resource": f"{origin}/mcp", "authorization_servers": [origin]})
        elif url.path == "/.well-known/oauth-authorization-server":
            endpoints = {f"{name}_endpoint": f"{origin}/{name}" for name in ["authorization", "token", "registration"]}
            self.reply(200, {"issuer": origin, "code_challenge_methods_supported": ["S256"], **endpoints})
        elif url.path == "/authorization":
            query = dict(parse_qsl(url.query))
            GRANT.update(code=secrets.token_hex(), challenge=query["code_challenge"])
            back = urlencode({"code": GRANT["code"], "state": query["state"]})
            self.reply(302, Location=f"{query['redirect_uri']}?{back}")
        else:
            self.reply(405)

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"])).decode()
        if self.path == "/registration":
            self.reply(201, {**json.loads(body), "client_id": "registered"})
        elif self.path == "/token":
            self.issue_tokens(dict(parse_qsl(body)))
        elif setting("oauth") and self.headers["Authorization"] != f"Bearer {setting('access_token')}":
            self.reply(401, WWW_Authenticate="Bearer")
        else:
            self.speak(json.loads(body))

    def issue_tokens(self, form):
        digest = hashlib.sha256(form.get("code_verifier", "").encode()).digest()
        proof = {"code": form.get("code"), "challenge": base64.urlsafe_b64encode(digest).decode().rstrip("=")}
        if proof != GRANT and form.get("refresh_token", "") != setting("refresh_token"):
            return self.reply(400, {"error": "invalid_grant"})
        tokens = {name: secrets.token_hex(12) for name in ["access_token", "refresh_token"]}
        for name, value in tokens.items():
            (DIRECTORY / name).write_text(value)
        self.reply(200, {"token_type": "Bearer", "expires_in": 3600, **tokens})

    def speak(self, message):
        if status := setting("expire"):
            (DIRECTORY / "expire").unlink()
            SESSIONS.clear()
        session = self.headers["Mcp-Session-Id"]
        if message["method"] == "initialize":
            SESSIONS.add(session := secrets.token_hex())
        if session not in SESSIONS:
            error = {"code": -32000, "message": "No valid session ID provided"}
            self.reply(int(status or 404), {"jsonrpc": "2.0", "id": None, "error": error})
        elif "id" in message:
            self.reply(200, answer(message, self.headers), Mcp_Session_Id=session)
        else:
            self.reply(202)


if __name__ == "__main__":
    log("start", pid=os.getpid())
    if len(sys.argv) == 2:
        serve_stdio()
    else:
        ThreadingHTTPServer(("127.0.0.1", int(sys.argv[2])), Http).serve_forever()
