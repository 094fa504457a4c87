"""Modal's own client against the emulator: create, upload, exec, list, terminate."""

import hashlib
import os

import modal

app = modal.App.lookup("proof", create_if_missing=True)
image = modal.Image.from_registry("debian:12")
boxes = [
    modal.Sandbox.create("sleep", "infinity", app=app, image=image, name=f"box-{n}", tags={"odd": str(n % 2)})
    for n in range(3)
]
try:
    modal.Sandbox.create("true", app=app, image=image, name="box-0")
    raise SystemExit("a name was given twice")
except modal.exception.AlreadyExistsError:
    pass

data = os.urandom(600_000)
boxes[0].filesystem.write_bytes(data, "/in/data")
process = boxes[0].exec("sh", "-c", "sha256sum </in/data; cat >&2; exit 3")
process.stdin.write(b"from stdin")
process.stdin.write_eof()
process.stdin.drain()
assert process.stdout.read().split()[0] == hashlib.sha256(data).hexdigest()
assert (process.stderr.read(), process.wait()) == ("from stdin", 3)
assert boxes[1].exec("test", "-e", "/in/data").wait() == 1


def listed(**filters):
    return [box.object_id for box in modal.Sandbox.list(app_id=app.app_id, **filters)]


assert listed() == [box.object_id for box in reversed(boxes)]
assert listed(tags={"odd": "1"}) == [boxes[1].object_id]
for box in boxes:
    box.terminate()
assert (listed(), boxes[0].poll()) == ([], 137)

short = modal.Sandbox.create("sleep", "infinity", app=app, image=image, timeout=1)
try:
    short.wait()
except modal.exception.SandboxTimeoutError:
    print("all done")
