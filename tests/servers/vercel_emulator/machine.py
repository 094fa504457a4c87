"""A sandbox's machine: its commands, its public port and its deadline."""

import contextlib
import ctypes
import itertools
import os
import shutil
import socket
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ISOLATE = Path(__file__).parent.parent / "sandbox.sh"
PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
CLONE_NEWNET = 0x40000000
# A machine ends with the thread that started it, so that must be one that lasts.
BOOTS = ThreadPoolExecutor(1)
NUMBERS = itertools.count(1)


def now():
    return int(time.time() * 1000)


def background(function, *arguments):
    thread = threading.Thread(target=function, args=arguments, daemon=True)
    thread.start()
    return thread


def hang_up(connection):
    with contextlib.suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)


class Command:
    def __init__(self, machine, request):
        self.fields = {
            "id": f"cmd_{next(NUMBERS)}",
            "name": request["command"],
            "args": request.get("args", []),
            "cwd": request.get("cwd", machine.cwd),
            "sessionId": machine.id,
            "startedAt": now(),
            "exitCode": None,
        }
        self.log, self.changed = [], threading.Condition()
        variables = {"PATH": PATH, "HOME": "/root", **machine.variables, **request.get("env", {})}
        words = ["env", "-C", self.fields["cwd"], *(f"{name}={value}" for name, value in variables.items())]
        words += [self.fields["name"], *self.fields["args"]]
        self.process = machine.enter(words, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
        background(self._reap, [background(self._read, stream) for stream in ("stdout", "stderr")])

    def _read(self, stream):
        with getattr(self.process, stream) as pipe:
            while data := pipe.read1():
                with self.changed:
                    self.log.append({"stream": stream, "data": data.decode(errors="replace")})
                    self.changed.notify_all()

    def _reap(self, readers):
        code = self.process.wait()
        for reader in readers:
            # What the command left running may hold the pipe.
            reader.join(1)
        with self.changed:
            self.fields["exitCode"] = code if code >= 0 else 128 - code
            self.changed.notify_all()

    def lines(self):
        """Its output from the start, until it has ended."""
        for index in itertools.count():
            with self.changed:
                while index == len(self.log):
                    if self.fields["exitCode"] is not None:
                        return
                    self.changed.wait()
            yield self.log[index]


class Machine:
    cwd = "/vercel"

    def __init__(self, account, request, timeout):
        self.account, self.timeout, self.variables = account, timeout, request.get("env", {})
        self.id, self.started, self.commands = f"sbx_{next(NUMBERS)}", now(), {}
        self.stopped, self.connections = threading.Event(), set()
        init = "while :; do sleep 1000 & wait; done"
        boot = [ISOLATE, "boot", "--own-network", self.id, "sh", "-c", init]
        self.boot = BOOTS.submit(subprocess.Popen, boot, env={"PATH": PATH}, stdin=subprocess.DEVNULL).result()
        self.enter(["mkdir", "-p", self.cwd]).wait()
        init = Path(f"/proc/{self.boot.pid}/task/{self.boot.pid}/children").read_text().strip()
        self.root = f"/proc/{init}/root"
        self.listeners = {port: socket.create_server(("127.0.0.1", 0)) for port in request.get("ports", [])}
        self.routes = [
            {"url": f"http://127.0.0.1:{listener.getsockname()[1]}", "subdomain": f"{self.id}-{port}", "port": port}
            for port, listener in self.listeners.items()
        ]
        for port, listener in self.listeners.items():
            background(self._listen, port, listener)
        background(self._expire)

    def left(self):
        return self.started + self.timeout - now()

    def enter(self, words, **streams):
        return subprocess.Popen([ISOLATE, "enter", str(self.boot.pid), *words], env={"PATH": PATH}, **streams)

    def has_program(self, name):
        return os.path.lexists(self.root + name) if name.startswith("/") else bool(shutil.which(name, path=PATH))

    def stop(self):
        self.stopped.set()
        self.boot.kill()
        self.boot.wait()
        for listener in self.listeners.values():
            hang_up(listener)
        self.cut()

    def cut(self):
        for connection in list(self.connections):
            hang_up(connection)

    def _expire(self):
        while self.left() > 0:
            if self.stopped.wait(self.left() / 1000):
                return
        self.stop()

    def _listen(self, port, listener):
        with listener, contextlib.suppress(OSError):
            while True:
                background(self._proxy, listener.accept()[0], port)

    def _proxy(self, outside, port):
        self.connections.add(outside)
        with outside, contextlib.suppress(OSError):
            # Only this thread moves.
            with open(f"/proc/{self.boot.pid}/ns/net") as network:
                if ctypes.CDLL(None).setns(network.fileno(), CLONE_NEWNET):
                    raise OSError("cannot enter the sandbox's network")
            with socket.socket() as inside:
                # Not 127.0.0.1, so that a server which listens only there is not reached.
                if inside.connect_ex(("127.0.0.2", port)):
                    outside.sendall(b"HTTP/1.1 502 Bad Gateway\r\ncontent-length: 0\r\n\r\n")
                else:
                    returning = background(self._copy, inside, outside)
                    self._copy(outside, inside)
                    returning.join()
        self.connections.discard(outside)

    def _copy(self, source, sink):
        with contextlib.suppress(OSError):
            sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while data := source.recv(1 << 18):
                if self.account.stalled:
                    break
                sink.sendall(data)
        if self.account.stalled:
            self.stopped.wait()
        hang_up(source)
        hang_up(sink)
