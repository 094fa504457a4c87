"""Vercel's Sandbox API, with the limits of its Hobby plan. Error codes that its SDKs do not name are made up."""

import re
import subprocess
import threading
from collections import Counter, defaultdict

from machine import Command, Machine, now

MAX_TIMEOUT = 45 * 60_000
MAX_RUNNING = 10
# Far fewer than were asked for, so that every client must page.
PAGE = 2
# Each is so many in so many milliseconds.
RATES = {"requests": (1000, 60_000), "vCPUs": (20, 60_000), "deletions": (20, 1000)}
SETTINGS = {"projectId", "name", "resources", "timeout", "ports", "env", "tags", "networkPolicy", "persistent"}
RUNTIMES = {"node22", "node24", "python3.13"}


class Refusal(Exception):
    def __init__(self, status, code, message, retry_after=None):
        self.status, self.retry_after = status, retry_after
        self.body = {"error": {"code": code, "message": message}}


class LostAnswer(Exception):
    pass


def require(condition, message):
    if not condition:
        raise Refusal(400, "bad_request", f"Invalid request: {message}")


class Sandbox:
    def __init__(self, request, machine):
        self.request, self.machine = request, machine
        self.persistent = request.get("persistent", True)
        self.ready_at = 0

    def status(self):
        if self.machine.stopped.is_set():
            return "stopped"
        return "pending" if now() < self.ready_at else "running"

    def details(self):
        machine, vcpus = self.machine, self.request.get("resources", {}).get("vcpus", 2)
        shared = {"status": self.status(), "createdAt": machine.started, "updatedAt": machine.started}
        sandbox = {"name": self.request["name"], "persistent": self.persistent, "currentSessionId": machine.id}
        session = {"id": machine.id, "vcpus": vcpus, "memory": 2048 * vcpus, "region": "iad1", "cwd": machine.cwd}
        session |= {"timeout": machine.timeout, "requestedAt": machine.started, "startedAt": machine.started}
        sandbox["tags"] = self.request.get("tags", {})
        return {"sandbox": sandbox | shared, "session": session | shared, "routes": machine.routes}


