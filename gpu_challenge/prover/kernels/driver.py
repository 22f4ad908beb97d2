"""Compiling and launching on an NVIDIA card, with only its driver and the NVRTC that comes with torch.

So a host needs no CUDA toolkit and no C compiler.
"""

import ctypes
from collections.abc import Mapping
from ctypes import byref, c_char_p, c_int, c_size_t, c_uint32, c_uint64, c_void_p
from functools import cache
from pathlib import Path

import torch
from torch import Tensor

Struct = ctypes.Array[ctypes.c_char] | c_uint64

FETCHED_BYTES = 128  # Of each row, in a tile that the copy engine fetches.
_TENSOR_MAP_BYTES = 128
_MAX_DYNAMIC_SHARED_BYTES, _UINT8, _SWIZZLE_128_BYTES, _PROMOTE_128_BYTES = 8, 0, 3, 2  # From cuda.h.


class Kernel:
    """One function of a cubin, loaded into torch's context on a card."""

    def __init__(self, card: int, cubin: bytes, name: str, threads: int, shared_bytes: int = 0) -> None:
        self._context, self._function = c_void_p(), c_void_p()
        self._block = (threads, 1, 1, shared_bytes)
        device, module = c_int(), c_void_p()
        call("cuDeviceGet", byref(device), card)
        call("cuDevicePrimaryCtxRetain", byref(self._context), device)
        call("cuCtxSetCurrent", self._context)
        call("cuModuleLoadData", byref(module), cubin)
        call("cuModuleGetFunction", byref(self._function), module, name.encode())
        call("cuFuncSetAttribute", self._function, _MAX_DYNAMIC_SHARED_BYTES, shared_bytes)

    def launch(self, blocks: int, *arguments: Tensor | int | Struct | None) -> None:
        """Start it on the current stream. A tensor goes as its address, and None as a null pointer."""
        values = [_as_c(argument) for argument in arguments]
        pointers = (c_void_p * len(values))(*map(ctypes.addressof, values))
        stream = c_void_p(torch.cuda.current_stream().cuda_stream)
        call("cuCtxSetCurrent", self._context)  # A thread has none until torch works on it.
        call("cuLaunchKernel", self._function, blocks, 1, 1, *self._block, stream, pointers, None)


def _as_c(argument: Tensor | int | Struct | None) -> c_void_p | c_uint32 | Struct:
    match argument:
        case Tensor():
            return c_void_p(argument.data_ptr())
        case int():
            return c_uint32(argument)
        case None:
            return c_void_p()
    return argument


def tensor_map(matrix: Tensor, row_axes: list[tuple[int, int, int]]) -> Struct:
    """Tell the copy engine how to fetch a tile. An axis has a length, a length in the tile, and a stride."""
    room = ctypes.create_string_buffer(2 * _TENSOR_MAP_BYTES)
    aligned = -ctypes.addressof(room) % _TENSOR_MAP_BYTES
    encoded = (ctypes.c_char * _TENSOR_MAP_BYTES).from_buffer(room, aligned)
    lengths, tile_lengths, strides = zip(*row_axes, strict=True)
    rank = 1 + len(row_axes)
    layout = (
        (c_uint64 * rank)(len(matrix), *lengths),
        (c_uint64 * (rank - 1))(*strides),
        (c_uint32 * rank)(FETCHED_BYTES, *tile_lengths),
        (c_uint32 * rank)(*[1] * rank),
    )
    modes = 0, _SWIZZLE_128_BYTES, _PROMOTE_128_BYTES, 0
    call("cuTensorMapEncodeTiled", encoded, _UINT8, rank, c_void_p(matrix.data_ptr()), *layout, *modes)
    return encoded


def compile_cuda(source: Path, architecture: str, constants: Mapping[str, int]) -> bytes:
    """Return the cubin of a CUDA file, for an architecture such as `sm_86`."""
    nvrtc = ctypes.CDLL(f"libnvrtc.so.{str(torch.version.cuda).split('.')[0]}")
    defines = [f"-D{name}={value}u" for name, value in constants.items()]
    options = [option.encode() for option in (f"--gpu-architecture={architecture}", "--std=c++17", *defines)]
    program, size = c_void_p(), c_size_t()
    nvrtc.nvrtcCreateProgram(byref(program), source.read_bytes(), source.name.encode(), 0, None, None)
    try:
        if nvrtc.nvrtcCompileProgram(program, len(options), (c_char_p * len(options))(*options)):
            nvrtc.nvrtcGetProgramLogSize(program, byref(size))
            nvrtc.nvrtcGetProgramLog(program, log := ctypes.create_string_buffer(size.value))
            raise RuntimeError(f"NVRTC refused {source.name}: {log.value.decode(errors='replace')}")
        nvrtc.nvrtcGetCUBINSize(program, byref(size))
        nvrtc.nvrtcGetCUBIN(program, cubin := ctypes.create_string_buffer(size.value))
        return cubin.raw
    finally:
        nvrtc.nvrtcDestroyProgram(byref(program))


def call(function: str, *arguments: object) -> None:
    """Call the driver, and raise its error as a RuntimeError."""
    if status := getattr(_libcuda(), function)(*arguments):
        text = c_char_p()
        _libcuda().cuGetErrorString(status, byref(text))
        raise RuntimeError(f"{function} failed: {(text.value or b'unknown error').decode()}")


@cache
def _libcuda() -> ctypes.CDLL:
    return ctypes.CDLL("libcuda.so.1")
