"""modal.task_command_router.TaskCommandRouter: programs in a sandbox."""

import asyncio
import json

from grpclib import Status
from machines import Exec
from modal_proto import task_command_router_pb2 as router
from service import Service, check_arguments, require

FILE_TOOL = "/__modal/.bin/modal-sandbox-fs-tools"


class Router(Service):
    descriptor = router.DESCRIPTOR.services_by_name["TaskCommandRouter"]

    def authenticate(self, method, headers):
        token = headers.get("authorization")
        account = next((it for it in self.accounts.values() if token == f"Bearer {it.router_token}"), None)
        require(account, "The token has expired", Status.UNAUTHENTICATED)
        return account

    async def TaskExecStart(self, account, request, stream):
        sandbox, arguments = await self.sandbox(account, request), list(request.command_args)
        require(arguments and request.exec_id, "A command and an id are needed")
        check_arguments(arguments)
        if arguments[0] == FILE_TOOL:
            path = json.loads(arguments[1])["WriteFile"]["path"]
            arguments = ["sh", "-c", 'mkdir -p "${0%/*}/" && cat >"$0"', path]
        if request.exec_id not in sandbox.execs:
            sandbox.execs[request.exec_id] = asyncio.create_task(Exec.start(sandbox, arguments, request))
        await self.exec(account, request)

    async def TaskExecStdioRead(self, account, request, stream):
        output, offset = (await self.exec(account, request)).outputs[request.file_descriptor], request.offset
        require(offset <= len(output.data), "The offset is past the end", Status.OUT_OF_RANGE)
        while data := await output.read(offset):
            await self.unless_stalled(account)
            yield {"data": data}
            offset += len(data)
        await self.unless_stalled(account)

    async def TaskExecStdinWrite(self, account, request, stream):
        await self.write(await self.exec(account, request), request.offset, request.data, request.eof)
        require(not account.suffers("lost_write_answer"), "upstream connect error", Status.UNAVAILABLE)

    async def TaskExecStdinWriteStream(self, account, request, stream):
        program, offset = await self.exec(account, request.start), request.start.offset
        async for message in stream:
            await self.write(program, offset, message.data, message.HasField("end"))
            offset += len(message.data)

    async def TaskExecStdinStatus(self, account, request, stream):
        program = await self.exec(account, request)
        return {"num_bytes_written": program.written, "closed": program.closed}

    async def TaskExecWait(self, account, request, stream):
        await (await self.exec(account, request)).process.wait()
        return await self.TaskExecPoll(account, request, stream)

    async def TaskExecPoll(self, account, request, stream):
        if (code := (await self.exec(account, request)).process.returncode) is not None:
            return {"signal": -code} if code < 0 else {"code": code}

    async def write(self, program, offset, data, eof):
        require(offset <= program.written, "The offset leaves a gap", Status.OUT_OF_RANGE)
        require(not program.closed or offset + len(data) <= program.written, "Closed", Status.FAILED_PRECONDITION)
        await program.write(offset, data, eof)

    async def sandbox(self, account, request):
        await self.unless_stalled(account)
        sandbox = next((it for it in account.running() if it.task_id == request.task_id), None)
        require(sandbox, "Task not found", Status.NOT_FOUND)
        return sandbox

    async def exec(self, account, request):
        execs = (await self.sandbox(account, request)).execs
        require(request.exec_id in execs, "Exec not found", Status.NOT_FOUND)
        return await asyncio.shield(execs[request.exec_id])

    async def unless_stalled(self, account):
        if account.stalled:
            await asyncio.Future()
