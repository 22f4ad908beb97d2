"""The `watch` command. It runs the watcher's bundle, here or over SSH, and shows its events."""

import json
import queue
import subprocess
import sys
import threading
import time
from collections.abc import Generator, Sequence
from contextlib import closing, suppress
from dataclasses import asdict
from typing import IO, Annotated, Any

import typer

from gpu_challenge.classes import find_class
from gpu_challenge.cli.report import plain_errors, say
from gpu_challenge.protocol.messages import printable
from gpu_challenge.watch import Expected, bundle

_MAIN = """import json, sys
from gpu_challenge.watch import Expected, NoGpuError, watch
try:
    for event in watch(Expected(**{expected!a}), {seconds}):
        print(json.dumps(event), flush=True)
except NoGpuError as error:
    sys.exit("There is no GPU to watch. %s" % error)
"""
_SSH_SETTINGS = ("ConnectTimeout=20", "ServerAliveInterval=15", "ForwardAgent=no")
_MAX_LINE_BYTES = 1 << 18
_SILENCE_S = 120.0  # Time to type a password.
_STALE_S = 20.0  # A state comes every 10 s.
_NO_SUCH_COMMAND = 127
_STYLES = {"ok": "green", "not_asked": "", "unknown": "yellow", "alarm": "red"}

Event = dict[str, Any]


class _StoppedError(Exception):
    """The watcher did not start, or did not last."""


def watch(
    seconds: Annotated[int | None, typer.Option(min=1, help="By default, until Ctrl-C.")] = None,
    destination: Annotated[
        str | None, typer.Option("--ssh", help="user@host, or ssh://user@host:port. It needs only Python.")
    ] = None,
    ssh_option: Annotated[
        list[str] | None, typer.Option(help="For ssh -o, such as IdentityFile=key.")
    ] = None,
    python: Annotated[str, typer.Option(help="Python 3.8 or later, on the SSH host.")] = "python3",
    class_name: Annotated[str | None, typer.Option("--class", help="The class that was rented.")] = None,
    uuid: Annotated[list[str] | None, typer.Option(help="A card that was rented. Give each one.")] = None,
    held_mib: Annotated[int, typer.Option(min=0, help="Memory declared for a home's idle contexts.")] = 0,
    as_json: Annotated[bool, typer.Option("--json", help="Print each event as a line of JSON.")] = False,
) -> None:
    """Look for strangers and throttling beside a job. Exits 1 on an alarm, and 3 if it cannot tell."""
    with plain_errors():
        rented = None if class_name is None else find_class(class_name).name
        expected = Expected(uuids=uuid or (), class_name=rented, held_mib=held_mib)
        if rented and not any(expected.size()):
            raise ValueError(f"The watcher works only on NVIDIA's cards, and {rented} is not one.")
        if destination == "":
            raise ValueError("--ssh needs user@host.")
        if not destination and (ssh_option or python != "python3"):
            raise ValueError("--python and --ssh-option are for another host, so they need --ssh.")
    settings = [f"-o{option}" for option in (*(ssh_option or ()), *_SSH_SETTINGS)]
    command = ["ssh", "-T", *settings, "--", destination, python] if destination else [sys.executable]
    program = bundle(_MAIN.format(expected=asdict(expected), seconds=seconds))
    state, alarmed, heard_at = None, False, 0.0
    try:
        with suppress(KeyboardInterrupt), closing(_events([*command, "-"], program)) as events:
            for event in events:
                if as_json:
                    typer.echo(json.dumps(event))
                elif event["event"] != "state":
                    _show_news(event)
                elif state is None:
                    say(f"Watching {printable(', '.join(card['name'] for card in event['cards']))}.")
                state = event if event["event"] == "state" else state
                alarmed, heard_at = alarmed or event["event"] == "alarm", time.monotonic()
        if state is None:
            raise _StoppedError("The watcher stopped before its first probe.")
        if (silence_s := time.monotonic() - heard_at) > _STALE_S:
            raise _StoppedError(f"The watcher said nothing for the last {silence_s:.0f} s.")
    except _StoppedError as error:
        typer.echo(json.dumps({"event": "error", "message": str(error)}) if as_json else str(error))
        raise typer.Exit(1 if alarmed else 3) from error
    status = "alarm" if alarmed else state["status"]
    if not as_json:
        _show_state(state, status)
    raise typer.Exit({"ok": 0, "alarm": 1}.get(status, 3))


def _show_news(event: Event) -> None:
    about = f"{event['event'].upper()} after {event['at']:.0f} s, on {printable(event['uuid'])}"
    say(f"{about}: {printable(event['message'])}", "red" if event["event"] == "alarm" else "")


def _show_state(state: Event, status: str) -> None:
    for card in state["cards"]:
        say(printable(f"{card['name']} ({card['uuid']})"), "bold")
        for name, check in card["checks"].items():
            say(f"  {printable(name):12}{printable(check['message'])}", _STYLES.get(check["status"], ""))
    endings = {"ok": "No alarm in {} s.", "alarm": "There was an ALARM in the {} s watched."}
    ending = endings.get(status, "No alarm in {} s, but no all-clear: some checks could not tell.")
    say(ending.format(round(state["at"])), "bold")


def _events(command: Sequence[str], program: str) -> Generator[Event, None, None]:
    """Yield the events that the program prints. Whatever else it says last explains a failure."""
    try:
        process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
        )
    except OSError as error:
        raise _StoppedError(f"Cannot run {command[0]}: {error.strerror}.") from error
    lines: queue.Queue[bytes] = queue.Queue(maxsize=16)
    threading.Thread(target=_talk, args=[process.stdin, process.stdout, program, lines], daemon=True).start()
    last_words = "It gave no reason."
    try:
        while line := lines.get(timeout=_SILENCE_S):
            if event := _parse(line):
                yield event
            elif line.strip():
                last_words = printable(line.decode(errors="replace").strip())
        if status := process.wait(_SILENCE_S):
            hint = " (Name the host's Python with --python.)" if status == _NO_SUCH_COMMAND else ""
            raise _StoppedError(f"The watcher stopped. {last_words}{hint}")
    except (queue.Empty, subprocess.TimeoutExpired) as error:
        raise _StoppedError(f"The watcher said nothing for {_SILENCE_S:g} s.") from error
    finally:
        process.kill()
        process.wait()


def _talk(stdin: IO[bytes], stdout: IO[bytes], program: str, lines: queue.Queue[bytes]) -> None:
    with suppress(OSError), stdin:
        stdin.write(program.encode())
    with stdout:
        while line := stdout.readline(_MAX_LINE_BYTES):
            lines.put(line)
    lines.put(b"")


def _parse(line: bytes) -> Event | None:
    """Return a line's event, if it has all that is shown of one. The host can print anything."""
    with suppress(ValueError, TypeError, KeyError, AttributeError, RecursionError):
        event: Event = json.loads(line)
        if event["event"] == "state":
            texts = [event["status"], *(card[key] for card in event["cards"] for key in ("name", "uuid"))]
            checks = [check for card in event["cards"] for check in card["checks"].values()]
            texts += [check[key] for check in checks for key in ("status", "message")]
        else:
            texts = [event["uuid"], event["message"]]
        is_known = event["event"] in ("state", "alarm", "cleared") and 0 <= event["at"] < 1e12
        if is_known and all(isinstance(text, str) for text in texts):
            return event
    return None
