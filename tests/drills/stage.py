"""Real processes for a drill to break: `restake serve`, and a PostgreSQL of its own. All are on loopback."""

import json
import multiprocessing
import os
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import httpx

from tests.ports import free_port

PATIENCE_S = 300
_TERMS = "pulse_s = 2\nretry_s = 1\npayment_period_s = 1\nrequalify_s = 1\n"

# Each command is forked from a process that has done its imports, which saves seconds at every restart.
_processes = multiprocessing.get_context("forkserver")
_processes.set_forkserver_preload(["restake_api.cli", "restake_api.server", "eth_account", "alembic.op"])


def until(find, what):
    """Wait for a truthy value. The limit only stops a drill that hangs."""
    give_up_at = time.monotonic() + PATIENCE_S
    while not (found := find()):
        assert time.monotonic() < give_up_at, f"Gave up waiting for {what}"
        time.sleep(0.1)
    return found


class Postgres:
    """It syncs to the disk, and its log is kept apart from its data, which may fill up."""

    def __init__(self, folder):
        self._data, self.port = folder / "postgres", free_port()
        initdb = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
        self._bin = Path(initdb).resolve().parent
        self._user = {"user": "postgres", "group": "postgres"} if os.getuid() == 0 else {}
        self._data.mkdir(0o700)
        if self._user:  # PostgreSQL refuses to run as root.
            folder.chmod(0o711)
            shutil.chown(self._data, **self._user)
        self._run("initdb", "-U", "restake", "-A", "trust", "-E", "UTF8", "--no-sync", "--wal-segsize=1")
        self._databases = 0

    def _run(self, program, *arguments, check=True):
        command = [self._bin / program, "-D", self._data, *arguments]
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        return subprocess.run(command, cwd="/", check=check, **quiet, **self._user).returncode == 0

    def start(self):
        """Unless it is running."""
        options = f"-h 127.0.0.1 -p {self.port} -k '' -c min_wal_size=2MB -c max_wal_size=8MB"
        if not self._run("pg_ctl", "status", check=False):
            self._run("pg_ctl", "-w", "-o", options, "start")

    def stop(self, mode="immediate"):
        """Immediate is a crash, from which it must recover."""
        self._run("pg_ctl", "-w", "-m", mode, "stop", check=False)

    def new_database(self):
        self._databases += 1
        name = f"market_{self._databases}"
        place = ["-h", "127.0.0.1", "-p", str(self.port), "-U", "restake"]
        subprocess.run([self._bin / "createdb", *place, name], check=True)
        return f"postgresql://restake@127.0.0.1:{self.port}/{name}"


class Server:
    """A development market, which keeps its address when it is killed and started again."""

    def __init__(self, folder, database, settings=""):
        port = free_port()
        self.url, self._settings = f"http://127.0.0.1:{port}", f"dev = true\nport = {port}\n{settings}"
        self._folder = folder / f"server-{port}"
        self._folder.mkdir()
        self._process = None
        self.use(database)

    def use(self, database):
        self.database = database
        text = f"database = {json.dumps(database)}\n{self._settings}\n[terms]\n{_TERMS}"
        (self._folder / "restake.toml").write_text(text)

    def _begin(self, output, *arguments):
        process = _processes.Process(target=_restake, args=(self._folder, output, arguments))
        process.start()
        return process

    def start(self):
        self._process = self._begin("server.log", "serve", "--json")
        with httpx.Client(verify=False, trust_env=False) as http:  # No TLS, so no certificates to load.
            until(lambda: self._answers(http), "the server to start")
        return self

    def _answers(self, http):
        assert self.is_alive, f"The server did not start: {(self._folder / 'server.log').read_text()[-2000:]}"
        with suppress(httpx.TransportError):
            return http.get(f"{self.url}/v1/market").is_success
        return False

    @property
    def is_alive(self):
        return self._process.is_alive()

    def kill(self):
        if self._process:
            self._process.kill()
            self._process.join()

    def set_trap(self, query, victim):
        """Kill the victim just after this server's first commit that gives the query a row."""
        (draft := self._folder / "draft").write_text(json.dumps([query, victim._process.pid]))
        draft.rename(self._folder / "trap")

    def command(self, *arguments):
        """Gives what `restake` printed."""
        (output := self._folder / "output").unlink(missing_ok=True)
        process = self._begin(output.name, *arguments, "--json")
        process.join()
        assert process.exitcode == 0, f"restake {arguments[0]} failed: {output.read_text()}"
        return json.loads(output.read_text())

    def audit(self, *arguments):
        assert self.command("audit", *arguments)["ok"]


def _restake(folder, output, arguments):
    from restake_api.cli import main

    os.chdir(folder)
    for name in [name for name in os.environ if name.startswith("RESTAKE_")]:
        del os.environ[name]  # They may name a real market.
    with Path(output).open("a") as log:
        os.dup2(log.fileno(), 1)
        os.dup2(log.fileno(), 2)
    _watch_for_traps(folder / "trap")
    sys.argv = ["restake", *arguments]
    main()


def _watch_for_traps(trap):
    from restake.db import Database

    write = Database.write

    def write_and_look(database, operation):
        answer = write(database, operation)
        with suppress(FileNotFoundError):
            query, victim = json.loads(trap.read_text())
            if database.read(lambda tx: tx.connection.exec_driver_sql(query).first()):
                trap.unlink()
                os.kill(victim, signal.SIGKILL)
        return answer

    Database.write = write_and_look
