// CUDA's keywords, types and built-in functions, for g++.
#pragma once
#include "fibers.h"

#ifdef __SANITIZE_THREAD__
// The compiler does not report a struct that a call reads or writes, so no call may be left.
#define __global__ __attribute__((flatten))
#else
#define __global__
#endif
#define __device__
#define __host__
#define __constant__
#define __grid_constant__
#define __noinline__
#define __forceinline__ inline
#define __launch_bounds__(...)
#define __align__(bytes) __attribute__((aligned(bytes)))
#define threadIdx (static_cast<const emulator::Index&>(emulator::current->index))
#define blockIdx (static_cast<const emulator::Index&>(emulator::block_index))
#define blockDim (static_cast<const emulator::Index&>(emulator::block_size))
#define gridDim (static_cast<const emulator::Index&>(emulator::grid_size))

#define __builtin_assume(condition)

#define CALLER int line = __builtin_LINE()

extern "C" int printf(const char*, ...);

// Internal linkage makes the address sanitizer guard a template's shared variables too.
namespace {
namespace cuda {

using size_t = decltype(sizeof 0);
constexpr int warpSize = emulator::LANES;

#define VECTORS(name, T)                                             \
  struct alignas(2 * sizeof(T)) name##2 { T x, y; };                 \
  struct alignas(sizeof(T) < 4 ? 4 * sizeof(T) : 16) name##4 { T x, y, z, w; }; \
  INLINE name##2 make_##name##2(T x, T y) { return {x, y}; }         \
  INLINE name##4 make_##name##4(T x, T y, T z, T w) { return {x, y, z, w}; }
VECTORS(uchar, unsigned char)
VECTORS(short, short)
VECTORS(ushort, unsigned short)
VECTORS(int, int)
VECTORS(uint, unsigned)
VECTORS(longlong, long long)
VECTORS(ulonglong, unsigned long long)
VECTORS(float, float)
VECTORS(double, double)
#undef VECTORS

// Barriers and votes.

INLINE void __syncthreads(CALLER) { emulator::barrier(false, line); }
INLINE int __syncthreads_count(int predicate, CALLER) { return emulator::barrier(predicate, line); }
INLINE int __syncthreads_or(int predicate, CALLER) { return emulator::barrier(predicate, line) != 0; }
INLINE int __syncthreads_and(int predicate, CALLER) { return emulator::barrier(!predicate, line) == 0; }
INLINE void __syncwarp(unsigned mask = ~0u, CALLER) { emulator::wait_for_warp(emulator::WARP_BARRIER, mask, line); }
INLINE unsigned __ballot_sync(unsigned mask, int predicate, CALLER) { return emulator::vote(mask, predicate, line); }
INLINE int __any_sync(unsigned mask, int predicate, CALLER) { return emulator::vote(mask, predicate, line) != 0; }
INLINE int __all_sync(unsigned mask, int predicate, CALLER) { return emulator::vote(mask, !predicate, line) == 0; }
INLINE void __threadfence() {}
INLINE void __threadfence_block() {}
[[noreturn]] INLINE void __trap(CALLER) { emulator::fail("line %d: __trap()", line); }

// Shuffles. The unary plus widens small integers, as CUDA's overloads do.

template <typename T>
INLINE auto __shfl_sync(unsigned mask, T value, int source, int width = warpSize, CALLER) {
  source = (emulator::own_lane() & -width) | (source & (width - 1));
  return emulator::exchange(emulator::SHUFFLE, mask, +value, source, line);
}

template <typename T>
INLINE auto __shfl_up_sync(unsigned mask, T value, unsigned step, int width = warpSize, CALLER) {
  unsigned own = emulator::own_lane();
  step %= warpSize;
  return emulator::exchange(emulator::SHUFFLE_UP, mask, +value, own % width >= step ? own - step : own, line);
}

template <typename T>
INLINE auto __shfl_down_sync(unsigned mask, T value, unsigned step, int width = warpSize, CALLER) {
  unsigned own = emulator::own_lane();
  step %= warpSize;
  return emulator::exchange(emulator::SHUFFLE_DOWN, mask, +value, own % width + step < width ? own + step : own, line);
}

template <typename T>
INLINE auto __shfl_xor_sync(unsigned mask, T value, int flip, int width = warpSize, CALLER) {
  int own = emulator::own_lane(), source = own ^ (flip & (warpSize - 1));
  return emulator::exchange(emulator::SHUFFLE_XOR, mask, +value, source <= (own | (width - 1)) ? source : own, line);
}

// Bits.

INLINE int __popc(unsigned bits) { return __builtin_popcount(bits); }
INLINE int __popcll(unsigned long long bits) { return __builtin_popcountll(bits); }
INLINE int __ffs(int bits) { return __builtin_ffs(bits); }
INLINE int __ffsll(long long bits) { return __builtin_ffsll(bits); }
INLINE int __clz(int bits) { return bits ? __builtin_clz(bits) : 32; }
INLINE int __clzll(long long bits) { return bits ? __builtin_clzll(bits) : 64; }
INLINE unsigned __umulhi(unsigned a, unsigned b) { return emulator::Word(a) * b >> 32; }
INLINE unsigned long long __umul64hi(unsigned long long a, unsigned long long b) { return __uint128_t(a) * b >> 64; }

INLINE unsigned __funnelshift_r(unsigned low, unsigned high, unsigned shift) {
  return (emulator::Word(high) << 32 | low) >> shift % 32;
}

INLINE unsigned __funnelshift_l(unsigned low, unsigned high, unsigned shift) {
  return (emulator::Word(high) << 32 | low) << shift % 32 >> 32;
}

INLINE unsigned __byte_perm(unsigned low, unsigned high, unsigned selector) {
  emulator::Word bytes = emulator::Word(high) << 32 | low;
  auto pick = [&](int place) { return unsigned(bytes >> 8 * (selector >> 4 * place & 7) & 255) << 8 * place; };
  return pick(0) | pick(1) | pick(2) | pick(3);
}

#define BIT_CAST(name, To, From) INLINE To name(From value) { return __builtin_bit_cast(To, value); }
BIT_CAST(__double_as_longlong, long long, double)
BIT_CAST(__longlong_as_double, double, long long)
BIT_CAST(__float_as_int, int, float)
BIT_CAST(__float_as_uint, unsigned, float)
BIT_CAST(__int_as_float, float, int)
BIT_CAST(__uint_as_float, float, unsigned)
#undef BIT_CAST
INLINE int __double2hiint(double value) { return __double_as_longlong(value) >> 32; }
INLINE int __double2loint(double value) { return __double_as_longlong(value); }
INLINE double __hiloint2double(int high, int low) {
  return __longlong_as_double(emulator::Word(high) << 32 | unsigned(low));
}

// Memory. Fibers never run at once, so a plain update is atomic.

template <typename T> INLINE T __ldg(const T* address) { return *address; }
template <typename T> INLINE T __ldcs(const T* address) { return *address; }
template <typename T> INLINE T __ldcg(const T* address) { return *address; }
template <typename T> INLINE void __stcs(T* address, decltype(T()) value) { *address = value; }
template <typename T> INLINE void __stcg(T* address, decltype(T()) value) { *address = value; }
INLINE void* memcpy(void* to, const void* from, size_t bytes) { return __builtin_memcpy(to, from, bytes); }

#define TRACE_ATOMIC TRACE(trace_access(address, sizeof *address, ATOMIC, __builtin_return_address(0)))
#define ATOMIC(name, T, update) \
  UNTRACED T name(T* address, T value) { TRACE_ATOMIC; T old = *address; *address = update; return old; }
#define ORDER_ATOMICS(T)                           \
  ATOMIC(atomicMin, T, value < old ? value : old)  \
  ATOMIC(atomicMax, T, value > old ? value : old)  \
  ATOMIC(atomicAnd, T, old & value)                \
  ATOMIC(atomicOr, T, old | value)                 \
  ATOMIC(atomicXor, T, old ^ value)
#define INTEGER_ATOMICS(T)                                                                   \
  ORDER_ATOMICS(T)                                                                           \
  ATOMIC(atomicAdd, T, old + value)                                                          \
  ATOMIC(atomicExch, T, value)                                                               \
  UNTRACED T atomicCAS(T* address, T expected, T value) {                                    \
    TRACE_ATOMIC;                                                                            \
    T old = *address;                                                                        \
    if (old == expected) *address = value;                                                   \
    return old;                                                                              \
  }
INTEGER_ATOMICS(int)
INTEGER_ATOMICS(unsigned)
INTEGER_ATOMICS(unsigned long long)
ORDER_ATOMICS(long long)
ATOMIC(atomicSub, int, old - value)
ATOMIC(atomicSub, unsigned, old - value)
ATOMIC(atomicInc, unsigned, old >= value ? 0 : old + 1)
ATOMIC(atomicAdd, float, old + value)
ATOMIC(atomicAdd, double, old + value)
ATOMIC(atomicExch, float, value)
#undef INTEGER_ATOMICS
#undef ORDER_ATOMICS
#undef ATOMIC
#undef TRACE_ATOMIC

// Arithmetic. Only functions that IEEE 754 fixes are here: exp and log differ between a card and libm.

#define UNARY(name)                                                    \
  INLINE double name(double value) { return __builtin_##name(value); } \
  INLINE float name(float value) { return __builtin_##name##f(value); } \
  INLINE float name##f(float value) { return __builtin_##name##f(value); }
#define BINARY(name)                                                          \
  INLINE double name(double a, double b) { return __builtin_##name(a, b); }   \
  INLINE float name##f(float a, float b) { return __builtin_##name##f(a, b); } \
  INLINE float name(float a, float b) { return name##f(a, b); }
UNARY(fabs) UNARY(floor) UNARY(ceil) UNARY(trunc) UNARY(rint) UNARY(sqrt)
BINARY(fmin) BINARY(fmax) BINARY(copysign)
#undef UNARY
#undef BINARY
INLINE double fma(double a, double b, double c) { return __builtin_fma(a, b, c); }
INLINE double ldexp(double value, int exponent) { return __builtin_ldexp(value, exponent); }
INLINE double scalbn(double value, int exponent) { return __builtin_scalbn(value, exponent); }
INLINE double frexp(double value, int* exponent) { return __builtin_frexp(value, exponent); }
INLINE int ilogb(double value) { return __builtin_ilogb(value); }
INLINE bool isnan(double value) { return __builtin_isnan(value); }
INLINE bool isinf(double value) { return __builtin_isinf(value); }
INLINE bool isfinite(double value) { return __builtin_isfinite(value); }
INLINE bool signbit(double value) { return __builtin_signbit(value); }
INLINE int abs(int value) { return __builtin_abs(value); }
INLINE long long abs(long long value) { return __builtin_llabs(value); }
INLINE double abs(double value) { return fabs(value); }
INLINE long long llabs(long long value) { return abs(value); }
INLINE double __dadd_rn(double a, double b) { return a + b; }
INLINE double __dmul_rn(double a, double b) { return a * b; }
INLINE double __ddiv_rn(double a, double b) { return a / b; }

#define INTEGER_EXTREMES(T, A, B)                          \
  INLINE T min(A a, B b) { return (T)a < (T)b ? a : b; }   \
  INLINE T max(A a, B b) { return (T)a > (T)b ? a : b; }
#define EITHER_SIGN(T)                                \
  INTEGER_EXTREMES(T, T, T)                           \
  INTEGER_EXTREMES(unsigned T, unsigned T, unsigned T) \
  INTEGER_EXTREMES(unsigned T, T, unsigned T)         \
  INTEGER_EXTREMES(unsigned T, unsigned T, T)
#define FLOAT_EXTREMES(T, A, B)                        \
  INLINE T min(A a, B b) { return fmin(T(a), T(b)); }  \
  INLINE T max(A a, B b) { return fmax(T(a), T(b)); }
EITHER_SIGN(int) EITHER_SIGN(long) EITHER_SIGN(long long)
FLOAT_EXTREMES(float, float, float) FLOAT_EXTREMES(double, double, double)
FLOAT_EXTREMES(double, float, double) FLOAT_EXTREMES(double, double, float)
#undef FLOAT_EXTREMES
#undef EITHER_SIGN
#undef INTEGER_EXTREMES

// A card clamps a double that is out of range, and turns NaN into the lowest integer.
template <typename T>
INLINE T saturate(double whole) {
  constexpr T highest = ~0ull >> (65 - 8 * sizeof(T)), lowest = -highest - 1;
  return whole >= double(highest) ? highest : whole > double(lowest) ? T(whole) : lowest;
}

#define ROUNDINGS(suffix, rounding)                                                                     \
  INLINE int __double2int_##suffix(double value) { return saturate<int>(rounding(value)); }             \
  INLINE long long __double2ll_##suffix(double value) { return saturate<long long>(rounding(value)); }
ROUNDINGS(rn, rint) ROUNDINGS(rd, floor) ROUNDINGS(ru, ceil) ROUNDINGS(rz, trunc)
#undef ROUNDINGS
INLINE double __ll2double_rn(long long value) { return value; }
INLINE float __double2float_rn(double value) { return value; }

INLINE float __double2float_rd(double value) {
  float nearest = value;
  return nearest > value ? __builtin_nextafterf(nearest, -__builtin_inff()) : nearest;
}

INLINE float __double2float_ru(double value) { return -__double2float_rd(-value); }

}  // namespace cuda
}  // namespace

#undef CALLER
