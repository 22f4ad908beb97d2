// Stands in for libcuda on an RTX 4090. It takes real cubins, but cannot run them: it runs nvidia.cu itself,
// with a thread of the host for each of the card's. For Triton's product it has a plain loop.
#include <barrier>
#include <cstring>
#include <functional>
#include <string>
#include <thread>
#include <vector>

#define __device__
#define __global__
#define __forceinline__ inline
#define __launch_bounds__(...)
#define __shared__ static
struct alignas(16) int4 { int x, y, z, w; };
struct alignas(16) uint4 { unsigned x, y, z, w; };
thread_local struct { unsigned x; } threadIdx, blockIdx;
static std::barrier<>* block;

static void __syncthreads() { block->arrive_and_wait(); }
static unsigned __funnelshift_l(unsigned low, unsigned high, unsigned n) { return high << n | low >> (32 - n); }
static unsigned long long __shfl_xor_sync(unsigned, unsigned long long value, unsigned apart) {
  static unsigned long long offered[1024];
  offered[threadIdx.x] = value;
  __syncthreads();
  value = offered[threadIdx.x ^ apart];
  __syncthreads();
  return value;
}

#include "nvidia.cu"

enum { SUCCESS, INVALID_VALUE, INVALID_IMAGE = 200, INVALID_CONTEXT, NOT_FOUND = 500 };
struct Function { std::string name; int shared_bytes; };
thread_local void* context;

static void run(unsigned blocks, unsigned threads, std::function<void()> kernel) {
  std::barrier<> barrier(threads);
  block = &barrier;
  std::vector<std::jthread> all;
  for (unsigned thread = 0; thread < threads; thread++)
    all.emplace_back([&, thread] {
      for (threadIdx.x = thread, blockIdx.x = 0; blockIdx.x < blocks; blockIdx.x++) kernel(), __syncthreads();
    });
}

static void multiply(const signed char* a, const signed char* b, char* out, u32 side) {
  for (u32 row = 0; row < side; row++)
    for (u32 column = 0; column < side; column++) {
      u32 sum = 0, tile = row / TILE * (side / TILE) + column / TILE;
      for (u32 term = 0; term < side; term++) sum += a[row * side + term] * b[column * side + term];
      sum *= MIX_FIRST;
      out[(tile * TILE + row % TILE) * TILE + column % TILE] = (sum ^ sum >> MIX_SHIFT) * MIX_SECOND >> 24;
    }
}

struct Argument {
  void* at;
  template <class Type> operator Type() const { return *(Type*)at; }
};

extern "C" {
int cuGetErrorString(int status, const char** text) {
  *text = status == INVALID_VALUE ? "invalid argument" : status == INVALID_CONTEXT ? "invalid device context" : 0;
  return SUCCESS;
}
int cuDeviceGet(int* device, int index) { return *device = index, SUCCESS; }
int cuDevicePrimaryCtxRetain(void** primary, int) { return *primary = &block, SUCCESS; }
int cuCtxSetCurrent(void* given) { return context = given, SUCCESS; }
int cuModuleLoadData(void**, const char* image) {
  return context != &block ? INVALID_CONTEXT : memcmp(image, "\177ELF", 4) ? INVALID_IMAGE : SUCCESS;
}
int cuModuleGetFunction(Function** function, void*, const char* name) {
  return *function = new Function{name, 48 << 10}, SUCCESS;
}
int cuFuncSetAttribute(Function* function, int attribute, int bytes) {
  if (attribute != 8 || bytes > 99 << 10) return INVALID_VALUE;
  return function->shared_bytes = bytes, SUCCESS;
}
int cuLaunchKernel(Function* function, unsigned blocks, unsigned y, unsigned z, unsigned threads, unsigned rows,
                   unsigned layers, int shared_bytes, void*, Argument* given, void* extra) {
  if (context != &block) return INVALID_CONTEXT;
  if (!blocks || y * z * rows * layers != 1 || shared_bytes > function->shared_bytes || extra) return INVALID_VALUE;
  if (function->name == "expand") run(blocks, threads, [&] { expand(given[0], given[1], given[2]); });
  else if (function->name == "digest") run(blocks, threads, [&] { digest(given[0], given[1], given[2]); });
  else if (function->name == "hash_pairs") run(blocks, threads, [&] { hash_pairs(given[0], given[1], given[2]); });
  else if (function->name == "_multiply") multiply(given[0], given[1], given[2], given[3]);
  else return NOT_FOUND;
  return SUCCESS;
}
}
