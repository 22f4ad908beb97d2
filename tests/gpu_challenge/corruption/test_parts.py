import time
import weakref
from types import SimpleNamespace

import pytest
import torch
import torch.distributed as dist

from gpu_challenge.corruption import CorruptionAlarm, Guard, Replica
from gpu_challenge.corruption._fingerprint import fingerprint
from gpu_challenge.corruption._replay import pack, unpack
from gpu_challenge.corruption._ring import Rings, arrange
from gpu_challenge.corruption._votes import Vote, blame_replays
from tests.gpu_challenge.corruption.job import loopback_only
from tests.live import eventually

CPU = torch.device("cpu")


def digest(*tensors):
    return int(fingerprint(tensors, CPU))


@pytest.mark.parametrize("dtype", [torch.float64, torch.float32, torch.bfloat16, torch.int8], ids=str)
def test_every_single_bit_changes_the_fingerprint(dtype):
    tensor = torch.arange(1, 7).to(dtype)[1:]
    raw, seen = tensor.view(torch.uint8), {digest(tensor)}
    for bit in range(8 * len(raw)):
        raw[bit // 8] ^= 1 << bit % 8
        seen.add(digest(tensor))
        raw[bit // 8] ^= 1 << bit % 8
    assert len(seen) == 8 * len(raw) + 1


def test_the_fingerprint_sees_order_signs_and_the_far_end_of_many_tensors():
    large, small = torch.ones((1 << 22) + 2), [torch.tensor(float(n)) for n in range(300)]
    digests = [digest(large, *small), digest(large, *small[::-1]), digest(-large, *small)]
    large[-1] = 2
    assert len({*digests, digest(large, *small), digest(large, *small[:-1])}) == 5
    assert digest(torch.eye(3).to_sparse(), torch.ones(0)) == digest(torch.ones(3))


def test_a_packed_batch_keeps_its_layout_but_not_its_data_set():
    data_set = torch.randn(10_000, 10).bfloat16()
    batch = SimpleNamespace(x=data_set[7:11, 1:].T, empty=data_set[5:5], step=torch.tensor(3), name="a")
    message = pack(batch)
    copy = unpack(message, CPU)
    assert len(message) < 2000
    assert torch.equal(copy.x, batch.x)
    assert (copy.x.stride(), copy.x.data_ptr() % 64) == (batch.x.stride(), batch.x.data_ptr() % 64)
    assert (copy.empty.shape, copy.step.item(), copy.name) == ((0, 10), 3, "a")


def test_neighbours_in_a_ring_are_alike_and_on_different_hosts():
    replicas = [Replica(rank, host, "") for rank, host in enumerate("aabbccdd")]
    assert arrange(replicas, ["H100"] * 6 + ["A100"] * 2) == [[0, 2, 4, 1, 3, 5], [6, 7]]


@pytest.mark.parametrize(
    ("batches", "blamed"),
    [
        # Each batch's results: from its owner, the next rank, its owner again, and the rank after next.
        ("xaaa bbbb cccc dddd", {0}),
        ("axaa bbbb cccc dddd", {1}),
        ("xaya bbbb cccz dwdd", {0}),
        ("xaxa bbbb ycyc dddd", {0, 2}),
        ("xayz bbbb cccc dddd", None),
        ("xaxa ybyb zczc wdwd", None),
        ("xaya bzbw", {0, 1}),
    ],
)
def test_replays_are_decided_by_vote(batches, blamed):
    batches = batches.split()
    places = (0, 1, 0, 2 if len(batches) > 2 else 1)
    votes = [
        [Vote((owner + ahead) % len(batches), result) for ahead, result in zip(places, results, strict=True)]
        for owner, results in enumerate(batches)
    ]
    assert blame_replays(votes) == blamed


def test_a_finding_stays_short_when_thousands_are_suspect():
    suspects = tuple(Replica(rank, "host", "cuda:0") for rank in range(4096))
    finding = CorruptionAlarm("non_finite", suspects, range(7, 8)).finding()
    assert max(len(finding["summary"]), len(finding["details"]["suspect_ranks"])) <= 300
    assert "step 7" in finding["summary"]
    assert "rank" not in finding["details"]


def test_a_model_that_is_not_data_parallel_is_refused():
    with pytest.raises(TypeError, match="DistributedDataParallel model, not Linear"):
        Guard(torch.nn.Linear(1, 1), None)


@pytest.fixture
def rings(monkeypatch):
    for name, value in loopback_only().items():
        monkeypatch.setenv(name, value)
    dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
    yield Rings(dist.group.WORLD, CPU)
    dist.destroy_process_group()


def test_the_last_gathers_are_not_left_for_gloo_to_free(rings):
    """A thread of gloo's that frees a tensor while Python exits aborts a job that had finished well."""
    flags = torch.tensor([7])
    sent = weakref.ref(flags)
    assert rings.gather(flags) == [(7,)]
    del flags
    rings.gather(torch.tensor(0))
    time.sleep(0.2)  # For gloo to let go.
    assert sent() is not None
    for _ in range(20):
        rings.gather(torch.tensor(0))
    eventually(lambda: sent() is None)
