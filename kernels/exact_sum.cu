// `exact_sum` of gpugbdt/arithmetic/fixed_point.py: the sum of each series of (series, size) values, the same in any order.
//
// blockIdx.y is the series, and a thread owns every grid-th value. `largest` and `totals` start as zeros.
// A value takes at most `bits` bits, which the launcher chooses so that a total stays within 2^62.
#include "fixed_point.cuh"

extern "C" __global__ void find_largest(const double* values, int64 size, double* largest) {
  uint64 own = 0;
  for (int64 place = grid_thread(); place < size; place += grid_threads())
    own = max(own, magnitude(values[blockIdx.y * size + place]));
  raise_to(largest + blockIdx.y, own);
}

extern "C" __global__ void sum_units(const double* values, int64 size, const double* largest, int bits, int64* totals) {
  double scale = scale_of(unit_for(largest[blockIdx.y], bits));
  int64 own = 0, total;
  for (int64 place = grid_thread(); place < size; place += grid_threads())
    own += __double2ll_rn(values[blockIdx.y * size + place] * scale);
  block_scan(own, total);
  if (threadIdx.x == 0) add_to_global(totals + blockIdx.y, total);
}

extern "C" __global__ void write_sums(const double* largest, int bits, const int64* totals, double* sums) {
  if (threadIdx.x == 0) sums[blockIdx.y] = totals[blockIdx.y] * unit_for(largest[blockIdx.y], bits);
}
