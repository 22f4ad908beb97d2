"""A host sells its card twice, in a real lease: `python -m tests.benchmarks.gpu_tenant [TRIALS]`.

It is set up as `gpu_lease` is, and the buyer trains a model. The host's edited agent stops a second tenant
for each step of the market's checks. The first trial meets the watcher that `rent` left, and each later one a
new watcher. Times run until the market has the alarm. Exits 1 if a target is missed.
"""

import sys
import tempfile
import time
from pathlib import Path

from tests.benchmarks.gpu_lease import journey_in
from tests.benchmarks.gpu_watch import Process, end

HONEST_S, BUSY_TARGET_S, OTHER_TARGET_S = 30, 60, 300
EDITED_AGENT = """import contextlib, os, signal
from gpu_challenge import Prover
from restake_api.cli import main

def tell_tenant(number):
    with contextlib.suppress(ProcessLookupError):  # It leaves before the closing proof.
        os.kill({tenant}, number)

def answer_alone(prover, payload, answer=Prover.answer):
    tell_tenant(signal.SIGSTOP)
    try:
        return answer(prover, payload)
    finally:
        tell_tenant(signal.SIGCONT)

Prover.answer = answer_alone
main()
"""


def is_caught(journey, name, target_s, *, by_a_new_watcher=True):
    start = time.time()
    if by_a_new_watcher:
        journey.reader.run("restake lease watch 1")
    while (watcher := journey.watcher())["status"] != "alarm" and time.time() < start + target_s:
        time.sleep(0.2)
    print(f"{name}: {watcher['status']} after {time.time() - start:.0f} s. {watcher['message']}", flush=True)
    return watcher["status"] == "alarm"


def trials(journey, tenant, count):
    variables = (f"{name}={value}" for name, value in journey.reader.variables.items())
    job = Process("env", *variables, "restake", "lease", "ssh", "1", "--", *journey.inside)
    job("training")
    time.sleep(HONEST_S)
    print(f"After {HONEST_S} s with no tenant:", watcher := journey.watcher())
    yield watcher["status"] == "ok" and not watcher["alarm"]
    tenant("busy")
    for trial in range(count):
        yield is_caught(journey, f"busy {trial + 1}", BUSY_TARGET_S, by_a_new_watcher=trial > 0)
    job("rest")
    tenant("products_a_second")
    job("training")
    tenant("fifth", "work")
    yield is_caught(journey, "a fifth of the card's work", OTHER_TARGET_S)
    tenant("hold", 10_000_000_000 >> 20)
    yield is_caught(journey, "idle, holding 10 GB", OTHER_TARGET_S)
    end([job])


def main(home, count):
    tenant = Process()
    (home / "agent.py").write_text(EDITED_AGENT.format(tenant=tenant.popen.pid))
    with journey_in(home) as journey:
        journey.join(restake="python agent.py")
        journey.rent()
        met = list(trials(journey, tenant, count))
        end([tenant])
        journey.close()  # It asserts that none of the market's own checks noticed.
    sys.exit(0 if all(met) else 1)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch), int(sys.argv[1]) if sys.argv[1:] else 20)
