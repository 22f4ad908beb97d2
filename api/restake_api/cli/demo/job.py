"""A job that is reclaimed halfway, and goes on from its checkpoint."""

import tempfile
from pathlib import Path

from restake import wire
from restake.client import Client
from restake_api.cli.demo.narration import Narrator
from restake_api.cli.demo.stage import PATIENCE_S, Stage, expect
from restake_api.cli.support.money import money

_NOTICE_S = 60
_PROGRAM = """\
import pathlib, signal, sys, time

saved = pathlib.Path("saved/sum")
if saved.exists():
    pathlib.Path("out/sum").write_text(str(int(saved.read_text()) + sum(range(51, 101))))
    sys.exit()
half = sum(range(1, 51))
signal.signal(signal.SIGTERM, lambda *_: sys.exit(not saved.write_text(str(half))))
print("halfway")
time.sleep(3600)
"""


def run_job(stage: Stage, narrator: Narrator, provider: Client, buyer: Client, machine_id: int) -> wire.Job:
    """Sell the machine as interruptible for the length of one job."""
    [guaranteed] = (each for each in provider.offers.list() if each.state == "open")
    provider.offers.withdraw(guaranteed.id)
    offer = provider.offers.publish(
        machine_id, guaranteed.price, max_duration_s=guaranteed.max_duration_s, notice_s=_NOTICE_S
    )
    with tempfile.TemporaryDirectory(prefix="restake-demo-") as folder:
        Path(folder, "add.py").write_text(_PROGRAM)
        job = buyer.jobs.submit(
            ["python3", "add.py"],
            gpu=offer.gpu_class,
            hours=1,
            max_price=offer.price,
            budget="1",
            interruptible=True,
            folder=folder,
            out="out",
            checkpoint="saved",
        )
        narrator.say(
            f"The buyer sends a program that adds up 1 to 100, and signs once, for a budget of "
            f"{money(job.budget, job.asset)}. The market runs it from here on."
        )
        stage.wait_for(
            lambda: any("halfway" in entry.text for entry in buyer.jobs.logs(job.id)), "the job starts"
        )
        provider.leases.reclaim(buyer.jobs.get(job.id).leases[-1])
        narrator.say(
            "Halfway, the provider takes its GPU back. The program gets SIGTERM, and saves a checkpoint."
        )
        job = buyer.jobs.wait(job.id, timeout_s=PATIENCE_S)
        expect(job.exit_code == 0 and len(job.leases) > 1, f"the job resumes, but: {job.detail}")
        answer = (buyer.jobs.download(job.id, folder) / "sum").read_text()
    expect(answer == "5050", "the job's result comes back")
    narrator.say(
        f"It goes on from there in a new lease, after a new proof, and {answer} comes back. "
        f"Its {len(job.leases)} leases cost {money(job.paid, job.asset)}."
    )
    provider.offers.withdraw(offer.id)
    provider.offers.publish(machine_id, guaranteed.price, max_duration_s=guaranteed.max_duration_s)
    stage.wait_for(lambda: not buyer.account.get().settling, "the contract pays for the job")
    return job
