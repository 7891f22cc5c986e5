// Types and warp-wide building blocks that every kernel uses.
#pragma once

typedef unsigned char uint8;
typedef unsigned short uint16;
typedef unsigned int uint32;
typedef long long int64;
typedef unsigned long long uint64;

constexpr int WARP = 32;
constexpr uint32 ALL_LANES = 0xffffffffu;

extern __shared__ __align__(16) uint8 dynamic_shared[];

__device__ inline int lane() { return threadIdx.x % WARP; }
__device__ inline int warp() { return threadIdx.x / WARP; }
__device__ inline uint32 lanes_before() { return (1u << lane()) - 1; }
__device__ inline int64 grid_thread() { return (int64)blockIdx.x * blockDim.x + threadIdx.x; }
__device__ inline int64 grid_threads() { return (int64)gridDim.x * blockDim.x; }
__device__ inline double infinity() { return __longlong_as_double(0x7ff0000000000000LL); }

template <typename T>
__device__ inline T divide_up(T count, T size) { return (count + size - 1) / size; }

__device__ inline void add_to_global(int64* total, int64 value) {
  // Without this the compiler adds a path for shared memory, which is a compare-and-swap loop.
  __builtin_assume(__isGlobal(total));
  if (value != 0) atomicAdd((uint64*)total, (uint64)value);
}

// Shared memory has no native 64-bit add, so the low word's carry is passed on by hand.
__device__ inline void add_to_shared(uint32* low, uint32* high, int64 value) {
  uint32 before = atomicAdd(low, (uint32)value);
  uint32 carry = before + (uint32)value < before;
  atomicAdd(high, (uint32)(value >> 32) + carry);
}

__device__ inline int64 join_words(uint32 low, uint32 high) { return (int64)((uint64)high << 32 | low); }

template <typename T>
__device__ inline T warp_sum(T value) {
  for (int step = WARP / 2; step > 0; step /= 2) value += __shfl_xor_sync(ALL_LANES, value, step);
  return value;
}

__device__ inline int warp_min(int value) {
  for (int step = WARP / 2; step > 0; step /= 2) value = min(value, __shfl_xor_sync(ALL_LANES, value, step));
  return value;
}

__device__ inline double warp_max(double value) {
  for (int step = WARP / 2; step > 0; step /= 2) value = fmax(value, __shfl_xor_sync(ALL_LANES, value, step));
  return value;
}

// The sum over this lane and those before it.
template <typename T>
__device__ inline T warp_scan(T value) {
  for (int step = 1; step < WARP; step *= 2) {
    T earlier = __shfl_up_sync(ALL_LANES, value, step);
    if (lane() >= step) value += earlier;
  }
  return value;
}

// The sum over the threads before this one, and the block's total. Every thread must call it.
template <typename T>
__device__ inline T block_scan(T value, T& total) {
  __shared__ T warp_totals[WARP];
  T inclusive = warp_scan(value);
  __syncthreads();
  if (lane() == WARP - 1) warp_totals[warp()] = inclusive;
  __syncthreads();
  T own = lane() < blockDim.x / WARP ? warp_totals[lane()] : 0;
  T through = warp_scan(own);
  total = __shfl_sync(ALL_LANES, through, WARP - 1);
  return __shfl_sync(ALL_LANES, through - own, warp()) + inclusive - value;
}
