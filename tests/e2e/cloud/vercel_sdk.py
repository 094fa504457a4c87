"""Vercel's own client against the emulator: create, upload, exec, list, terminate."""

import hashlib
import os
import time
from datetime import timedelta

from vercel.sandbox import sync as sandbox

client = sandbox.SyncSandboxClient.create(options=sandbox.SandboxServiceOptions(base_url=os.environ["VERCEL_API_URL"]))


def create(name, **settings):
    return client.create_sandbox(name=name, persistent=False, **settings)


def refusal(action):
    try:
        action()
    except sandbox.SandboxApiError as error:
        return error.status_code


def listed(tag=None):
    return sorted(box.name for box in client.query_sandboxes(query=sandbox.SandboxQueryByCreatedAt(tag=tag)))


boxes = [create(f"box-{n}", tags={"odd": str(n % 2)}, ports=[8000]) for n in range(3)]
assert refusal(lambda: create("box-0")) == 409
assert refusal(lambda: create("long", execution_time_limit=timedelta(hours=1))) == 400
assert [route.port for route in boxes[0].routes] == [8000]

data = os.urandom(600_000)
boxes[0].fs.write_bytes("/in/data", data)
assert boxes[0].fs.read_bytes("/in/data") == data
ran = boxes[0].run_process("sh", ["-c", "sha256sum </in/data; echo oops >&2; exit 3"], capture_output=True)
assert (ran.stdout.split()[0], ran.stderr, ran.returncode) == (hashlib.sha256(data).hexdigest(), "oops\n", 3)
started = boxes[1].create_process("test", ["-e", "/in/data"])
assert (started.wait(), [process.id for process in boxes[1].query_processes()]) == (1, [started.id])
boxes[1].extend_execution_time_limit(timedelta(minutes=1))
assert client.get_sandbox(name="box-1").current_session.execution_time_limit == timedelta(minutes=6)

assert listed() == ["box-0", "box-1", "box-2"]
assert listed(sandbox.TagFilter(key="odd", value="1")) == ["box-1"]
for box in boxes:
    box.stop()
    box.destroy()
assert listed() == []

create("short", execution_time_limit=timedelta(seconds=1))
while client.get_sandbox(name="short").status != sandbox.SandboxStatus.STOPPED:
    time.sleep(0.2)
print("all done")
