// Finds each feature's distinct values, while there are few, and whether any is missing.
//
// sets: (features, capacity) hash sets of float64 bits, which start as EMPTY. capacity is a power of two
// above max_distinct. sizes: (features), which stops being exact once it passes max_distinct.
// A thread reads one strip of features, chosen by blockIdx.y, of its rows.
#include "hashing.cuh"
#include "table.cuh"

constexpr uint64 EMPTY = ~0ULL;

__device__ inline void insert(uint64* set, int capacity, int* size, int max_distinct, double value) {
  uint64 bits = __double_as_longlong(value + 0.0);
  uint32 place = mix(mix(bits >> 32) ^ (uint32)bits);
  for (int probe = 0; probe < capacity; ++probe, ++place) {
    uint64* held = set + (place & (capacity - 1));
    uint64 found = *held;
    if (found == bits || __ldcg(size) > max_distinct) return;
    if (found == EMPTY) found = atomicCAS(held, EMPTY, bits);
    if (found == EMPTY) atomicAdd(size, 1);
    if (found == EMPTY || found == bits) return;
  }
}

extern "C" __global__ void __launch_bounds__(256)
    survey(Block block, uint64* sets, int* sizes, uint8* has_missing, int capacity, int max_distinct) {
  int first = blockIdx.y * STRIP, count = min(STRIP, block.n_features - first);
  uint32 missing = 0;
  for (int64 row = grid_thread(); row < block.n_rows; row += grid_threads()) {
    for (int index = 0; index < count; ++index) {
      int feature = first + index;
      double value = cell_at(block, row, feature);
      if (isnan(value)) missing |= 1u << index;
      else if (sizes[feature] <= max_distinct)
        insert(sets + (int64)feature * capacity, capacity, sizes + feature, max_distinct, value);
    }
  }
  for (int index = 0; index < count; ++index)
    if (__any_sync(ALL_LANES, missing >> index & 1) && lane() == 0) has_missing[first + index] = 1;
}