class Account:
    def __init__(self, team, project):
        self.team, self.project = team, project
        self.named, self.history, self.faults = {}, [], Counter()
        self.spent, self.lock = defaultdict(list), threading.RLock()
        self.stalled = False
        # The furthest ahead that a deadline is granted, in milliseconds.
        self.horizon = MAX_TIMEOUT

    def running(self):
        return [sandbox for sandbox in self.history if not sandbox.machine.stopped.is_set()]

    def strikes(self, fault):
        with self.lock:
            left = self.faults[fault]
            self.faults[fault] = max(left - 1, 0)
        return left > 0

    def spend(self, what, amount=1):
        most, window = RATES[what]
        recent = self.spent[what] = [time for time in self.spent[what] if time > now() - window]
        if len(recent) + amount > most:
            raise Refusal(429, "rate_limited", f"Too many {what}", (recent[0] + window - now()) // 1000 + 1)
        recent += [now()] * amount

    def answer(self, request):
        """A JSON value, bytes, or an iterator of JSON lines."""
        if request.query.get("teamId") != self.team:
            raise Refusal(403, "forbidden", "Not authorized for this team")
        self.spend("requests")
        match request.command, request.segments:
            case "POST", ["v2" | "v3" as version, "sandboxes"]:
                with self.lock:
                    return self.create(version, request.json())
            case "GET", ["v2", "sandboxes"]:
                return self.page(request.query)
            case _, ["v2", "sandboxes", "sessions", session, *rest]:
                found = [sandbox for sandbox in list(self.named.values()) if sandbox.machine.id == session]
                if found:
                    return self.in_session(found[0], request, rest)
            case "GET" | "DELETE", ["v2", "sandboxes", name]:
                self.check_project(request.query.get("projectId"))
                require(request.query.get("resume") != "true", "resuming is not emulated")
                with self.lock:
                    sandbox = self.named.get(name)
                    if sandbox and request.command == "DELETE":
                        self.spend("deletions")
                        self.named.pop(name).machine.stop()
                if sandbox:
                    return sandbox.details()
        raise Refusal(404, "not_found", "Not found")

    def check_project(self, project):
        require(project, "missing the project")
        if project != self.project:
            raise Refusal(404, "not_found", "Project not found")

    def create(self, version, body):
        self.check_project(body.get("projectId"))
        unknown = set(body) - SETTINGS - {"runtime" if version == "v2" else "image"}
        require(not unknown, f"should NOT have additional properties {unknown}")
        require(re.fullmatch(r"[\w-]{1,128}", body.setdefault("name", f"unnamed-{len(self.history)}")), "`name`")
        vcpus, timeout = body.get("resources", {}).get("vcpus", 2), body.get("timeout", 300_000)
        require(vcpus in (1, 2, 4), "`resources.vcpus` should be 1, 2 or 4 on this plan")
        require(1000 <= timeout <= MAX_TIMEOUT, "`timeout` should be between 1s and 45m on this plan")
        require(len(body.get("ports", [])) <= 15 and len(body.get("tags", {})) <= 5, "too many `ports` or `tags`")
        require(body.get("runtime", "node24") in RUNTIMES, "`runtime` should be one of the allowed values")
        policy = body.get("networkPolicy", {"mode": "allow-all"})
        require(policy.get("mode") in ("allow-all", "deny-all") or set(policy) <= {"allow", "subnets"}, "the policy")
        if self.strikes("throttle"):
            raise Refusal(429, "rate_limited", "Too many requests", 1)
        if self.strikes("long_throttle"):
            raise Refusal(429, "rate_limited", "Too many requests", 3600)
        if self.strikes("image"):
            raise Refusal(404, "not_found", "The image was not found in the registry")
        if self.strikes("quota"):
            raise Refusal(402, "payment_required", "The plan's usage is spent")
        if body["name"] in self.named:
            raise Refusal(409, "conflict", "A sandbox with this name already exists")
        if len(self.running()) >= MAX_RUNNING:
            raise Refusal(429, "rate_limited", "The limit of concurrent sandboxes is reached", 600)
        self.spend("vCPUs", vcpus)
        sandbox = self.named[body["name"]] = Sandbox(body, Machine(self, body, min(timeout, self.horizon)))
        self.history.append(sandbox)
        if self.strikes("slow_boot"):
            sandbox.ready_at = now() + 1000
        if self.strikes("lost_answer"):
            raise LostAnswer
        return sandbox.details()

    def page(self, query):
        self.check_project(query.get("project"))
        limit = int(query.get("limit", 20))
        require(1 <= limit <= 50, "`limit` should be between 1 and 50")
        found = [sandbox.details()["sandbox"] for sandbox in list(self.named.values())]
        if "tags" in query:
            key, value = query["tags"].split(":", 1)
            found = [sandbox for sandbox in found if sandbox["tags"].get(key) == value]
        found = sorted((s for s in found if s["name"] > query.get("cursor", "")), key=lambda s: s["name"])
        page = found[: min(limit, PAGE)]
        return {
            "sandboxes": page,
            "pagination": {"count": len(page), "next": page[-1]["name"] if found != page else None},
        }

    def in_session(self, sandbox, request, path):
        machine = sandbox.machine
        if machine.stopped.is_set():
            raise Refusal(410, "sandbox_stopped", "The sandbox has stopped")
        require(sandbox.status() == "running" or path == ["stop"], "the sandbox has not started yet")
        match request.command, path:
            case "POST", ["stop"]:
                request.json()
                machine.stop()
                return sandbox.details()
            case "POST", ["extend-timeout"]:
                duration = request.json()["duration"]
                require(duration >= 1000, "`duration` should be at least 1000")
                if machine.timeout + duration > MAX_TIMEOUT:
                    raise Refusal(400, "sandbox_timeout_invalid", "The extension would exceed the maximum")
                machine.timeout += min(duration, self.horizon - machine.left())
                return sandbox.details()
            case "POST", ["fs", "write"]:
                require(request.headers["content-type"] == "application/gzip", "the body should be a gzipped tar")
                tar = ["tar", "-xz", "--no-same-owner", "-C", request.headers.get("x-cwd", machine.cwd)]
                return file_operation(machine, tar, request.body) or {}
            case "POST", ["fs", "mkdir"]:
                return file_operation(machine, ["mkdir", "-p", request.json()["path"]]) or {}
            case "POST", ["fs", "read"]:
                return file_operation(machine, ["cat", request.json()["path"]])
            case "POST", ["cmd"]:
                return self.start(machine, request.json())
            case "GET", ["cmd"]:
                return {"commands": [command.fields for command in list(machine.commands.values())]}
            case "GET", ["cmd", command, "logs"] if command in machine.commands:
                return machine.commands[command].lines()
            case "GET", ["cmd", command] if command in machine.commands:
                if request.query.get("wait") == "true":
                    list(machine.commands[command].lines())
                return {"command": machine.commands[command].fields}
        raise Refusal(404, "not_found", "Not found")

    def start(self, machine, body):
        if not machine.has_program(body["command"]):
            raise Refusal(400, "executable_not_found", f"{body['command']}: no such file")
        command = Command(machine, body)
        machine.commands[command.fields["id"]] = command
        if self.strikes("lost_start_answer"):
            raise LostAnswer
        return follow(command) if body.get("wait") else {"command": command.fields}


def follow(command):
    yield {"command": command.fields | {"exitCode": None}}
    yield from command.lines()
    yield {"command": command.fields}


def file_operation(machine, words, data=b""):
    process = machine.enter(words, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
    output, complaint = process.communicate(data)
    if machine.stopped.is_set():
        raise Refusal(410, "sandbox_stopped", "The sandbox has stopped")
    if process.returncode:
        raise Refusal(404 if words[0] == "cat" else 400, "file_error", complaint.decode())
    return output
