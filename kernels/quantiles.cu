// Every group's weighted quantile at once, by finding its bits from the top, a digit at a time.
// blockIdx.y is the output. Masses add up to at most 2^62, so no count overflows.
// `values` and `groups` are (outputs, rows), with -1 for a row in no group. `masses` is (rows), and is read
// only if `is_weighted`.
#include "loss_formulas.cuh"

// What is known of one group's quantile. It starts as zeros.
struct Search {
  int64 found;  // The digits so far, shifted up to make room for the next. In the end, the whole key.
  int64 rank;  // The mass still to be passed among the rows that share those digits. 0 for an empty group.
  int64 is_tie;  // Whether the share is met exactly, so that the next value counts too.
};

// Integers in the order of the values.
__device__ inline int64 key_of(double value) {
  int64 size = __double_as_longlong(fabs(value));
  return value < 0 ? -size : size;
}

__device__ inline double value_of(int64 key) {
  return key < 0 ? -__longlong_as_double(-key) : __longlong_as_double(key);
}

// Rows crowd into a few cells of a large table, so each block keeps the cells that it meets first in
// shared memory, and adds only the others to the table directly.
constexpr int CACHE_BITS = 11;
constexpr int CACHED_CELLS = 1 << CACHE_BITS;
constexpr uint32 NO_CELL = 0xffffffffu;

struct CellCache {
  uint32 cells[CACHED_CELLS];
  uint32 low[CACHED_CELLS];
  uint32 high[CACHED_CELLS];
};

__device__ inline void clear(CellCache& cache) {
  for (int place = threadIdx.x; place < CACHED_CELLS; place += blockDim.x) {
    cache.cells[place] = NO_CELL;
    cache.low[place] = cache.high[place] = 0;
  }
  __syncthreads();
}

__device__ inline void add(CellCache& cache, int64* table, int64 cell, int64 value) {
  if (cell >= NO_CELL) return add_to_global(table + cell, value);
  int place = (uint32)cell * 0x9E3779B1u >> (32 - CACHE_BITS);
  uint32 owner = atomicCAS(&cache.cells[place], NO_CELL, (uint32)cell);
  if (owner == NO_CELL || owner == cell) {
    add_to_shared(&cache.low[place], &cache.high[place], value);
  } else {
    add_to_global(table + cell, value);
  }
}

__device__ inline void flush(CellCache& cache, int64* table) {
  __syncthreads();
  for (int place = threadIdx.x; place < CACHED_CELLS; place += blockDim.x) {
    if (cache.cells[place] != NO_CELL) {
      add_to_global(table + cache.cells[place], join_words(cache.low[place], cache.high[place]));
    }
  }
}

// Adds to (outputs, groups, 2^bits) counts the mass of each next digit, among the rows that are still
// candidates. `candidates` has a bit for each of those, in whole words for each output, so that the later
// passes, in which almost none is left, read almost nothing. A warp owns every grid-th group of 32 words.
extern "C" __global__ void count_digits(const double* values, const int* groups, const int64* masses, int is_weighted,
                                        int64 n_rows, int64 n_groups, const Search* searches, int shift, int bits,
                                        uint32* candidates, int64* counts) {
  __shared__ CellCache cache;
  clear(cache);
  bool is_first = shift + bits == 64;
  int64 n_words = divide_up<int64>(n_rows, WARP), first_cell = blockIdx.y * n_rows;
  searches += blockIdx.y * n_groups;
  candidates += blockIdx.y * n_words;
  counts += blockIdx.y * n_groups << bits;
  for (int64 first_word = grid_thread() - lane(); first_word < n_words; first_word += grid_threads()) {
    bool has_word = first_word + lane() < n_words;
    uint32 own_word = !has_word ? 0 : is_first ? ALL_LANES : candidates[first_word + lane()];
    for (uint32 pending = __ballot_sync(ALL_LANES, own_word != 0); pending; pending &= pending - 1) {
      int source = __ffs(pending) - 1;
      int64 row = (first_word + source) * WARP + lane();
      bool stays = (__shfl_sync(ALL_LANES, own_word, source) >> lane() & 1) && row < n_rows;
      if (stays) {
        int group = groups[first_cell + row];
        int64 top = key_of(values[first_cell + row]) >> shift;
        uint64 lowest = is_first || group < 0 ? -(1LL << (bits - 1)) : searches[group].found;
        uint64 digit = (uint64)top - lowest;
        stays = group >= 0 && digit >> bits == 0;
        if (stays) add(cache, counts, ((int64)group << bits) + digit, is_weighted ? masses[row] : 1);
      }
      uint32 word = __ballot_sync(ALL_LANES, stays);
      if (lane() == source) own_word = word;
    }
    if (has_word) candidates[first_word + lane()] = own_word;
  }
  flush(cache, counts);
}

