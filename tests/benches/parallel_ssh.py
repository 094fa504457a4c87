"""Runs `uname` on each HOST:PORT with parallel-ssh, RUNS times on one client, and prints each run's seconds."""

import sys
import time

from pssh.clients import ParallelSSHClient
from pssh.config import HostConfig

user, key, runs, *addresses = sys.argv[1:]
hosts, ports = zip(*(address.split(":") for address in addresses), strict=True)
settings = [HostConfig(user=user, port=int(port), private_key=key, allow_agent=False) for port in ports]
client = ParallelSSHClient(list(hosts), host_config=settings, pool_size=len(hosts))
for _ in range(int(runs)):
    started = time.perf_counter()
    answers = [list(output.stdout) for output in client.run_command("uname")]
    print(time.perf_counter() - started)
    assert answers == [["Linux"]] * len(hosts)
