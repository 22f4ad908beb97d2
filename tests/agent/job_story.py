"""A job's life under real Podman, with a real market. It is judged by test_container_runner.py."""

import asyncio
import os
import shutil
import subprocess
import sys
import sysconfig
import zipfile
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path

from msgspec.structs import replace

from restake.agent.config import Ssh
from restake.agent.runners.container import ContainerRunner
from tests.agent import sandbox
from tests.agent.container_story import CLAIMS, SETTINGS, tell
from tests.agent.image_registry import LOGIN, serving_images
from tests.live import PATIENCE_S, LiveMarket, eventually
from tests.renting.hosts import Host

WORK = """
import os, pathlib, signal, sys, time, tiny
step, given = pathlib.Path("saved/step"), os.environ
signal.signal(signal.SIGTERM, lambda *_: sys.exit(step.write_text("saved on notice")))
print(f"attempt {given['RESTAKE_ATTEMPT']} in {os.getcwd()}, with {given['PLAIN']} and {given['HIDDEN']}")
while not step.exists():
    time.sleep(0.1)
pathlib.Path("out/result").write_text(f"sent, {tiny.WORD}, {step.read_text()}")
"""


def add_python(root):
    """Put this machine's Python and pip in an image, where its PATH looks first."""
    own, library = root / "opt/own", Path(sysconfig.get_path("stdlib"))
    unused = shutil.ignore_patterns("site-packages", "test", "config-*", "__pycache__")
    shutil.copytree(library, own / "lib" / library.name, ignore=unused)
    shutil.copytree(Path(find_spec("pip").origin).parent, own / "lib" / library.name / "site-packages/pip")
    (own / "bin").mkdir()
    shutil.copy(sys.executable, own / "bin/python3")
    for program in (sys.executable, *library.glob("lib-dynload/*.so")):
        sandbox.copy_libraries(program, root)


@contextmanager
def published(market, outside):
    """Give the market an address on the made-up Internet, since a container reaches no other."""
    port = market.url.rpartition(":")[2]
    inward = f"nsenter --target {os.getpid()} --net busybox nc 127.0.0.1 {port}"
    with subprocess.Popen(f"{outside} busybox nc -ll -p {port} -e {inward}".split()) as proxy:
        try:
            yield f"http://{sandbox.INTERNET['the Internet']}:{port}"
        finally:
            proxy.kill()


def write_project(folder):
    folder.mkdir()
    (folder / "work.py").write_text(WORK)
    (folder / "requirements.txt").write_text("--no-index\n./tiny-1-py3-none-any.whl\n")
    with zipfile.ZipFile(folder / "tiny-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("tiny.py", "WORD = 'installed'")
        wheel.writestr("tiny-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: tiny\nVersion: 1\n")
        wheel.writestr("tiny-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        wheel.writestr("tiny-1.dist-info/RECORD", "")


def from_a_private_image(folder, buyer):
    """The login goes from the buyer's environment, through the market, to the agent's engine."""
    os.environ["LOGIN"] = LOGIN
    packed = Path(shutil.make_archive(folder / "private", "tar", folder / "image")).read_bytes()
    with serving_images(int(sandbox.REGISTRY.partition(":")[2])) as registry:
        image = registry.add("private", packed, Env=["PATH=/opt/own/bin:/usr/bin:/bin", "FROM=private"])
        wishes = {"gpu": "cpu", "hours": 1, "max_price": "5", "interruptible": True, "folder": None}
        job = buyer.jobs.submit('echo "$FROM"', image=image, registry_login="LOGIN", **wishes)
        job = buyer.jobs.wait(job.id, timeout_s=3 * PATIENCE_S)
    eventually(lambda: buyer.leases.get(job.leases[-1]).state in ("settled", "voided"))
    return job.state, "".join(entry.text for entry in buyer.jobs.logs(job.id) if not entry.is_note)


def story(folder, outside):
    def printed():
        log = "".join(entry.text for entry in buyer.jobs.logs(job.id) if not entry.is_note)
        return [line for line in log.splitlines() if line.startswith("attempt")]

    write_project(project := folder / "project")
    os.environ.update(HIDDEN="correct horse", RESTAKE_ALLOW_HTTP="1")
    with LiveMarket(str(folder / "market.db")) as market, published(market, outside) as url:
        settings = replace(SETTINGS, registries=[sandbox.REGISTRY])
        host = Host(market, ContainerRunner(settings, Ssh(), CLAIMS, 1, "test"), price=None, url=url)
        host.provider.offers.publish(host.machine.id, "3.6", notice_s=120)
        buyer = market.user("100")
        job = buyer.jobs.submit(
            "python3 work.py",
            gpu="cpu",
            hours=1,
            max_price="5",
            interruptible=True,
            folder=project,
            out="out",
            checkpoint="saved",
            env={"PLAIN": "a b"},
            secrets=["HIDDEN"],
        )
        eventually(printed)
        host.provider.leases.reclaim(buyer.jobs.get(job.id).leases[0])
        job = buyer.jobs.wait(job.id, timeout_s=3 * PATIENCE_S)
        eventually(lambda: buyer.leases.get(job.leases[-1]).state == "settled")
        return {
            "ending": [job.state, job.exit_code, len(job.leases)],
            "printed": printed(),
            "out": (buyer.jobs.download(job.id, project) / "result").read_text(),
            "from a private image": from_a_private_image(folder, buyer),
            "faults": market.audit_faults(),
            "left": sandbox.sh("podman ps -aq"),
        }


if __name__ == "__main__":
    add_python(Path(sys.argv[1], "image"))
    tell(lambda *given: asyncio.to_thread(story, *given))
