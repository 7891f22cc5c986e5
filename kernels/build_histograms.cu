// Sums one run of a node's rows by feature and bin, for one group of 32 byte columns or one uint16 feature.
//
// The shared table is [bin][2 words][32 columns] of 32 bits, the only width whose atomics are native. A thread
// loads one 16-byte strip of a row, and visits its bytes in an order of its own, so that a warp's 32 adds fall
// in 32 banks whatever the data. A lone strip is summed twice over, half of the rows in each half of the table.
//
// A narrow pass keeps the gradient in one word and the hessian in the other: a run has at most MAX_RUN rows, so
// neither overflows. A wide pass keeps one 64-bit channel in both. Passes are dealt out along blockIdx.z.
// A node's only run stores its sums. Several runs add theirs to a cleared histogram.
#include "histogram.cuh"

constexpr int GROUP = 2 * STRIP;
constexpr int BIN_WORDS = 2 * GROUP;

enum Pass { WIDE_GRADIENT, WIDE_HESSIAN, COUNT, NARROW_BOTH };

struct RowRun {
  const uint2* entries;
  int rows;
  int64* histogram;  // Null if the grid has more blocks than there are runs.
  bool is_alone;
};

// Every thread must call it.
__device__ inline RowRun find_run(const Work& work, int number) {
  const int* first_runs = own_first_runs(work);
  int first_new = own_tree(work).first_new, n_new = own_tree(work).size - first_new;
  if (number >= first_runs[n_new]) return {};
  int owner = find_owner(number, n_new, [&](int index) { return first_runs[index]; });
  const Node& node = own_nodes(work)[first_new + owner];
  int runs = first_runs[owner + 1] - first_runs[owner], rows = divide_up<int>(node.local_count, runs);
  int start = min((number - first_runs[owner]) * rows, (int)node.local_count);
  return {(const uint2*)row_list(work, node.depth) + node.start + start, min(rows, (int)node.local_count - start),
          histogram_at(work, node.slot), runs == 1};
}

__device__ inline int64 wide_value(const Work& work, int pass, uint32 row, bool is_by_gradient) {
  const TreeReals& reals = own_tree_reals(work);
  if (pass == COUNT) return 1;
  const double* values = pass == WIDE_GRADIENT ? work.gradients : work.hessians;
  double value = __ldg(values + own_rows(work) + row);
  if (is_by_gradient) value *= drawn_weight(squared_chance(work, derivatives_of(work, row)));
  if (pass == WIDE_GRADIENT) return wide_gradient(value, scale_of(reals.wide_gradient_unit));
  return wide_hessian(value, scale_of(reals.wide_hessian_unit));
}

__device__ inline void add_narrow(uint32* gradient, uint32* hessian, uint32 derivatives) {
  atomicAdd(gradient, (uint32)((int)derivatives >> 16));
  atomicAdd(hessian, derivatives & 0xffff);
}

// Calls `add` with the first word of each of the strip's 16 cells. Step s visits byte s ^ (lane / 2).
template <typename Add>
__device__ inline void visit_strip(uint4 strip, Add add) {
  int turn = lane() / 2;
  if (turn & 4) strip = make_uint4(strip.y, strip.x, strip.w, strip.z);
  if (turn & 8) strip = make_uint4(strip.z, strip.w, strip.x, strip.y);
  uint32 byte_order = 0x3210 ^ (turn & 3) * 0x1111;
  // The byte offsets of this lane's columns at steps 0 to 3, a byte each.
  uint32 offsets = (lane() % 2 * STRIP + turn) * 0x04040404u ^ 0x0c080400u;
  uint32 words[4] = {strip.x, strip.y, strip.z, strip.w};
#pragma unroll
  for (int word = 0; word < 4; ++word) {
    uint32 bins = __byte_perm(words[word], 0, byte_order), columns = offsets ^ word * 0x10101010u;
    // A bin takes 256 bytes, so an address is just the bin's byte above the column's.
    uint32 first_two = __byte_perm(columns, bins, 0x5140), last_two = __byte_perm(columns, bins, 0x7362);
    add((uint32*)(dynamic_shared + (first_two & 0xffff)));
    add((uint32*)(dynamic_shared + (first_two >> 16)));
    add((uint32*)(dynamic_shared + (last_two & 0xffff)));
    add((uint32*)(dynamic_shared + (last_two >> 16)));
  }
}

