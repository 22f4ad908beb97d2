# mypy: disable-error-code="no-untyped-def, untyped-decorator, no-untyped-call"
"""The four operations in Triton, for any GPU. `plain` says what each one does.

Sizes and streams are run-time arguments, so one compilation serves every challenge.
"""

from ctypes import c_uint64
from functools import cache
from typing import NamedTuple

import torch
import triton
import triton.language as tl
from torch import Tensor
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

from gpu_challenge.protocol import arithmetic
from gpu_challenge.protocol.shapes import LEAF_BYTES, TILE
from gpu_challenge.prover.kernels import driver

_TILE = tl.constexpr(TILE)
_TERMS = tl.constexpr(driver.FETCHED_BYTES)  # Of each sum, in one step.
_LEAF_WORDS = tl.constexpr(LEAF_BYTES // 4)
_MIX_FIRST = tl.constexpr(arithmetic.MIX_FIRST)
_MIX_SHIFT = tl.constexpr(arithmetic.MIX_SHIFT)
_MIX_SECOND = tl.constexpr(arithmetic.MIX_SECOND)
_LANES = tl.constexpr(128)  # ChaCha20 blocks, or hashes, in one program: one a thread.
_BAND = tl.constexpr(16)  # Rows of tiles worked through together, so that they share the cache.
_LEAVES_TOGETHER = tl.constexpr(2)  # They share one reading of the pass's vector.


class Tiling(NamedTuple):
    """How a product is cut up: each program's `columns` and `warps`, and the `stages` of loads under way.

    On NVIDIA's cards since Hopper, the loads can be left to the `copy_engine`.
    """

    columns: int
    warps: int
    stages: int
    copy_engine: bool = False


def expand(key: Tensor, stream: int, out: Tensor) -> None:
    _expand[(out.numel() // (64 * _LANES.value),)](key, stream, out.view(torch.int32))


def multiply(a: Tensor, b: Tensor, out: Tensor, *, tiling: Tiling) -> None:
    programs = len(a) // TILE * (len(b) // tiling.columns)
    if torch.version.cuda:
        operands = (*_described(a, TILE), *_described(b, tiling.columns)) if tiling.copy_engine else (a, b)
        kernel = _loaded_product(torch.cuda.current_device(), tiling)
        # Triton adds two pointers to scratch memory, which this kernel does not use.
        kernel.launch(programs, *operands, out, len(a), None, None)
    else:
        _multiply[(programs,)](a, b, out, len(a), tiling.columns, copy_engine=False, **_options(tiling))


def digest(leaves: Tensor, vector: Tensor, out: Tensor) -> None:
    programs = len(leaves) // _LEAVES_TOGETHER.value
    _digest[(programs,)](leaves.view(torch.int32), vector.view(torch.int32), out, num_warps=8)


def hash_pairs(children: Tensor, parents: Tensor) -> None:
    pairs = len(children) // 2
    _hash_pairs[(triton.cdiv(pairs, _LANES.value),)](children, parents, pairs)


def _described(matrix: Tensor, rows: int) -> tuple[driver.Struct | int, ...]:
    """Return the arguments that Triton makes of a tensor descriptor: its map, its shape and its strides."""
    side = len(matrix)
    return driver.tensor_map(matrix, [(side, rows, side)]), side, side, c_uint64(side), c_uint64(1)


@cache
def _loaded_product(card: int, tiling: Tiling) -> driver.Kernel:
    """Triton only compiles it, since Triton's own launcher is built with a C compiler."""
    major, minor = torch.cuda.get_device_capability(card)
    a, b = (
        f"tensordesc<i8[{rows},{_TERMS.value}]>" if tiling.copy_engine else "*i8"
        for rows in (TILE, tiling.columns)
    )
    constants = {"columns": tiling.columns, "copy_engine": tiling.copy_engine}
    signature = {"a": a, "b": b, "out": "*i8", "side": "i32"} | dict.fromkeys(constants, "constexpr")
    aligned = {(argument,): [["tt.divisibility", 16]] for argument in range(2 * tiling.copy_engine, 4)}
    source = ASTSource(_multiply, signature, constants, aligned)
    compiled = triton.compile(source, GPUTarget("cuda", 10 * major + minor, 32), _options(tiling))
    threads, shared_bytes = 32 * compiled.metadata.num_warps, compiled.metadata.shared
    most = torch.cuda.get_device_properties(card).shared_memory_per_block_optin  # type: ignore[attr-defined]
    if shared_bytes > most:
        raise triton.OutOfResources(shared_bytes, most, "shared memory")
    return driver.Kernel(card, compiled.kernel, compiled.name, threads, shared_bytes)


def _options(tiling: Tiling) -> dict[str, int]:
    return {"num_warps": tiling.warps, "num_stages": tiling.stages}


@triton.jit
def _multiply(a, b, out, side, columns: tl.constexpr, copy_engine: tl.constexpr):
    tiles = side // _TILE
    band = tl.minimum(_BAND, tiles)
    in_band = band * (side // columns)
    tile_row = tl.program_id(0) // in_band * band + tl.program_id(0) % band
    row = tl.arange(0, _TILE)
    first_column = tl.program_id(0) % in_band // band * columns
    column = first_column + tl.arange(0, columns)
    if not copy_engine:
        terms = tl.arange(0, _TERMS)
        a += (tile_row * _TILE + row[:, None]) * side + terms[None, :]
        b += column[None, :] * side + terms[:, None]
    sums = tl.zeros((_TILE, columns), tl.int32)
    for start in range(0, side, _TERMS):
        if copy_engine:
            left, right = a.load([tile_row * _TILE, start]), b.load([first_column, start]).T
        else:
            left, right = tl.load(a + start), tl.load(b + start)
        sums = tl.dot(left, right, sums, out_dtype=tl.int32)
    words = sums.to(tl.uint32) * _MIX_FIRST
    words = (words ^ (words >> _MIX_SHIFT)) * _MIX_SECOND
    place = (tile_row * tiles + column // _TILE) * _TILE * _TILE + column % _TILE
    tl.store(out + row[:, None] * _TILE + place[None, :], (words >> 24).to(tl.int8))


@triton.jit
def _digest(leaves, vector, out):
    leaf = tl.program_id(0).to(tl.int64) * _LEAVES_TOGETHER + tl.arange(0, _LEAVES_TOGETHER)
    word = tl.arange(0, _LEAF_WORDS)[None, :]
    stored = tl.load(leaves + leaf[:, None] * _LEAF_WORDS + word, eviction_policy="evict_first")
    tl.store(out + leaf, tl.sum(stored.to(tl.int64) * tl.load(vector + word).to(tl.int64), axis=1))


@triton.jit
def _rotate_left(word, bits: tl.constexpr):
    return (word << bits) | (word >> (32 - bits))


@triton.jit
def _words(value):
    return tl.full((_LANES,), value, tl.uint32)


@triton.jit
def _side_by_side(w0, w1, w2, w3, w4, w5, w6, w7):
    """Eight vectors as the columns of one matrix, in a shape that flattens to that order."""
    return tl.join(tl.join(tl.join(w0, w4), tl.join(w2, w6)), tl.join(tl.join(w1, w5), tl.join(w3, w7)))


@triton.jit
def _quarter_round(a, b, c, d):
    a += b
    d = _rotate_left(d ^ a, 16)
    c += d
    b = _rotate_left(b ^ c, 12)
    a += b
    d = _rotate_left(d ^ a, 8)
    c += d
    return a, _rotate_left(b ^ c, 7), c, d


@triton.jit
def _key_word(key, index: tl.constexpr):
    return _words(0) + tl.load(key + index).to(tl.uint32)


@triton.jit(do_not_specialize=["stream"])
def _expand(key, stream, out):
    """ChaCha20, as in RFC 8439, with the stream as the first word of the nonce."""
    block = tl.program_id(0) * _LANES + tl.arange(0, _LANES)
    s0, s1, s2, s3 = _words(0x61707865), _words(0x3320646E), _words(0x79622D32), _words(0x6B206574)
    s4, s5, s6, s7 = _key_word(key, 0), _key_word(key, 1), _key_word(key, 2), _key_word(key, 3)
    s8, s9, sa, sb = _key_word(key, 4), _key_word(key, 5), _key_word(key, 6), _key_word(key, 7)
    sc, sd, se, sf = block.to(tl.uint32), _words(0) + stream.to(tl.uint32), _words(0), _words(0)
    x0, x1, x2, x3, x4, x5, x6, x7 = s0, s1, s2, s3, s4, s5, s6, s7
    x8, x9, xa, xb, xc, xd, xe, xf = s8, s9, sa, sb, sc, sd, se, sf
    for _ in tl.static_range(10):
        x0, x4, x8, xc = _quarter_round(x0, x4, x8, xc)
        x1, x5, x9, xd = _quarter_round(x1, x5, x9, xd)
        x2, x6, xa, xe = _quarter_round(x2, x6, xa, xe)
        x3, x7, xb, xf = _quarter_round(x3, x7, xb, xf)
        x0, x5, xa, xf = _quarter_round(x0, x5, xa, xf)
        x1, x6, xb, xc = _quarter_round(x1, x6, xb, xc)
        x2, x7, x8, xd = _quarter_round(x2, x7, x8, xd)
        x3, x4, x9, xe = _quarter_round(x3, x4, x9, xe)
    even = _side_by_side(x0 + s0, x2 + s2, x4 + s4, x6 + s6, x8 + s8, xa + sa, xc + sc, xe + se)
    odd = _side_by_side(x1 + s1, x3 + s3, x5 + s5, x7 + s7, x9 + s9, xb + sb, xd + sd, xf + sf)
    words = tl.reshape(tl.join(even, odd), (_LANES, 16))
    tl.store(out + block[:, None] * 16 + tl.arange(0, 16)[None, :], words.to(tl.int32))


@triton.jit
def _blend(a, b, c, d, message, order: tl.constexpr):
    """BLAKE2s's function G. The last two hex digits of `order` name its message words."""
    a += b + tl.load(message + ((order >> 4) & 15)).to(tl.uint32)
    d = _rotate_left(d ^ a, 16)
    c += d
    b = _rotate_left(b ^ c, 20)
    a += b + tl.load(message + (order & 15)).to(tl.uint32)
    d = _rotate_left(d ^ a, 24)
    c += d
    return a, _rotate_left(b ^ c, 25), c, d


@triton.jit
def _blake_round(state, message, order: tl.constexpr):
    x0, x1, x2, x3, x4, x5, x6, x7, x8, x9, xa, xb, xc, xd, xe, xf = state
    x0, x4, x8, xc = _blend(x0, x4, x8, xc, message, order >> 56)
    x1, x5, x9, xd = _blend(x1, x5, x9, xd, message, order >> 48)
    x2, x6, xa, xe = _blend(x2, x6, xa, xe, message, order >> 40)
    x3, x7, xb, xf = _blend(x3, x7, xb, xf, message, order >> 32)
    x0, x5, xa, xf = _blend(x0, x5, xa, xf, message, order >> 24)
    x1, x6, xb, xc = _blend(x1, x6, xb, xc, message, order >> 16)
    x2, x7, x8, xd = _blend(x2, x7, x8, xd, message, order >> 8)
    x3, x4, x9, xe = _blend(x3, x4, x9, xe, message, order)
    return x0, x1, x2, x3, x4, x5, x6, x7, x8, x9, xa, xb, xc, xd, xe, xf


@triton.jit(do_not_specialize=["pairs"])
def _hash_pairs(children, parents, pairs):
    """BLAKE2s, as in RFC 7693, of messages that are exactly one 64-byte block."""
    pair = tl.program_id(0) * _LANES + tl.arange(0, _LANES)
    message = children + tl.minimum(pair, pairs - 1) * 16
    h0, h1, h2, h3 = _words(0x6A09E667), _words(0xBB67AE85), _words(0x3C6EF372), _words(0xA54FF53A)
    h4, h5, h6, h7 = _words(0x510E527F), _words(0x9B05688C), _words(0x1F83D9AB), _words(0x5BE0CD19)
    first = h0 ^ 0x01010020  # No key, and a 32-byte hash.
    x = first, h1, h2, h3, h4, h5, h6, h7, h0, h1, h2, h3, h4 ^ 64, h5, h6 ^ _words(0xFFFFFFFF), h7
    x = _blake_round(x, message, 0x0123456789ABCDEF)
    x = _blake_round(x, message, 0xEA489FD61C02B753)
    x = _blake_round(x, message, 0xB8C052FDAE367194)
    x = _blake_round(x, message, 0x7931DCBE265A40F8)
    x = _blake_round(x, message, 0x905724AFE1BC683D)
    x = _blake_round(x, message, 0x2C6A0B834D75FE19)
    x = _blake_round(x, message, 0xC51FED4A0763928B)
    x = _blake_round(x, message, 0xDB7EC13950F4862A)
    x = _blake_round(x, message, 0x6FE9B308C2D714A5)
    x = _blake_round(x, message, 0xA2847615FB9E3CD0)
    hashes = _side_by_side(first, h1, h2, h3, h4, h5, h6, h7)
    hashes ^= _side_by_side(x[0], x[1], x[2], x[3], x[4], x[5], x[6], x[7])
    hashes ^= _side_by_side(x[8], x[9], x[10], x[11], x[12], x[13], x[14], x[15])
    words = tl.reshape(hashes, (_LANES, 8)).to(tl.int32)
    tl.store(parents + pair[:, None] * 8 + tl.arange(0, 8)[None, :], words, mask=pair[:, None] < pairs)
