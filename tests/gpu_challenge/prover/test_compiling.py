"""NVIDIA's kernels with no card: NVRTC and Triton are real, and driver.cpp stands in for the driver."""

import ctypes
import re
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from importlib import metadata
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch

from gpu_challenge import Challenge, Prover, judge
from gpu_challenge.protocol import arithmetic
from gpu_challenge.protocol.shapes import TILE
from gpu_challenge.prover import kernels
from gpu_challenge.prover.kernels import driver, hopper, nvidia, plain

triton = pytest.importorskip("triton", reason="Triton is not installed")

from gpu_challenge.prover.kernels import portable, tuning  # noqa: E402
from gpu_challenge.prover.kernels.portable import Tiling  # noqa: E402

CPU = torch.device("cpu")
CAPABILITIES = [(7, 5), (8, 0), (8, 6), (8, 9), (9, 0), (10, 0), (12, 0)]
FASTEST_FIRST = [
    Tiling(*sizes) for sizes in [(128, 4, 4), (128, 4, 3), (256, 8, 4), (128, 4, 2), (256, 8, 3)]
]


@pytest.fixture(scope="module")
def libcuda(tmp_path_factory):
    if not shutil.which("c++"):
        pytest.skip("A C++ compiler is not installed")
    mixing = {name: getattr(arithmetic, name) for name in ("MIX_FIRST", "MIX_SHIFT", "MIX_SECOND")}
    defines = [f"-D{name}={value}u" for name, value in (nvidia._CONSTANTS | mixing | {"TILE": TILE}).items()]
    library, source = tmp_path_factory.mktemp("driver") / "libcuda.so", Path(__file__).with_name("driver.cpp")
    command = ["c++", "-std=c++20", "-O2", "-shared", "-fPIC", "-pthread", *defines, "-o", library, source]
    subprocess.run([*command, "-I", Path(nvidia.__file__).parent], check=True)
    return ctypes.CDLL(str(library))


@pytest.fixture(scope="module")
def cuda_version():
    """Loads NVRTC, as a CUDA build of torch does."""
    if not (found := [*metadata.distributions(name="nvidia-cuda-nvrtc")]):
        pytest.skip("NVRTC is not installed")
    for file in found[0].files:
        if re.fullmatch(r"libnvrtc(-builtins)?\.so[.\d]+", file.name):
            ctypes.CDLL(str(file.locate()), ctypes.RTLD_GLOBAL)
    return found[0].version


@pytest.fixture
def card(libcuda, cuda_version, monkeypatch, tmp_path):
    """A card whose memory is the host's, on a host with no compiler."""
    card = SimpleNamespace(uuid="GPU-1", capability=(8, 9), shared_memory_per_block_optin=99 << 10)
    monkeypatch.setenv("PATH", "")
    monkeypatch.delenv("CC", raising=False)
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(driver, "_libcuda", lambda: libcuda)
    monkeypatch.setattr(tuning, "_SIDE", 256)
    monkeypatch.setattr(torch.version, "cuda", cuda_version)
    monkeypatch.setattr(torch.cuda, "current_device", lambda: 0)
    monkeypatch.setattr(torch.cuda, "current_stream", lambda: SimpleNamespace(cuda_stream=0))
    monkeypatch.setattr(torch.cuda, "synchronize", lambda device: None)
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device: card.capability)
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda device: card)
    yield card
    for remembered in kernels._choose_once, nvidia._kernel, portable._loaded_product:
        remembered.cache_clear()


def test_a_proof_passes_with_no_compiler_and_a_new_thread_for_each_step(card, tiny, monkeypatch):
    chosen = kernels._choose_once(CPU, is_idle=False)
    assert chosen.setbacks == ()
    assert chosen.multiply.func is portable.multiply
    assert (chosen.expand, chosen.digest) == (nvidia.expand, nvidia.digest)
    assert chosen.hash_pairs is nvidia.hash_pairs

    monkeypatch.setattr("gpu_challenge.prover.workspace.kernels_for", lambda *_, **__: chosen)
    challenge, prover = Challenge(tiny), Prover("cpu")
    while request := challenge.next_request():
        with ThreadPoolExecutor(1) as thread:
            challenge.record(thread.submit(prover.answer, request.payload).result(), 0.1)
    assert judge(challenge.transcript).passed


@pytest.mark.parametrize(("capability", "setbacks"), [((7, 5), 0), ((8, 6), 1)])
def test_without_triton_only_the_product_is_plain(card, monkeypatch, capability, setbacks):
    card.capability = capability
    for name in "portable", "tuning":
        monkeypatch.delattr(kernels, name)
        monkeypatch.setitem(sys.modules, f"{kernels.__name__}.{name}", None)
    chosen = kernels._choose_once(CPU, is_idle=False)
    assert (chosen.multiply, chosen.digest, len(chosen.setbacks)) == (plain.multiply, nvidia.digest, setbacks)


@pytest.mark.parametrize("capability", CAPABILITIES, ids=str)
def test_every_generation_has_the_small_kernels(card, capability):
    cubin = nvidia._cubin(*capability)
    assert all(f".text.{name}\0".encode() in cubin for name in ("expand", "digest", "hash_pairs"))