template <bool IS_NARROW, bool IS_BY_GRADIENT = false>
__device__ inline void sum_run(const Work& work, const Table& table, const RowRun& run, int group, int strips, int pass) {
  constexpr int ROWS_IN_FLIGHT = IS_NARROW ? 3 : IS_BY_GRADIENT ? 1 : 2;  // As many as the registers hold.
  const uint8* bins = table.rows + group * GROUP + threadIdx.x % strips * STRIP;
  int stride = blockDim.x / strips;
  if (run.rows == 0) return;
  // Entries are loaded one turn ahead of their rows, which keeps the two waits from adding up.
  uint2 upcoming[ROWS_IN_FLIGHT];
  auto load_entries = [&](int first) {
#pragma unroll
    for (int step = 0; step < ROWS_IN_FLIGHT; ++step)
      upcoming[step] = __ldg(run.entries + min(first + step * stride, run.rows - 1));
  };
  load_entries(threadIdx.x / strips);
  for (int first = threadIdx.x / strips; first < run.rows; first += ROWS_IN_FLIGHT * stride) {
    uint32 carried[ROWS_IN_FLIGHT];  // Narrow derivatives, or the row whose wide ones are wanted.
    uint4 loaded[ROWS_IN_FLIGHT];
#pragma unroll
    for (int step = 0; step < ROWS_IN_FLIGHT; ++step) {
      loaded[step] = __ldg((const uint4*)(bins + (int64)upcoming[step].x * table.row_bytes));
      carried[step] = IS_NARROW ? upcoming[step].y : upcoming[step].x;
    }
    load_entries(first + ROWS_IN_FLIGHT * stride);
#pragma unroll
    for (int step = 0; step < ROWS_IN_FLIGHT; ++step) {
      if (first + step * stride >= run.rows) break;
      int64 value = IS_NARROW ? 0 : wide_value(work, pass, carried[step], IS_BY_GRADIENT);
      visit_strip(loaded[step], [&](uint32* cell) {
        if (IS_NARROW) add_narrow(cell, cell + GROUP, carried[step]);
        else add_to_shared(cell, cell + GROUP, value);
      });
    }
  }
}

__device__ inline int64 word_sum(const uint32* words, int stride, int pass, int channel) {
  return pass == NARROW_BOTH ? (int)words[channel * stride] : join_words(words[0], words[stride]);
}

// Writes one channel of a feature's sums to the run's histogram.
struct Flusher {
  int64* sums;
  int stride, lanes;
  bool is_alone;

  __device__ Flusher(const Work& work, const Table& table, const RowRun& run, int feature, int pass, int channel)
      : sums(run.histogram + (pass == COUNT ? 2 * work.n_cells + work.first_cells[feature]
                                            : 2 * work.first_cells[feature] + channel)),
        stride(pass == COUNT ? 1 : 2),
        lanes(lanes_for(table.features[feature].bins)),
        is_alone(run.is_alone) {}

  __device__ void write(int bin, int64 sum) const {
    if (is_alone) sums[cell_of(bin, lanes) * stride] = sum;
    else add_to_global(sums + cell_of(bin, lanes) * stride, sum);
  }
};

__device__ inline bool has_channel(int pass, int channel) { return pass == NARROW_BOTH || channel == pass % 2; }

// Four lanes write one 32-byte sector: both channels of two neighbouring cells.
__device__ inline void flush_group(const Work& work, const Table& table, const RowRun& run, int group, int strips,
                                   int pass) {
  int columns = strips * STRIP, channel = threadIdx.x % 2, own = threadIdx.x / 4 % columns;
  if (group * GROUP + own >= table.n_row_columns || !has_channel(pass, channel)) return;
  Column column = table.row_columns[group * GROUP + own];
  Flusher flusher(work, table, run, column.feature, pass, channel);
  for (int offset = threadIdx.x / (4 * columns); offset < LANE_BINS; offset += blockDim.x / (4 * columns)) {
#pragma unroll 4
    for (int bin = threadIdx.x / 2 % 2 * LANE_BINS + offset; bin < column.bins; bin += 2 * LANE_BINS) {
      const uint32* words = (const uint32*)dynamic_shared + bin * BIN_WORDS + own;
      int64 other_half = strips == 1 ? word_sum(words + STRIP, GROUP, pass, channel) : 0;
      flusher.write(column.first_bin + bin, word_sum(words, GROUP, pass, channel) + other_half);
    }
  }
}

