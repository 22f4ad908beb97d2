"""The ranks of a job, arranged in rings of like devices, and the messages between them."""

import itertools
import platform
from collections import defaultdict, deque
from collections.abc import Callable, Sequence

import torch
import torch.distributed as dist
from torch import Tensor

from gpu_challenge.corruption._alarm import Replica

Rows = list[tuple[int, ...]]


def arrange(replicas: Sequence[Replica], kinds: Sequence[str]) -> list[list[int]]:
    """Make a ring for each kind of device, taking hosts in turn so that neighbours are on different ones."""
    hosts_by_kind: dict[str, dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
    for replica, kind in zip(replicas, kinds, strict=True):
        hosts_by_kind[kind][replica.host].append(replica.rank)
    return [
        [rank for turn in itertools.zip_longest(*hosts.values()) for rank in turn if rank is not None]
        for hosts in hosts_by_kind.values()
    ]


class Rings:
    """Carries messages among a job's ranks. Every method is a collective: all ranks must call it together."""

    def __init__(self, group: dist.ProcessGroup, device: torch.device) -> None:
        self._group = group
        self._wire = device if "nccl" in dist.get_backend(group) else torch.device("cpu")
        self._rank = dist.get_rank(group)
        # Gloo's threads would otherwise free these, and one that does so as Python exits aborts the job.
        self._last_gathers: deque[dist.Work] = deque(maxlen=8)
        everyone: list[tuple[Replica, str]] = [(Replica(0, "", ""), "")] * dist.get_world_size(group)
        mine = Replica(self._rank, platform.node(), _describe(device)), _kind(device)
        dist.all_gather_object(everyone, mine, group)
        self.kinds = [kind for _, kind in everyone]
        self.rings = arrange([replica for replica, _ in everyone], self.kinds)
        # An alarm gives the ranks that the launcher knows, even if the model has a group of its own.
        self.replicas = [Replica(dist.get_global_rank(group, r.rank), r.host, r.device) for r, _ in everyone]

    def gather(self, numbers: Tensor) -> Rows:
        """Return every rank's numbers, a row each."""
        return self.start_gather(numbers)()

    def start_gather(self, numbers: Tensor) -> Callable[[], Rows]:
        """Begin a gather. The function returned waits for it, and not for GPU work queued after it."""
        numbers = numbers.to(self._wire, torch.int64).reshape(-1)
        gathered = numbers.new_empty(len(self.replicas), len(numbers))
        if work := dist.all_gather(list(gathered), numbers, self._group, async_op=gathered.is_cpu):
            work.wait()
            self._last_gathers.append(work)
        on_host = gathered.to("cpu", non_blocking=True)
        arrival = torch.cuda.current_stream(self._wire).record_event() if gathered.is_cuda else None

        def finish() -> Rows:
            if arrival is not None:
                arrival.synchronize()
            return [tuple(row) for row in on_host.tolist()]

        return finish

    def pass_on(self, message: bytes, places: int) -> bytes:
        """Sends to the rank that many places ahead, and returns the message from as far behind."""
        (ring,) = (ring for ring in self.rings if self._rank in ring)
        place = ring.index(self._rank)
        ahead, behind = ring[(place + places) % len(ring)], ring[(place - places) % len(ring)]
        (length,) = self.gather(torch.tensor(len(message)))[behind]
        outgoing = torch.frombuffer(bytearray(message), dtype=torch.uint8).to(self._wire)
        incoming = outgoing.new_empty(length)
        ranks = range(len(self.replicas))
        taken, given = [length * (r == behind) for r in ranks], [len(message) * (r == ahead) for r in ranks]
        dist.all_to_all_single(incoming, outgoing, taken, given, self._group)
        return incoming.cpu().numpy().tobytes()


def _describe(device: torch.device) -> str:
    if device.type != "cuda":
        return str(device)
    properties = torch.cuda.get_device_properties(device)
    return f"{device} {properties.name} GPU-{properties.uuid}"


def _kind(device: torch.device) -> str:
    """What must match for two devices to give the same bits."""
    if device.type != "cuda":
        hardware = f"{torch.backends.cpu.get_cpu_capability()} CPU, {torch.get_num_threads()} threads"
    else:
        gpu = torch.cuda.get_device_properties(device)
        cudnn = torch.backends.cudnn.version()  # type: ignore[no-untyped-call]
        hardware = f"{gpu.name}, {gpu.multi_processor_count} SMs, CUDA {torch.version.cuda}, cuDNN {cudnn}"
    return f"{hardware}, torch {torch.__version__}"
