// Sends raw rows down the trees from `first_tree` to `end_tree`. It adds their values, in order, to
// scores (rows, outputs), or if that is null writes leaves (rows, trees).
//
// A thread takes one row and the output blockIdx.y. If `is_staged`, the block's float32 rows are first copied
// to shared memory as [feature][thread], where no two lanes share a bank whatever they test.
#include "table.cuh"

constexpr int THREADS = 128;
constexpr int MISSING_LEFT = 1, CATEGORICAL = 2, FLAG_BITS = 2;

struct __align__(16) PackedNode {
  double number;  // The threshold, a leaf's value, or where a categorical split's words start.
  int to_left;  // How far on the left child lies, or 0 at a leaf.
  int test;  // The feature, above the flags.
};

struct Forest {
  const PackedNode* nodes;
  const int64* tree_starts;
  const uint32* category_words;
  int n_outputs;
};

template <typename CellOf>
__device__ inline void walk(const Forest& forest, int first_tree, int end_tree, int64 row, double* scores, int* leaves,
                            CellOf cell_of) {
  double score = scores ? scores[row * forest.n_outputs + blockIdx.y] : 0.0;
  for (int tree = first_tree + blockIdx.y; tree < end_tree; tree += forest.n_outputs) {
    const PackedNode* root = forest.nodes + __ldg(forest.tree_starts + tree);
    int id = 0;
    PackedNode node = *root;
    while (node.to_left) {
      double value = cell_of(node.test >> FLAG_BITS);
      bool goes_left = value <= node.number;
      if (isnan(value)) goes_left = node.test & MISSING_LEFT;
      else if (node.test & CATEGORICAL)
        goes_left = forest.category_words[(int64)node.number + (int)value / 32] >> (int)value % 32 & 1;
      id += node.to_left + !goes_left;
      node = root[id];
    }
    score += node.number;
    if (leaves) leaves[row * (end_tree - first_tree) + tree - first_tree] = id;
  }
  if (scores) scores[row * forest.n_outputs + blockIdx.y] = score;
}

struct Results {
  double* scores;
  int* leaves;
};

extern "C" __global__ void __launch_bounds__(THREADS)
    walk_trees(Forest forest, Block block, Results results, int first_tree, int end_tree, int is_staged) {
  int64 row = grid_thread();
  if (row >= block.n_rows) return;
  if (!is_staged)
    return walk(forest, first_tree, end_tree, row, results.scores, results.leaves,
                [&](int feature) { return cell_at(block, row, feature); });
  uint32* staged = (uint32*)dynamic_shared + threadIdx.x;
  for (int feature = 0; feature < block.n_features; ++feature)
    staged[feature * THREADS] = ((const uint32*)block.values)[row * block.row_stride + feature * block.column_stride];
  walk(forest, first_tree, end_tree, row, results.scores, results.leaves,
       [&](int feature) { return widen(staged[feature * THREADS]); });
}
