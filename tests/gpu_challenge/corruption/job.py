"""A small data-parallel job on real processes over gloo, into which faults can be injected."""

import hashlib
import multiprocessing
import pickle
import random
import sys
import tempfile
import warnings
from contextlib import nullcontext
from dataclasses import dataclass, field
from datetime import timedelta
from pathlib import Path
from unittest.mock import patch

import numpy as np
import torch
import torch.distributed as dist
from torch import nn
from torch.nn.parallel import DistributedDataParallel
from torch.utils.checkpoint import checkpoint

from gpu_challenge.corruption import CorruptionAlarm, Guard, NotComparableWarning, _ring


@dataclass(frozen=True)
class Fault:
    """Flips one bit, or writes NaN if `bit` is None. A lasting fault strikes every time from `step` on."""

    site: str
    rank: int
    step: int
    bit: int | None = 20
    element: int = 3
    lasting: bool = False


@dataclass(frozen=True)
class Plan:
    steps: int = 4
    guard: dict | None = field(default_factory=lambda: {"audit_every": 4})
    faults: tuple[Fault, ...] = ()
    ranks: tuple[int, ...] = (0, 1, 2)
    ddp: dict = field(default_factory=dict)
    micro_batches: int = 1
    quirk: str = ""
    device: str = "cpu"


@dataclass
class Outcome:
    error: Exception | None
    state: str
    audits_passed: int
    warnings: list[str]


class Saboteur:
    def __init__(self, faults):
        self.faults, self.step = [fault for fault in faults if fault.rank == dist.get_rank()], 0

    def strike(self, site, tensor):
        for fault in list(self.faults):
            if fault.site == site and self.step >= fault.step:
                cell = tensor.detach().view(-1)[fault.element % tensor.numel()]
                if fault.bit is None:
                    cell.fill_(torch.nan)
                else:
                    cell.view(torch.int32).bitwise_xor_(int(np.uint32(1 << fault.bit).view(np.int32)))
                if not fault.lasting:
                    self.faults.remove(fault)
        return tensor


class Network(nn.Module):
    """Has dropout, batch norm, a buffer that feeds the output, tied weights and a branch seldom taken."""

    def __init__(self, saboteur, quirk):
        super().__init__()
        self.saboteur, self.quirk = saboteur, quirk
        self.front = nn.Sequential(nn.Linear(8, 16), nn.BatchNorm1d(16), nn.Dropout(0.2), nn.Tanh())
        self.middle, self.tied, self.back = nn.Linear(16, 16), nn.Linear(16, 16), nn.Linear(16, 4)
        self.tied.weight = self.middle.weight
        self.spare = nn.Linear(16, 16) if quirk == "branch" else None

    def forward(self, inputs):
        hidden = self.front(inputs) + self.front[1].running_mean.clone()
        if self.quirk == "checkpointed":
            hidden = checkpoint(self.middle, hidden, use_reentrant=False)
        else:
            hidden = self.middle(hidden)
        hidden = self.saboteur.strike("forward", self.tied(hidden))
        if hidden.requires_grad:
            hidden.register_hook(lambda gradient: self.saboteur.strike("backward", gradient.clone()))
        if self.spare and random.random() < 0.2:
            hidden = self.spare(hidden)
        return self.back(hidden)