// Calls `sum` and `flush` for this block's passes, on a cleared table of `words` words.
template <typename Sum, typename Flush>
__device__ inline void run_passes(const Work& work, int words, Sum sum, Flush flush) {
  bool is_wide = own_tree(work).wide;
  for (int turn = blockIdx.z; turn < 1 + is_wide + work.counts_rows; turn += gridDim.z) {
    int pass = is_wide ? turn : turn == 0 ? NARROW_BOTH : COUNT;
    for (int index = threadIdx.x; index < divide_up(words, 4); index += blockDim.x)
      ((uint4*)dynamic_shared)[index] = make_uint4(0, 0, 0, 0);
    __syncthreads();
    sum(pass);
    __syncthreads();
    flush(pass);
    __syncthreads();
  }
}

extern "C" __global__ void __launch_bounds__(1024, 1) build_histograms(Work work, Table table) {
  int groups = divide_up(table.n_row_columns, GROUP), group = blockIdx.x % groups;
  RowRun run = find_run(work, blockIdx.x / groups);
  if (!run.histogram) return;
  int strips = table.n_row_columns - group * GROUP > STRIP ? 2 : 1;
  auto sum = [&](int pass) {
    if (pass == NARROW_BOTH) sum_run<true>(work, table, run, group, strips, pass);
    else if (work.gradient_share) sum_run<false, true>(work, table, run, group, strips, pass);
    else sum_run<false>(work, table, run, group, strips, pass);
  };
  run_passes(work, table.row_columns[group * GROUP].group_bins * BIN_WORDS, sum,
             [&](int pass) { flush_group(work, table, run, group, strips, pass); });
}

// For the uint16 features from `first_place` on, whose bins fit in a shared table of [2 words][bin].
extern "C" __global__ void __launch_bounds__(1024, 1)
    build_uint16_histograms(Work work, Table table, int first_place, int n_places) {
  int place = first_place + blockIdx.x % n_places, feature = table.uint16_features[place],
      bins = table.features[feature].bins;
  RowRun run = find_run(work, blockIdx.x / n_places);
  if (!run.histogram) return;
  uint32* words = (uint32*)dynamic_shared;
  auto sum = [&](int pass) {
#pragma unroll 4
    for (int index = threadIdx.x; index < run.rows; index += blockDim.x) {
      uint2 entry = __ldg(run.entries + index);
      uint32* cell = words + __ldg(table.uint16_columns + place * table.n_rows + entry.x);
      if (pass == NARROW_BOTH) add_narrow(cell, cell + bins, entry.y);
      else add_to_shared(cell, cell + bins, wide_value(work, pass, entry.x, work.gradient_share > 0));
    }
  };
  run_passes(work, 2 * bins, sum, [&](int pass) {
    int channel = threadIdx.x % 2;
    if (!has_channel(pass, channel)) return;
    Flusher flusher(work, table, run, feature, pass, channel);
    for (int bin = threadIdx.x / 2; bin < bins; bin += blockDim.x / 2)
      flusher.write(bin, word_sum(words + bin, bins, pass, channel));
  });
}

// Sparse features, and the first `n_places` uint16 ones, have too many bins for shared memory. A thread adds its rows'
// cells straight to the cleared histogram. The blocks along z share a run.
extern "C" __global__ void __launch_bounds__(256, 4) scatter_histograms(Work work, Table table, int n_places) {
  RowRun run = find_run(work, blockIdx.x);
  bool is_wide = own_tree(work).wide;
  for (int index = blockIdx.z * blockDim.x + threadIdx.x; index < run.rows; index += gridDim.z * blockDim.x) {
    uint2 entry = run.entries[index];
    int64 row = entry.x;
    int64 gradient = is_wide ? wide_value(work, WIDE_GRADIENT, row, work.gradient_share > 0) : (int)entry.y >> 16;
    int64 hessian = is_wide ? wide_value(work, WIDE_HESSIAN, row, work.gradient_share > 0) : entry.y & 0xffff;
    auto add = [&](int feature, int bin) {
      int64 cell = work.first_cells[feature] + cell_of(bin, lanes_for(table.features[feature].bins));
      add_to_global(run.histogram + 2 * cell, gradient);
      add_to_global(run.histogram + 2 * cell + 1, hessian);
      add_to_global(run.histogram + 2 * work.n_cells + cell, work.counts_rows);
    };
    for (int place = 0; place < n_places; ++place)
      add(table.uint16_features[place], table.uint16_columns[place * table.n_rows + row]);
    if (table.row_starts)
      for (int64 stored = table.row_starts[row]; stored < table.row_starts[row + 1]; ++stored)
        add(table.sparse_features[stored], table.sparse_bins[stored]);
  }
}
