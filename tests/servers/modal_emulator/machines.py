"""Accounts, their sandboxes, and the real processes in those."""

import asyncio
import contextlib
import itertools
import time
from dataclasses import dataclass, field
from pathlib import Path

from modal_proto import api_pb2 as api

SANDBOX_SH = str(Path(__file__).parent.parent / "sandbox.sh")
ENVIRONMENT = {"PATH": "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", "HOME": "/root"}
CHUNK_BYTES = 256 << 10
PIPE, DEVNULL = asyncio.subprocess.PIPE, asyncio.subprocess.DEVNULL
NUMBERS = itertools.count(1)


def new_id(kind):
    return f"{kind}-{next(NUMBERS)}"


@dataclass
class Account:
    secret: str
    apps: dict = field(default_factory=dict)
    images: dict = field(default_factory=dict)
    sandboxes: dict = field(default_factory=dict)
    # Earlier answers, by idempotency key.
    answers: dict = field(default_factory=dict)
    # What goes wrong, and how many more times.
    faults: dict = field(default_factory=dict)
    connections: set = field(default_factory=set)
    # The x-modal-* headers of the last call to the control service.
    headers: dict = field(default_factory=dict)
    auth_token: str = ""
    router_token: str = field(default_factory=lambda: new_id("jwt"))
    stalled: bool = False

    def running(self):
        return [sandbox for sandbox in self.sandboxes.values() if not sandbox.result.status]

    def suffers(self, fault):
        due = self.faults.get(fault, 0) > 0
        self.faults[fault] = self.faults.get(fault, 0) - due
        return due


class Sandbox:
    def __init__(self, request):
        self.id, self.task_id, self.created_at = new_id("sb"), new_id("ta"), time.time()
        self.app_id, self.definition, self.tags = request.app_id, request.definition, request.tags
        self.result, self.execs = api.GenericResult(), {}
        self.booted, self.doomed = asyncio.Event(), asyncio.Event()
        self.life = asyncio.create_task(self.live())

    async def live(self):
        # Whatever the policy, nothing in a test may reach past loopback.
        arguments = ["boot", "--own-network", self.id, *(self.definition.entrypoint_args or ["sleep", "infinity"])]
        self.main = await asyncio.create_subprocess_exec(
            SANDBOX_SH, *arguments, stdin=DEVNULL, stdout=DEVNULL, stderr=DEVNULL, env=ENVIRONMENT
        )
        self.booted.set()
        ends = [asyncio.create_task(end) for end in (self.main.wait(), self.doomed.wait())]
        await asyncio.wait(ends, timeout=self.definition.timeout_secs or 300, return_when=asyncio.FIRST_COMPLETED)
        if (code := self.main.returncode) is None:
            self.end(self.result.GENERIC_STATUS_TIMEOUT)
            with contextlib.suppress(ProcessLookupError):
                self.main.kill()
        else:
            self.end(self.result.GENERIC_STATUS_FAILURE if code else self.result.GENERIC_STATUS_SUCCESS, code)
        await asyncio.wait(ends)
        self.execs.clear()

    def end(self, status, exitcode=0):
        if not self.result.status:
            self.result = api.GenericResult(status=status, exitcode=exitcode)
        self.doomed.set()


class Output:
    """All that a program has written to one descriptor, to be read from any offset."""

    def __init__(self, pipe):
        self.data, self.ended, self.grown = bytearray(), False, asyncio.Event()
        self.filling = asyncio.create_task(self.fill(pipe))

    async def fill(self, pipe):
        while pipe and (chunk := await pipe.read(CHUNK_BYTES)):
            self.data += chunk
            self.grown.set()
        self.ended = True
        self.grown.set()

    async def read(self, offset):
        while offset >= len(self.data) and not self.ended:
            self.grown.clear()
            await self.grown.wait()
        return bytes(self.data[offset : offset + CHUNK_BYTES])


class Exec:
    def __init__(self, process):
        self.process, self.outputs = process, [Output(process.stdout), Output(process.stderr)]
        self.written, self.closed = 0, False

    @classmethod
    async def start(cls, sandbox, arguments, request):
        await sandbox.booted.wait()
        limit = ["timeout", "-s", "KILL", str(request.timeout_secs)] if request.timeout_secs else []
        command = [SANDBOX_SH, "enter", str(sandbox.main.pid), *limit, "env", "-C", request.workdir or "/", *arguments]
        stdout, stderr = (PIPE if config else DEVNULL for config in (request.stdout_config, request.stderr_config))
        return cls(
            await asyncio.create_subprocess_exec(
                *command, stdin=PIPE, stdout=stdout, stderr=stderr, env=ENVIRONMENT, limit=CHUNK_BYTES
            )
        )

    async def write(self, offset, data, eof):
        """Skips what has arrived before."""
        fresh = data[self.written - offset :]
        self.written += len(fresh)
        self.closed |= eof
        if not self.process.stdin.is_closing():
            self.process.stdin.write(fresh)
            with contextlib.suppress(ConnectionError):
                await self.process.stdin.drain()
        if eof:
            self.process.stdin.close()
