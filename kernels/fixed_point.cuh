// gpugbdt/arithmetic/fixed_point.py, for single values.
#pragma once
#include "common.cuh"

constexpr int NARROW_BITS = 15;
constexpr int NARROW_MAX = (1 << NARROW_BITS) - 1;
constexpr int MAX_RUN = (1 << 16) - 1;
constexpr int MAX_NARROW_RATIO = 1 << 10;
constexpr int MIN_EXPONENT = -900;
constexpr int EXPONENT_BIAS = 1023;

__device__ inline int exponent_of(double value) { return (__double2hiint(value) >> 20 & 0x7ff) - EXPONENT_BIAS; }

__device__ inline double power_of_two(int exponent) {
  return __longlong_as_double((int64)(exponent + EXPONENT_BIAS) << 52);
}

// Non-negative doubles order as their bits do, with NaN on top, where a later check finds it.
__device__ inline uint64 magnitude(double value) { return __double_as_longlong(value) & ~(1ULL << 63); }

__device__ inline void raise_to(double* largest, uint64 bits) {
  for (int step = WARP / 2; step > 0; step /= 2) bits = max(bits, __shfl_xor_sync(ALL_LANES, bits, step));
  if (lane() == 0 && bits > __ldcg((uint64*)largest)) atomicMax((uint64*)largest, bits);
}

__device__ inline double unit_for(double largest, int bits) {
  return power_of_two(min(max(exponent_of(largest) + 1, MIN_EXPONENT), EXPONENT_BIAS) - bits);
}

// The exact reciprocal of a unit.
__device__ inline double scale_of(double unit) { return power_of_two(-exponent_of(unit)); }

__device__ inline int narrow_value(double value, double scale, uint32 noise) {
  return min(__double2int_rd(value * scale + noise * (1.0 / (1 << 16))), NARROW_MAX);
}

__device__ inline int64 wide_gradient(double gradient, double scale) { return __double2ll_rn(gradient * scale); }

__device__ inline int64 wide_hessian(double hessian, double scale) {
  return max(__double2ll_rn(hessian * scale), 1LL);
}