def test_chacha_has_room_beside_hoppers_product(card, tmp_path):
    def registers(cubin, name):
        (file := tmp_path / "cubin").write_bytes(cubin)
        usage = subprocess.check_output([triton.knobs.nvidia.cuobjdump.path, "-res-usage", file], text=True)
        return -(-int(re.search(rf"{name}:\s+REG:(\d+)", usage)[1]) // 8) * 8

    # One quarter of a processor holds three of the product's nine warps, and has 512 registers a lane.
    assert 3 * registers(hopper._cubin(), "multiply") + registers(nvidia._cubin(9, 0), "expand") <= 512


@pytest.mark.parametrize("capability", CAPABILITIES[1:], ids=str)
def test_tritons_product_takes_what_the_launch_gives_it(card, monkeypatch, capability):
    card.capability, compiled, compile_for_real = capability, [], triton.compile
    monkeypatch.setattr(triton, "compile", lambda *a: compiled.append(compile_for_real(*a)) or compiled[0])
    portable._loaded_product(0, tuning._TILINGS[-1])
    ptx, needs = compiled[0].asm["ptx"], compiled[0].metadata
    assert re.findall(r"^\s+\.param \.u(\d+)", ptx, re.MULTILINE) == ["64", "64", "64", "32", "64", "64"]
    assert (needs.global_scratch_size, needs.profile_scratch_size, needs.num_ctas) == (0, 0, 1)
    assert re.search(r"mma\S*\.s8", ptx)


@pytest.mark.parametrize("capability", CAPABILITIES[4:], ids=str)
def test_the_copy_engine_is_told_what_tritons_product_expects(card, monkeypatch, capability):
    card.capability, compiled, compile_for_real = capability, [], triton.compile
    monkeypatch.setattr(triton, "compile", lambda *a: compiled.append(compile_for_real(*a)) or compiled[0])
    calls = {}
    monkeypatch.setattr(driver, "call", lambda name, *arguments: calls.setdefault(name, arguments))
    monkeypatch.setattr(driver.Kernel, "launch", lambda _, blocks, *given: calls.update(launch=given))
    a, b, out = torch.zeros(3, 256, 256, dtype=torch.int8)
    portable.multiply(a, b, out, tiling=tuning.tilings_for(CPU, is_idle=False)[-1])

    taken = re.findall(
        r"^\s+\.param .*?\.[ub](\d+) .*?(?:\[(\d+)\])?,?$", compiled[0].asm["ptx"], re.MULTILINE
    )
    given = [ctypes.sizeof(driver._as_c(argument)) for argument in calls["launch"]]
    assert given == [int(bits) // 8 * int(count or 1) for bits, count in taken]
    *_, tile, _, _, swizzle, _, _ = calls["cuTensorMapEncodeTiled"]
    expected = compiled[0].metadata.tensordesc_meta[0]
    assert (tile[::-1], swizzle) == (expected["block_size"], expected["swizzle"])
    assert compiled[0].metadata.global_scratch_size == 0


def test_a_tiling_too_wide_for_the_card_is_left_out(card):
    assert set(tuning._TILINGS) - set(tuning.tilings_for(CPU, is_idle=True)) == {Tiling(256, 8, 4)}


@pytest.fixture
def spent(card, monkeypatch):
    """The times of products on a made-up clock, by which their order is FASTEST_FIRST."""
    spent = []
    monkeypatch.setattr(tuning, "time", SimpleNamespace(perf_counter=lambda: sum(spent)))
    monkeypatch.setattr(portable, "multiply", lambda *_, tiling: spent.append(tiling.columns / tiling.stages))
    return spent


def test_each_card_is_tuned_once_and_only_while_idle(card, spent):
    assert (tuning.tilings_for(CPU, is_idle=False), spent) == (list(tuning._TILINGS), [])
    assert tuning.tilings_for(CPU, is_idle=True) == FASTEST_FIRST
    spent.clear()
    assert tuning.tilings_for(CPU, is_idle=True) == tuning.tilings_for(CPU, is_idle=False) == FASTEST_FIRST
    assert not spent
    card.uuid = "GPU-2"
    assert tuning.tilings_for(CPU, is_idle=False) == list(tuning._TILINGS)


def test_a_tuning_that_met_a_fault_is_not_kept(spent, monkeypatch):
    def failing(*operands, tiling):
        if tiling == FASTEST_FIRST[0]:
            raise OSError("No space left on device")

    with monkeypatch.context() as for_now:
        for_now.setattr(portable, "multiply", failing)
        assert tuning.tilings_for(CPU, is_idle=True) == list(tuning._TILINGS)
    assert tuning.tilings_for(CPU, is_idle=True) == FASTEST_FIRST


def test_a_tuning_lost_to_a_power_cut_is_done_again(spent, tmp_path):
    tuning.tilings_for(CPU, is_idle=True)
    [saved] = tmp_path.rglob("tilings.json")
    saved.write_text("")
    assert tuning.tilings_for(CPU, is_idle=True) == FASTEST_FIRST
