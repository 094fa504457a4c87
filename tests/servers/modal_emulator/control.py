"""modal.client.ModalClient: apps, images and sandboxes."""

import asyncio
import base64
import json
import re
import time

from grpclib import GRPCError, Status
from machines import Sandbox, new_id
from modal_proto import api_pb2 as api
from service import Service, check_arguments, require

BUILDER = "2026.10"
# Far smaller than any real page, so that every client has to turn some.
PAGE_SIZE = 2
LONGEST_LIFETIME = 24 * 3600
RESULT = api.GenericResult


class Control(Service):
    descriptor = api.DESCRIPTOR.services_by_name["ModalClient"]

    def authenticate(self, method, headers):
        account = self.accounts.get(headers.get("x-modal-token-id"))
        require(account, "Token not found", Status.UNAUTHENTICATED)
        require(account.secret == headers.get("x-modal-token-secret"), "Token secret is wrong", Status.UNAUTHENTICATED)
        require(headers.get("x-modal-client-type", "").isdigit(), "x-modal-client-type is missing")
        require(headers.get("x-modal-client-version"), "x-modal-client-version is missing")
        if method.startswith("Sandbox"):
            is_valid = headers.get("x-modal-auth-token") == account.auth_token
            require(is_valid, "Auth token is missing", Status.UNAUTHENTICATED)
        account.headers = {name: value for name, value in headers.items() if name.startswith("x-modal-")}
        return account

    async def ClientHello(self, account, request, stream):
        pass

    async def AuthTokenGet(self, account, request, stream):
        claims = base64.urlsafe_b64encode(json.dumps({"exp": int(time.time()) + 3600}).encode()).decode()
        account.auth_token = account.auth_token or f"e30.{claims.rstrip('=')}.{new_id('signature')}"
        return {"token": account.auth_token}

    async def AppGetOrCreate(self, account, request, stream):
        key = (request.environment_name, request.app_name)
        if request.object_creation_type == api.OBJECT_CREATION_TYPE_CREATE_IF_MISSING:
            account.apps.setdefault(key, new_id("ap"))
        require(key in account.apps, f"App '{request.app_name}' not found", Status.NOT_FOUND)
        return {"app_id": account.apps[key]}

    async def EnvironmentGetOrCreate(self, account, request, stream):
        return {"environment_id": "en-1", "metadata": {"settings": {"image_builder_version": BUILDER}}}

    async def ImageGetOrCreate(self, account, request, stream):
        commands = list(request.image.dockerfile_commands)
        require(request.app_id in account.apps.values(), "App not found", Status.NOT_FOUND)
        require(request.builder_version == BUILDER, "Unsupported image builder version")
        require(commands and commands[0].startswith("FROM "), "An image must begin with FROM")
        for image_id, (built_from, result) in account.images.items():
            if built_from == commands and result.status == RESULT.GENERIC_STATUS_SUCCESS:
                return {"image_id": image_id, "result": result}
        image_id = new_id("im")
        account.images[image_id] = (commands, RESULT())
        return {"image_id": image_id}

    async def ImageJoinStreaming(self, account, request, stream):
        commands, result = account.images[request.image_id]
        # As with a real build, the first request ends before it does.
        if not request.last_entry_id:
            yield {"entry_id": "1-0"}
            return
        if account.suffers("image"):
            result.status, result.exception = RESULT.GENERIC_STATUS_FAILURE, f"{commands[0]}: manifest unknown"
        else:
            result.status = RESULT.GENERIC_STATUS_SUCCESS
        yield {"result": result, "eof": True}

    async def SandboxCreateV2(self, account, request, stream):
        key, definition = stream.metadata.get("x-idempotency-key"), request.definition
        if key and key in account.answers:
            return account.answers[key]
        self.check_definition(account, request)
        if account.suffers("throttle"):
            raise GRPCError(Status.RESOURCE_EXHAUSTED, "Too many requests", [api.RPCRetryPolicy(retry_after_secs=0.1)])
        if account.suffers("long_throttle"):
            raise GRPCError(Status.RESOURCE_EXHAUSTED, "Too many requests", [api.RPCRetryPolicy(retry_after_secs=3600)])
        require(not account.suffers("quota"), "Concurrent sandbox limit reached", Status.RESOURCE_EXHAUSTED)
        names = [other.definition.name for other in account.running() if other.app_id == request.app_id]
        require(not definition.name or definition.name not in names, "The name is in use", Status.ALREADY_EXISTS)

        sandbox = Sandbox(request)
        account.sandboxes[sandbox.id] = sandbox
        if account.suffers("lost_answer"):
            # The key is forgotten too, which leaves only the name to prevent a second sandbox.
            stream.peer._transport.abort()
            await asyncio.Future()
        account.answers[key] = {"sandbox_id": sandbox.id, "metadata": {"app_id": request.app_id}}
        if not account.suffers("queued"):
            account.answers[key] |= {"task_id": sandbox.task_id, "command_router_access": self.access(account, stream)}
        return account.answers[key]

    def check_definition(self, account, request):
        definition, access = request.definition, request.definition.network_access
        require(request.app_id in account.apps.values(), "App not found", Status.NOT_FOUND)
        _, built = account.images.get(definition.image_id, (None, RESULT()))
        require(built.status == RESULT.GENERIC_STATUS_SUCCESS, "Image not found", Status.NOT_FOUND)
        require(definition.timeout_secs <= LONGEST_LIFETIME, "The timeout is longer than 24 hours")
        require(re.fullmatch(r"[\w.-]{0,64}", definition.name, re.ASCII), "Invalid sandbox name")
        check_arguments(definition.entrypoint_args)
        lists_some = access.allowed_cidrs or access.allowed_domains
        require(access.network_access_type == access.ALLOWLIST or not lists_some, "An allowlist needs its type")

    async def SandboxListPage(self, account, request, stream):
        def matches(sandbox):
            is_older = not request.page_token or sandbox.created_at < float(request.page_token)
            return is_older and sandbox.app_id == request.app_id and all(tag in sandbox.tags for tag in request.tags)

        found = [sandbox for sandbox in reversed(account.running()) if matches(sandbox)]
        page = found[:PAGE_SIZE]
        return {
            "sandboxes": [{"sandbox": {"id": it.id, "created_at": it.created_at, "tags": it.tags}} for it in page],
            "next_page_token": repr(page[-1].created_at) if found[PAGE_SIZE:] else "",
        }

    async def SandboxGetTaskIdV2(self, account, request, stream):
        sandbox = self.sandbox(account, request)
        if sandbox.result.status:
            return {"task_result": sandbox.result}
        return {} if account.suffers("queued") else {"task_id": sandbox.task_id}

    async def SandboxGetCommandRouterAccess(self, account, request, stream):
        require(not self.sandbox(account, request).result.status, "Sandbox has finished", Status.FAILED_PRECONDITION)
        return self.access(account, stream)

    async def SandboxTerminateV2(self, account, request, stream):
        sandbox = self.sandbox(account, request)
        existing = sandbox.result
        sandbox.end(RESULT.GENERIC_STATUS_TERMINATED)
        return {"existing_result": existing}

    async def SandboxWaitV2(self, account, request, stream):
        sandbox = self.sandbox(account, request)
        await asyncio.wait([sandbox.life], timeout=request.timeout)
        return {"result": sandbox.result}

    def sandbox(self, account, request):
        require(request.sandbox_id in account.sandboxes, "Sandbox not found", Status.NOT_FOUND)
        return account.sandboxes[request.sandbox_id]

    def access(self, account, stream):
        transport = stream.peer._transport
        scheme = "https" if transport.get_extra_info("ssl_object") else "http"
        return {"jwt": account.router_token, "url": f"{scheme}://127.0.0.1:{transport.get_extra_info('sockname')[1]}"}
