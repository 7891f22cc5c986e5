// The state of a fit. gpugbdt/backends/workspace.py describes the records and the rules.
// In the kernels that grow trees, blockIdx.y is the output whose tree a block works on.
#pragma once
#include "fixed_point.cuh"
#include "formulas.cuh"
#include "hashing.cuh"
#include "table.cuh"

enum FusedLoss { NONE, SQUARED_ERROR, LOGISTIC, SOFTMAX };

struct Node {
  int64 left;
  int64 feature;
  int64 bin;
  int64 missing_left;
  int64 leaf_count;
  int64 leaf_gradient;
  int64 leaf_hessian;
  int64 parent;
  int64 depth;
  int64 key;
  int64 rank;
  int64 count;
  int64 gradient;
  int64 hessian;
  int64 left_gradient;
  int64 left_hessian;
  int64 local_count;
  int64 start;
  int64 built;
  int64 lock;
  int64 slot;
};

struct NodeReals {
  double gain;
  double value;
  double cover;
  double lower;
  double upper;
};

struct Tree {
  int64 round;
  int64 key;
  int64 wide;
  int64 size;
  int64 first_new;
  int64 cursor;
  int64 ranked;
  int64 rows;
  int64 narrow_gradient;
  int64 narrow_hessian;
  int64 narrow_magnitude;
  int64 narrow_square;
  int64 wide_gradient;
  int64 wide_hessian;
};

constexpr int FIRST_TOTAL = 7;  // Where `rows` is among a tree's fields.

struct TreeReals {
  double max_gradient;
  double max_hessian;
  double gradient_unit;
  double hessian_unit;
  double wide_gradient_unit;
  double wide_hessian_unit;
  double level_cost;
  double chance_per_gradient;
  double chance_per_hessian;
};

// A sampled row in a row list. Its narrow derivatives travel with it, so histograms read them in order.
struct __align__(8) Entry {
  uint32 row;
  uint32 derivatives;  // The gradient in the high half, the hessian in the low.
};

// A node that the latest step expanded.
struct __align__(16) Expansion {
  uint64 moved;  // Rows handed to the left child so far in the low half, to the right child in the high.
  int parent;
  int first_tile;
};

// A split in best-first order.
struct __align__(16) Ranked {
  double gain;
  uint32 key;
  int node;
};

struct Work {
  Node* nodes;
  NodeReals* node_reals;
  uint32* categories;
  Tree* trees;
  TreeReals* tree_reals;
  double* scores;
  double* gradients;
  double* hessians;
  const double* targets;
  const double* weights;
  const int64* monotone;
  const int64* interaction_sets;
  Entry* entries;  // (2, outputs, rows): a node's rows are in the list of its depth's parity.
  int* leaves;  // (outputs, rows), in the memory of the entries, which are dead by then.
  uint64* sampled;  // (outputs): the length of the root's list.
  Expansion* expansions;  // (outputs, max_width + 1)
  Ranked* ranking;  // (outputs, 2, max_splits): the ranking, and room to merge into.
  int* first_runs;  // (outputs, 2 * max_width + 1): where each new node's runs of rows begin.
  int64* histograms;  // (outputs, slots, slot_words)
  const int64* first_cells;  // (features)
  int64 n_cells;
  int64 slot_words;
  int64 n_rows;
  const int64* row_numbers;  // (rows): places among the rows of all workers, or null if they count from 0.
  int64 target_stride;
  int64 capacity;
  int64 sample_below;
  double gradient_share;
  double reg_lambda;
  double reg_alpha;
  double min_child_weight;
  double max_step;
  double category_smoothing;
  double category_penalty;
  uint32 seed;
  int max_depth;
  int max_splits;
  int min_samples_split;
  int min_samples_leaf;
  int tree_features;
  int node_features;
  int draws_cuts;
  int n_trees;
  int category_words;
  int interaction_words;
  int wide_bits;
  int always_wide;
  int is_bounded;
  int counts_rows;
  int is_distributed;
  int slots;
  int max_width;
};

// Rows that one block of `partition_rows` or `quantize_gradients` takes at a time.
constexpr int TILE_THREADS = 256;
constexpr int ROWS_PER_THREAD = 8;
constexpr int TILE_ROWS = TILE_THREADS * ROWS_PER_THREAD;

__device__ inline Tree& own_tree(const Work& work) { return work.trees[blockIdx.y]; }
__device__ inline TreeReals& own_tree_reals(const Work& work) { return work.tree_reals[blockIdx.y]; }
__device__ inline Node* own_nodes(const Work& work) { return work.nodes + blockIdx.y * work.capacity; }
__device__ inline NodeReals* own_reals(const Work& work) { return work.node_reals + blockIdx.y * work.capacity; }
__device__ inline int64 own_rows(const Work& work) { return blockIdx.y * work.n_rows; }
__device__ inline Expansion* own_expansions(const Work& work) {
  return work.expansions + blockIdx.y * (work.max_width + 1);
}
__device__ inline int* own_first_runs(const Work& work) {
  return work.first_runs + blockIdx.y * (2 * work.max_width + 1);
}
__device__ inline Entry* row_list(const Work& work, int64 depth) {
  return work.entries + (depth % 2) * work.n_trees * work.n_rows + own_rows(work);
}
__device__ inline uint32* category_bits(const Work& work, int64 node) {
  return work.categories + (blockIdx.y * work.capacity + node) * work.category_words;
}

__device__ inline bool is_sampled(const Work& work, uint32 sampling_key, int64 row) {
  return row_hash(sampling_key, work.row_numbers ? work.row_numbers[row] : row) < work.sample_below &&
         (!work.weights || __ldg(work.weights + row) > 0);
}

__device__ inline Derivatives derivatives_of(const Work& work, int64 row) {
  return {__ldg(work.gradients + own_rows(work) + row), __ldg(work.hessians + own_rows(work) + row)};
}

__device__ inline double squared_chance(const Work& work, Derivatives row) {
  return squared_chance(row, own_tree_reals(work).chance_per_gradient, own_tree_reals(work).chance_per_hessian);
}

// What a row adds to histograms, if the tree draws rows by their gradients.
__device__ inline Derivatives as_drawn(const Work& work, Derivatives row) {
  double weight = drawn_weight(squared_chance(work, row));
  return {row.gradient * weight, row.hessian * weight};
}

__device__ inline Node fresh_node(int64 parent, int64 depth, uint32 key, int64 gradient, int64 hessian) {
  Node node = {};
  node.left = node.feature = node.rank = -1;
  node.parent = parent;
  node.depth = depth;
  node.key = key;
  node.gradient = gradient;
  node.hessian = hessian;
  return node;
}

// Which of `count` ascending starts is the last at or below `item`. Every thread must call it.
template <typename StartOf>
__device__ inline int find_owner(int item, int count, StartOf start_of) {
  int owners = 0;
  for (int first = 0; first < count; first += blockDim.x) {
    int index = first + threadIdx.x;
    owners += __syncthreads_count(index < count && start_of(index) <= item);
  }
  return owners - 1;
}
