"""One lease of this machine's first GPU, through the real commands: `python -m tests.benchmarks.gpu_lease`.

A market, its agent and a buyer all run here, on loopback. With no GPU, the CPU stands in. It needs root,
since the buyer's Python runs in a PID namespace, as in a container.
"""

import json
import shlex
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

from tests.benchmarks.gpu_watch import namespace
from tests.live import eventually
from tests.manual.reader import Reader
from tests.ports import free_port

PULSES = 4
TERMS = "[terms]\npulse_s = 10\ntimed_pulse_s = 1\n"  # So that every pulse is timed.
HOME_JOB = """import time, torch
held = torch.empty(2 << 30, dtype=torch.uint8, device="cuda")
print("running", flush=True)
time.sleep(300)
"""
# It takes memory down to the last 2 MiB, and keeps the card busy. Once greedy, it takes whatever comes free.
TENANT_JOB = """import os, time, torch
gpu = torch.cuda.is_available()
a, b, c = torch.randn(3, *[8192 if gpu else 64] * 2, device="cuda" if gpu else "cpu").bfloat16()
torch.mm(a, b, out=c)
held = []
def take(size):
    while gpu and size >= 2 << 20:
        try:
            held.append(torch.empty(size, dtype=torch.uint8, device="cuda"))
        except torch.OutOfMemoryError:
            size //= 2
take(1 << 36)
free = torch.cuda.mem_get_info()[0] if gpu else 0
print(f"running with {sum(map(len, held)) / 2**30:.2f} GiB, and {free >> 20} MiB free", flush=True)
stop_at = time.monotonic() + 300
while time.monotonic() < stop_at:
    torch.mm(a, b, out=c)
    torch.cuda.synchronize() if gpu else time.sleep(0.1)
    if os.path.exists(f"{__file__}.greedy"):
        take(16 << 20)
"""


@contextmanager
def timed(what):
    start = time.monotonic()
    yield
    print(f"{time.monotonic() - start:6.1f} s  {what}", flush=True)


class Journey:
    def __init__(self, reader, inside):
        self.reader, self.inside = reader, inside

    def ask(self, words):
        return json.loads(self.reader.run(f"restake {words} --json"))

    def device(self):
        return self.ask("provider machines 1")["devices"][0]

    def pulses(self):
        proofs = self.ask("lease proofs 1 --limit 100")
        return [proof for proof in proofs if proof["purpose"] == "pulse" and proof["checks"]]

    def watcher(self):
        return self.ask("lease show 1")["watcher"]

    def join(self, restake="restake"):
        reader = self.reader
        (reader.home / "restake.toml").write_text(TERMS)
        reader.start("restake serve --dev")
        reader.run("restake login && restake deposit 10000")
        with timed("provider join, with its own proof"):
            reader.run("restake provider join t01000 --yes")
        with timed("the agent's start and first proof"):
            reader.start(f"{restake} agent --dev --config restake-agent/agent.toml")
        reader.run("restake offer publish 1 2.5")

    def lend_to_the_home(self):
        (self.reader.home / "home.py").write_text(HOME_JOB)
        job = self.reader.start("python home.py", ready="running")
        with timed("unlisted after the home took the card"):
            eventually(lambda: not self.ask("offers"))
        job.terminate()
        with timed("listed again after the home let go"):
            eventually(lambda: self.ask("offers"))

    def rent(self):
        (programs := self.reader.home / "bin").mkdir()
        python = f'#!/bin/sh\nexec {shlex.join([*self.inside, sys.executable])} "$@"\n'
        for name in "python", "python3":
            (programs / name).write_text(python)
            (programs / name).chmod(0o755)
        wishes = f"--gpu {self.device()['gpu_class']} --hours 1 --max-price 3 --env PATH={programs}:$PATH"
        print("The offer:", self.ask("offers")[0]["proved"])
        with timed("rent, with the buyer's proof and watcher, to the ssh line"):
            print(self.reader.run(f"restake rent {wishes} --check --watch 2>&1"), end="")

    def check(self):
        with timed("lease check"):
            print(self.reader.run("restake lease check 1 2>&1"), end="")

    def work(self):
        (script := self.reader.home / "job.py").write_text(TENANT_JOB)
        job = self.reader.start(f"restake lease ssh 1 -- python {script}", ready="running")
        print("The buyer's job is", max(self.reader.home.glob("*.log")).read_text().strip())
        self.await_pulses("beside the job")
        script.with_suffix(".py.greedy").touch()
        self.await_pulses("beside the greedy job")
        assert job.poll() is None, "The pulses stopped the job."
        print("The watcher:", watcher := self.watcher())
        assert not watcher["alarm"]

    def await_pulses(self, when):
        before = len(self.pulses())
        for count in range(before, before + PULSES):
            eventually(lambda count=count: len(self.pulses()) > count)
        print(f"Pulses {before + 1} to {before + PULSES} came {when}.", flush=True)

    def close(self):
        with timed("close, with the job still running, to settled"):
            self.reader.run("restake lease close 1")
            eventually(lambda: self.ask("lease show 1")["state"] == "settled")
        proofs = self.ask("provider proofs 1 --limit 100")[::-1]
        for proof in proofs:
            print(
                f"{proof['purpose']:8}{proof['state']:10}", *(check["message"] for check in proof["checks"])
            )
        print(self.reader.run("restake lease receipt 1; restake audit --dev"))
        assert all(proof["state"] != "failed" for proof in proofs)


@contextmanager
def journey_in(home):
    port = free_port()
    variables = {"RESTAKE_PORT": port, "RESTAKE_URL": f"http://127.0.0.1:{port}"}
    with namespace() as inside, Reader(home, **variables) as reader:
        yield Journey(reader, inside)


def main(home):
    with journey_in(home) as journey:
        journey.join()
        if journey.device()["gpu_class"] != "cpu":
            journey.lend_to_the_home()
        journey.rent()
        journey.check()
        journey.work()
        journey.close()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(sys.argv[1] if sys.argv[1:] else scratch))
