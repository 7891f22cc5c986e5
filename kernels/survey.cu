// Finds each feature's distinct values while there are few, those at its two ends, and whether any is missing.
//
// sets: (features, capacity) hash sets of float64 bits, which start as EMPTY. capacity is a power of two
// above max_distinct. sizes: (features), which stops being exact once it passes max_distinct.
// ends: (features, 2, END_VALUES) ascending keys, which start as EMPTY: of the lowest distinct values, and of the
// lowest negated ones.
// A thread reads one strip of features, chosen by blockIdx.y, of its rows.
#include "hashing.cuh"
#include "table.cuh"

constexpr uint64 EMPTY = ~0ULL;
constexpr int END_VALUES = 16;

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

// Integers in the order of the values, all below EMPTY.
__device__ inline uint64 key_of(double value) {
  int64 bits = __double_as_longlong(value + 0.0);
  return bits < 0 ? ~bits : bits | 1ULL << 63;
}

// Each place keeps the least key that reaches it and passes the others on, so the order of threads cannot matter.
// A place only ever falls, so a stale read at worst sends a key on to a fresh one.
__device__ inline void keep_lowest(uint64* lowest, uint64 key) {
  if (key >= lowest[END_VALUES - 1]) return;
  for (int place = 0; place < END_VALUES; ++place) {
    uint64 held = lowest[place];
    if (held > key) held = __ldcg(lowest + place);
    if (held > key) held = atomicMin(lowest + place, key);
    if (held == key) return;
    key = max(held, key);
  }
}

extern "C" __global__ void __launch_bounds__(256)
    survey(Block block, uint64* sets, int* sizes, uint64* ends, uint8* has_missing, int capacity, int max_distinct,
           int finds_ends) {
  int first = blockIdx.y * STRIP, count = min(STRIP, block.n_features - first);
  uint32 missing = 0;
  for (int64 row = grid_thread(); row < block.n_rows; row += grid_threads()) {
    for (int index = 0; index < count; ++index) {
      int feature = first + index;
      double value = cell_at(block, row, feature);
      if (isnan(value)) {
        missing |= 1u << index;
        continue;
      }
      for (int end = 0; end < 2 * finds_ends; ++end)
        keep_lowest(ends + ((int64)feature * 2 + end) * END_VALUES, key_of(end ? -value : value));
      if (sizes[feature] <= max_distinct)
        insert(sets + (int64)feature * capacity, capacity, sizes + feature, max_distinct, value);
    }
  }
  for (int index = 0; index < count; ++index)
    if (__any_sync(ALL_LANES, missing >> index & 1) && lane() == 0) has_missing[first + index] = 1;
}