def train(plan, group):
    rank, saboteur = dist.get_rank(), Saboteur(plan.faults)
    for seed in (torch.manual_seed, random.seed, np.random.seed):
        seed(rank)
    network = Network(saboteur, plan.quirk).to(plan.device)
    model = DistributedDataParallel(network, process_group=group, **plan.ddp)
    optimizer = torch.optim.AdamW(model.parameters(), lr=0.01)
    optimizer.register_step_post_hook(lambda *_: saboteur.strike("optimiser", network.back.weight))
    scaler = torch.amp.GradScaler(plan.device, init_scale=2.0**22, enabled=plan.quirk == "scaled")
    precision = {"bfloat16": torch.bfloat16, "scaled": torch.float16}.get(plan.quirk)
    unshared = random.Random(rank)

    def forward_and_backward(inputs, *, targets):
        inputs *= 1 + 0.1 * np.random.rand() + 0.1 * random.random()
        with torch.autocast(plan.device, precision, enabled=bool(precision)):
            loss = nn.functional.cross_entropy(model(inputs), targets)
        loss = loss * {"unrepeatable": unshared.random(), "by_rank": 1 + rank}.get(plan.quirk, 1)
        if plan.quirk != "no_backward":
            scaler.scale(loss).backward()
        if plan.quirk == "step_inside":
            optimizer.step()
        return None if plan.quirk == "no_loss" else loss

    other_kind = plan.quirk == "mixed" and rank == 0
    with patch.object(_ring, "_kind", lambda _: "another card") if other_kind else nullcontext():
        guard = None if plan.guard is None else Guard(model, optimizer, **plan.guard)
    if guard and plan.quirk != "unwatched":
        forward_and_backward = guard.watch(forward_and_backward)
    error, done = None, (plan.guard or {}).get("completed_steps", 0)
    try:
        for saboteur.step in range(done + 1, done + plan.steps + 1):
            optimizer.zero_grad()
            saboteur.strike("weights", network.middle.weight)
            if state := optimizer.state.get(network.back.weight):
                saboteur.strike("moments", state["exp_avg_sq"])
            for left in reversed(range(plan.micro_batches)):
                inputs = torch.randn(6 + rank, 9, device=plan.device)[1:, 1:]
                with model.no_sync() if left else nullcontext():
                    forward_and_backward(inputs, targets=torch.randint(4, (5 + rank,), device=plan.device))
            scaler.step(optimizer)
            scaler.update()
            if plan.quirk == "closed":
                guard.close()
    except (CorruptionAlarm, RuntimeError, TypeError) as raised:
        error = raised
    gradients = [weight.grad for weight in network.parameters() if weight.grad is not None]
    tensors = [*network.state_dict().values(), *gradients, torch.rand(1), torch.rand(1, device=plan.device)]
    state = b"".join(tensor.cpu().numpy().tobytes() for tensor in tensors)
    state += repr((random.random(), np.random.rand())).encode()
    return error, hashlib.sha256(state).hexdigest(), guard.audits_passed if guard else 0


def _rank_main(rank, world, folder, plans):
    torch.set_num_threads(1)
    address, patience = f"file://{folder}/store", timedelta(seconds=120)
    dist.init_process_group("gloo", address, patience, world, rank)
    groups = {
        ranks: dist.new_group(list(ranks), patience) for ranks in sorted({plan.ranks for plan in plans})
    }
    outcomes = []
    for plan in plans:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            result = train(plan, groups[plan.ranks]) if rank in plan.ranks else None
        said = [str(w.message) for w in caught if w.category is NotComparableWarning]
        outcomes.append(result and Outcome(*result, said))
    Path(folder, str(rank)).write_bytes(pickle.dumps(outcomes))
    dist.barrier()
    dist.destroy_process_group()


def run(plans):
    """For each plan, the outcome on each of its ranks."""
    world = 1 + max(max(plan.ranks) for plan in plans)
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["torch", "torch._dynamo", __name__])
    with tempfile.TemporaryDirectory() as folder, patch.dict("os.environ", loopback_only()):
        ranks = [context.Process(target=_rank_main, args=(r, world, folder, plans)) for r in range(world)]
        for process in ranks:
            process.start()
        for process in ranks:
            process.join()
        assert [process.exitcode for process in ranks] == [0] * world
        by_rank = [pickle.loads(Path(folder, str(rank)).read_bytes()) for rank in range(world)]
    return [[outcome for outcome in outcomes if outcome] for outcomes in zip(*by_rank, strict=True)]


def loopback_only():
    return {"GLOO_SOCKET_IFNAME": "lo" if sys.platform == "linux" else "lo0"}