// Chooses each group's next digit from its counts, and zeroes them. A warp owns a group.
extern "C" __global__ void choose_digits(int64* counts, const double* levels, int64 n_groups, int shift, int bits,
                                         Search* searches) {
  int64 group = grid_thread() / WARP;
  if (group >= n_groups) return;
  group += blockIdx.y * n_groups;
  counts += group << bits;
  int radix = 1 << bits;
  Search search = searches[group];
  if (shift + bits == 64) {
    int64 total = 0;
    for (int digit = lane(); digit < radix; digit += WARP) total += counts[digit];
    total = warp_sum(total);
    double share = levels[blockIdx.y] * (double)total;
    search.found = -(radix / 2);
    search.rank = min(max((int64)ceil(share), 1LL), total);
    search.is_tie = min((int64)(floor(share) + 1.0), total) > search.rank;
  }
  if (search.rank == 0) return;

  int64 before = 0, passed = 0, reached = 0;
  int chosen = 0;
  for (int first = 0; first < radix; first += WARP) {
    int digit = first + lane();
    int64 count = digit < radix ? counts[digit] : 0;
    if (count) counts[digit] = 0;
    int64 through = before + warp_scan(count);
    chosen += __popc(__ballot_sync(ALL_LANES, through < search.rank));
    if (through < search.rank) passed += count;
    if (through - count < search.rank) reached += count;
    before = __shfl_sync(ALL_LANES, through, WARP - 1);
  }
  passed = warp_sum(passed);
  reached = warp_sum(reached);
  search.found = (search.found + chosen) * (shift ? radix : 1);
  if (shift == 0 && reached > search.rank) search.is_tie = 0;
  search.rank -= passed;
  if (lane() == 0) searches[group] = search;
}

// Raises (outputs, groups) `negated` to minus the least key above each tied group's own.
extern "C" __global__ void find_next(const double* values, const int* groups, const int64* masses, int is_weighted,
                                     int64 n_rows, int64 n_groups, const Search* searches, int64* negated) {
  for (int64 row = grid_thread(); row < n_rows; row += grid_threads()) {
    int64 cell = blockIdx.y * n_rows + row, group = groups[cell];
    if (group < 0) continue;
    group += blockIdx.y * n_groups;
    if (!searches[group].is_tie) continue;
    int64 key = key_of(values[cell]);
    // A stale read only costs a needless atomic.
    if (key > searches[group].found && -key > __ldcg(negated + group) && (!is_weighted || masses[row])) {
      atomicMax(negated + group, -key);
    }
  }
}

extern "C" __global__ void write_quantiles(const Search* searches, const int64* negated, int64 size,
                                           double* quantiles) {
  int64 group = grid_thread();
  if (group >= size) return;
  Search search = searches[group];
  quantiles[group] = 0.5 * (value_of(search.found) + value_of(search.is_tie ? -negated[group] : search.found));
}

// Adds each row's clipped deviation from its group's centre to (outputs, groups) sums, in units of mass.
extern "C" __global__ void clipped_sums(const double* values, const int* groups, const int64* masses, int is_weighted,
                                        int64 n_rows, int64 n_groups, const double* centres, const double* bounds,
                                        double scale, int64* sums) {
  __shared__ CellCache cache;
  clear(cache);
  centres += blockIdx.y * n_groups;
  sums += blockIdx.y * n_groups;
  for (int64 row = grid_thread(); row < n_rows; row += grid_threads()) {
    int64 cell = blockIdx.y * n_rows + row, group = groups[cell];
    if (group < 0) continue;
    double share = clip((values[cell] - centres[group]) / bounds[blockIdx.y], 1.0);
    add(cache, sums, group, __double2ll_rn(share * ((is_weighted ? (double)masses[row] : 1.0) * scale)));
  }
  flush(cache, sums);
}
