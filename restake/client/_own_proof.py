"""The buyer's own full proof of a new lease, timed and judged on the buyer's computer."""

from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial

from gpu_challenge import Device, GpuClass, Verdict, judge, load_classes
from gpu_challenge.classes import less_memory, needs_a_gpu
from gpu_challenge.figures import WARM_SLACK, promised
from gpu_challenge.protocol.shapes import MAX_LAPS
from gpu_challenge.prover.devices import CPU
from gpu_challenge.remote import ssh
from gpu_challenge.remote.pipe import LinkError, ProverLink
from gpu_challenge.remote.rounds import TRIES_IN_A_LEASE, retry_while_slow, round_trip, run_together
from gpu_challenge.verifier.verdict import SLOW
from gpu_challenge.watch import Expected
from restake import wire
from restake.client.support.ssh import Login

_FARTHEST_S = 0.5


class CannotProveError(Exception):
    """The proof could not begin, which says nothing of the cards."""


def class_to_prove(lease: wire.Lease, known: Sequence[wire.GpuClassInfo], round_trip_s: float) -> GpuClass:
    """Return the lease's class at its figures, less what others hold, with time for the buyer's distance.

    `round_trip_s` is to the market, so the provider cannot lengthen it. It is spread over a far proof's laps.
    """
    whole = load_classes().get(lease.gpu_class)
    if whole is None or any(each.name == whole.name and each.estimated != whole.estimated for each in known):
        raise CannotProveError(f"This market has its own bounds for {lease.gpu_class}.")
    part = less_memory(whole, lease.held_mib + Expected.agent_mib) if needs_a_gpu(whole) else whole
    part, more_s = promised(part, lease.proved, WARM_SLACK), min(round_trip_s, _FARTHEST_S) / MAX_LAPS
    return replace(part, fill_bound_s=part.fill_bound_s + more_s, sweep_bound_s=part.sweep_bound_s + more_s)


def prove(lease: wire.Lease, login: Login, gpu_class: GpuClass, tell: Callable[[str], object]) -> str | None:
    """Prove all of a lease's cards at once. Return why they failed, or None if they passed."""
    try:
        with closing(ssh.connect(login.host, login.options)) as link:
            devices = link.devices()
            if needs_a_gpu(gpu_class) and devices[0].uuid == CPU.uuid:
                raise CannotProveError("The image's torch sees no GPU.")
            wanted = lease.gpus if needs_a_gpu(gpu_class) else 1
            if len(devices) < wanted:
                return f"The machine shows {len(devices)} of the {wanted} GPUs that were rented."
            return _try(link, _rented_first(devices, lease)[:wanted], gpu_class, tell)
    except LinkError as error:
        raise CannotProveError(str(error)) from error


def _rented_first(devices: Sequence[Device], lease: wire.Lease) -> list[int]:
    """A host with no containers may show other buyers' cards too, and an old torch gives no UUIDs."""
    return sorted(range(len(devices)), key=lambda index: devices[index].uuid not in lease.uuids)


def _try(
    link: ProverLink, indices: list[int], gpu_class: GpuClass, tell: Callable[[str], object]
) -> str | None:
    claims = [(gpu_class, partial(link.ask, index)) for index in indices]
    round_trip_s = round_trip([ask for _, ask in claims])

    def once() -> list[Verdict]:
        return [*map(judge, run_together(claims, round_trip_s=round_trip_s))]

    verdicts = retry_while_slow(once, lambda verdict: verdict, TRIES_IN_A_LEASE, tell)
    failed = [verdict for verdict in verdicts if not verdict.passed]
    if broken := [verdict for verdict in failed if verdict.reason not in SLOW]:
        return broken[0].message
    return f"They were too slow {TRIES_IN_A_LEASE} times. {failed[0].message}" if failed else None
