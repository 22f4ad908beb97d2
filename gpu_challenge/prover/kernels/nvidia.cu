// ChaCha20, the leaves' digests and BLAKE2s. nvidia.py defines LANES, READERS, LEAVES_TOGETHER and LEAF_BYTES.

using u32 = unsigned int;
using u64 = unsigned long long;

// Half a quarter round, which the two ciphers share. Quarters 0 to 3 are columns, and 4 to 7 diagonals.
__device__ __forceinline__ void stir(u32 (&x)[16], u32 quarter, u32 word, u32 d_turn, u32 b_turn) {
  u32 column = quarter % 4, slant = quarter / 4;
  u32 &a = x[column], &b = x[4 + (column + slant) % 4];
  u32 &c = x[8 + (column + 2 * slant) % 4], &d = x[12 + (column + 3 * slant) % 4];
  a += b + word;
  d = __funnelshift_l(d ^ a, d ^ a, d_turn);
  c += d;
  b = __funnelshift_l(b ^ c, b ^ c, b_turn);
}

// As in RFC 8439, with the stream as the first word of the nonce. With 32 registers it fits beside a product.
extern "C" __global__ void expand(const u32* key, u32 stream, uint4* out) {
  u32 start[16] = {0x61707865, 0x3320646E, 0x79622D32, 0x6B206574, key[0], key[1], key[2], key[3],
                   key[4], key[5], key[6], key[7], blockIdx.x * LANES + threadIdx.x, stream, 0, 0};
  u32 x[16];
#pragma unroll
  for (u32 i = 0; i < 16; i++) x[i] = start[i];
#pragma unroll
  for (u32 quarter = 0; quarter < 80; quarter++) {
    stir(x, quarter % 8, 0, 16, 12);
    stir(x, quarter % 8, 0, 8, 7);
  }
#pragma unroll
  for (u32 i = 0; i < 16; i++) x[i] += start[i];

  // The threads trade their bytes, so that neighbours store side by side. The padding spreads them over banks.
  __shared__ uint4 traded[4][LANES + 2];
#pragma unroll
  for (u32 i = 0; i < 4; i++) traded[i][threadIdx.x] = {x[4 * i], x[4 * i + 1], x[4 * i + 2], x[4 * i + 3]};
  __syncthreads();
#pragma unroll
  for (u32 i = 0; i < 4; i++) {
    u32 at = i * LANES + threadIdx.x;
    out[blockIdx.x * 4 * LANES + at] = traded[at % 4][at / 4];
  }
}

__device__ __forceinline__ u64 inner_product(int4 a, int4 b) {
  return u64(1ll * a.x * b.x) + u64(1ll * a.y * b.y) + u64(1ll * a.z * b.z) + u64(1ll * a.w * b.w);
}

// Asking for only four blocks on a processor leaves the registers to have many reads under way.
extern "C" __global__ void __launch_bounds__(READERS, 4) digest(const int4* leaves, const int4* vector, u64* out) {
  constexpr u32 QUADS = LEAF_BYTES / 16, READS = QUADS / READERS, WARPS = READERS / 32;
  u64 first = u64(blockIdx.x) * LEAVES_TOGETHER;
  leaves += first * QUADS + threadIdx.x;

  // Plain reads: with a hint to stream them past the cache, an H100 is 2.5% slower.
  int4 stored[LEAVES_TOGETHER][READS];
#pragma unroll
  for (u32 i = 0; i < LEAVES_TOGETHER * READS; i++) stored[i / READS][i % READS] = leaves[i * READERS];

  __shared__ u64 parts[LEAVES_TOGETHER][WARPS];
  u64 sums[LEAVES_TOGETHER] = {};
#pragma unroll
  for (u32 i = 0; i < READS; i++) {
    int4 weights = vector[i * READERS + threadIdx.x];
    for (u32 leaf = 0; leaf < LEAVES_TOGETHER; leaf++) sums[leaf] += inner_product(stored[leaf][i], weights);
  }
#pragma unroll
  for (u32 leaf = 0; leaf < LEAVES_TOGETHER; leaf++) {
    for (u32 apart = 16; apart; apart /= 2) sums[leaf] += __shfl_xor_sync(~0u, sums[leaf], apart);
    if (threadIdx.x % 32 == 0) parts[leaf][threadIdx.x / 32] = sums[leaf];
  }
  __syncthreads();
  if (threadIdx.x < LEAVES_TOGETHER) {
    u64 sum = 0;
    for (u32 warp = 0; warp < WARPS; warp++) sum += parts[threadIdx.x][warp];
    out[first + threadIdx.x] = sum;
  }
}

// As in RFC 7693, of messages that are exactly one 64-byte block.
extern "C" __global__ void hash_pairs(const uint4* children, uint4* parents, u32 pairs) {
  // A hex digit for each message word, in the order that a round takes them.
  constexpr u64 ORDERS[] = {0x0123456789ABCDEF, 0xEA489FD61C02B753, 0xB8C052FDAE367194, 0x7931DCBE265A40F8,
                            0x905724AFE1BC683D, 0x2C6A0B834D75FE19, 0xC51FED4A0763928B, 0xDB7EC13950F4862A,
                            0x6FE9B308C2D714A5, 0xA2847615FB9E3CD0};
  constexpr u32 IV[] = {0x6A09E667, 0xBB67AE85, 0x3C6EF372, 0xA54FF53A,
                        0x510E527F, 0x9B05688C, 0x1F83D9AB, 0x5BE0CD19};
  constexpr u32 NO_KEY_32_BYTES = 0x01010020;
  u32 pair = blockIdx.x * LANES + threadIdx.x;
  if (pair >= pairs) return;

  u32 message[16], x[16];
#pragma unroll
  for (u32 i = 0; i < 16; i += 4) {
    uint4 words = children[pair * 4 + i / 4];
    message[i] = words.x, message[i + 1] = words.y, message[i + 2] = words.z, message[i + 3] = words.w;
  }
#pragma unroll
  for (u32 i = 0; i < 16; i++) x[i] = IV[i % 8];
  x[0] ^= NO_KEY_32_BYTES, x[12] ^= 64, x[14] ^= ~0u;
#pragma unroll
  for (u32 quarter = 0; quarter < 80; quarter++) {
    u32 digits = ORDERS[quarter / 8] >> (56 - quarter % 8 * 8);
    stir(x, quarter % 8, message[digits >> 4 & 15], 16, 20);
    stir(x, quarter % 8, message[digits & 15], 24, 25);
  }
#pragma unroll
  for (u32 i = 0; i < 8; i++) x[i] ^= x[i + 8] ^ IV[i];
  parents[pair * 2] = {x[0] ^ NO_KEY_32_BYTES, x[1], x[2], x[3]};
  parents[pair * 2 + 1] = {x[4], x[5], x[6], x[7]};
}
