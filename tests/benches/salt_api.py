"""Starts a Salt master and MINIONS minions in DIRECTORY, runs `uname` RUNS times, and prints each run's seconds.

The caller ends the master and the minions.
"""

import json
import subprocess
import sys
import time
from pathlib import Path

import salt.client
import salt.exceptions

directory, minions, runs = Path(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3])
names = [f"edge{number}" for number in range(minions)]


def start(role: str, name: str, **settings: object) -> Path:
    root = directory / name
    root.mkdir(parents=True)
    config = root / role
    config.write_text(json.dumps({"root_dir": str(root), **settings}))
    program = Path(sys.executable).with_name(f"salt-{role}")
    with (root / "log").open("w") as log:
        subprocess.Popen([program, "--config-dir", root], stdout=log, stderr=log)
    return config


master = start("master", "master", interface="127.0.0.1", auto_accept=True, job_cache=False)
for name in names:
    # A thread for each job is quicker than the default, a process.
    start("minion", name, id=name, master="127.0.0.1", multiprocessing=False, acceptance_wait_time=1)


def all_answer(client: salt.client.LocalClient) -> bool:
    return client.cmd(names, "cmd.run", ["uname"], tgt_type="list") == dict.fromkeys(names, "Linux")


def await_minions() -> salt.client.LocalClient:
    deadline = time.monotonic() + 180
    while time.monotonic() < deadline:
        time.sleep(1)
        try:
            client = salt.client.LocalClient(str(master))
            if all_answer(client):
                return client
        except salt.exceptions.SaltException as error:
            print(f"not up yet: {error}", file=sys.stderr)
    sys.exit("the minions did not all answer")


client = await_minions()
for _ in range(runs):
    started = time.perf_counter()
    assert all_answer(client)
    print(time.perf_counter() - started)
