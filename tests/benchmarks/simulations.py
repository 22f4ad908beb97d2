"""The simulations' scale, and a long replay of a real trace.

python tests/benchmarks/simulations.py [scale | studies | replay JOBS.csv MACHINES.csv PRICES.json]
"""

import importlib
import multiprocessing
import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path
from statistics import fmean

import structlog

from restake_simulations import STUDIES

MOST_S, MOST_MB, MOST_RATIO, STUDY_S = 120, 1000, 12, 60


def _run(name, changes, write):
    study = importlib.import_module(f"restake_simulations.{name}")
    with tempfile.TemporaryDirectory() as folder:
        start = time.process_time()
        study.run(changes=changes, out=folder if write else None)
        return time.process_time() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def measured(name, changes, write=False):
    """CPU seconds, without imports, and peak megabytes, in a process of its own."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_run, name, changes, write).result()


def scale():
    """One seed of the restaking study, which plays and settles every job three times.

    The tenth is run over and over beside the whole, so that both meet the same load on the machine.
    """

    def market(jobs):
        return measured("restaking", {"seeds": 1, "demand.jobs": jobs, "supply.gpus": jobs // 100})

    with ThreadPoolExecutor(1) as beside:
        whole, tenths = beside.submit(market, 1_000_000), []
        while not whole.done():
            tenths.append(market(100_000))
    (whole_s, megabytes), tenth_s = whole.result(), fmean(seconds for seconds, _ in tenths)
    print(f"1,000,000 jobs on 10,000 GPUs: {whole_s:5.1f} s, {megabytes:.0f} MB")
    print(f"  100,000 jobs on  1,000 GPUs: {tenth_s:5.1f} s, {tenths[0][1]:.0f} MB (mean of {len(tenths)})")
    print(f"Ten times the market costs {whole_s / tenth_s:.1f} times as much.")
    return whole_s < MOST_S and megabytes < MOST_MB and whole_s / tenth_s <= MOST_RATIO


def studies():
    times = {name: measured(name, {}, write=True)[0] for name in STUDIES}
    for name, seconds in times.items():
        print(f"{name:<10} {seconds:5.1f} s with no arguments")
    return max(times.values()) < STUDY_S


def replay(jobs, machines, prices):
    from tests.simulations import replay
    from tests.simulations.cases import case

    files = {"trace.file": jobs, "machines.file": machines, "prices.file": prices}
    part = {"trace.from_s": 12_000_000, "trace.until_s": 12_043_200, "supply.gpus": 8, "demand.buyers": 8}
    scenario = case(files | part | {"demand.patience_s": 600})
    structlog.configure(wrapper_class=structlog.make_filtering_bound_logger("warning"))
    with tempfile.TemporaryDirectory() as folder:
        simulated, real = replay.replay(scenario, Path(folder))
    differing = [
        job for job in simulated.leases | real.leases if simulated.leases.get(job) != real.leases.get(job)
    ]
    for name, money in (("simulator", simulated), ("ledger", real)):
        paid, fees = (sum(lease[column] for lease in money.leases.values()) for column in (2, 3))
        print(f"{name:<10} {len(money.leases)} leases, {paid:,} units paid, {fees:,} in fees")
    print(f"Of {len(scenario.inputs.jobs.gpus)} jobs, {len(differing)} differ.")
    for job in differing:
        print(f"Job {job}: {simulated.leases.get(job)} and {real.leases.get(job)}")
    verdict = "agree" if simulated.gains == real.gains else "differ"
    print(f"The balances of {len(real.gains)} accounts {verdict}.")
    return simulated == real


if __name__ == "__main__":
    parts = {"scale": scale, "studies": studies, "replay": replay}
    if sys.argv[1:] and sys.argv[1] not in parts:
        sys.exit(f"Choose from: {' '.join(parts)}")
    met = parts[sys.argv[1]](*sys.argv[2:]) if sys.argv[1:] else all([studies(), scale()])
    sys.exit(0 if met else "A target was missed.")
