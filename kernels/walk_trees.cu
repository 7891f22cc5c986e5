// Sends raw rows down the trees from `first_tree` to `end_tree`. It adds their values, in order, to
// scores (rows, outputs), or if that is null writes leaves (rows, trees).
//
// A thread takes one row and the output blockIdx.y, and walks several trees at once to overlap their waits. A large
// block makes each node that reaches the cache serve many rows. Its rows' most tested features are first copied to
// shared memory as [warp][feature][lane], where no two lanes share a bank whatever they test.
//
// Values are compared as keys: unsigned integers in the same order, with NaN the highest. Adding 1 wraps NaN around to
// the lowest, which is how a node sends it left. A leaf's key is the highest, so a walk that has ended stays there.
#include "table.cuh"

constexpr int TREES_IN_FLIGHT = 8;
constexpr int MISSING_LEFT = 1, CATEGORICAL = 2, FLAG_BITS = 2, FLAGS = MISSING_LEFT | CATEGORICAL;

struct Forest {
  const void* nodes;
  const double* values;
  const int64* tree_starts;
  const uint32* category_words;
  const int* features;  // From the most tested to the least. Nodes name a feature by its rank here.
  int n_outputs;  // Or 1 if the leaves hold vectors: the trees of a round.
};

struct Results {
  double* scores;
  int* leaves;
};

template <typename Key>
__device__ inline Key key_of_bits(Key bits, Key infinity_bits) {
  constexpr Key SIGN = (Key)1 << (8 * sizeof(Key) - 1);
  Key magnitude = bits & ~SIGN;
  return magnitude > infinity_bits ? ~(Key)0 : bits & SIGN ? SIGN - magnitude : SIGN + magnitude;
}

// For dense float32 rows, and trees whose numbers fit.
struct __align__(8) SmallNode {
  typedef uint32 Key;
  Key key;  // Of the threshold, plus 1 if missing values go left. Or where a categorical split's words start.
  uint32 packed;

  __device__ int test() const { return packed & 0xffff; }  // The feature's rank, above the flags.
  __device__ int to_left() const { return packed >> 16; }  // How far on the left child lies, or 0 at a leaf.
  __device__ static int code_of(Key key) { return __uint_as_float(key << 1 >> 1); }
  __device__ static Key key_at(const Block& block, int64 row, int feature) {
    return key_of_bits(__ldg((const Key*)block.values + row * block.row_stride + feature * block.column_stride),
                       0x7f800000u);
  }
};

struct __align__(16) LargeNode {
  typedef uint64 Key;
  Key key;
  int test_word;
  int to_left_word;

  __device__ int test() const { return test_word; }
  __device__ int to_left() const { return to_left_word; }
  __device__ static int code_of(Key key) { return __longlong_as_double(key << 1 >> 1); }
  __device__ static Key key_at(const Block& block, int64 row, int feature) {
    return key_of_bits<Key>(__double_as_longlong(cell_at(block, row, feature)), __double_as_longlong(infinity()));
  }
};

// IS_PLAIN promises that every feature is staged and none is categorical.
template <typename Node, bool IS_PLAIN>
__device__ inline void walk(const Forest& forest, const Block& block, const Results& results, int first_tree,
                            int end_tree, int n_staged) {
  typedef typename Node::Key Key;
  int64 row = grid_thread();
  if (row >= block.n_rows) return;
  Key* staged = (Key*)dynamic_shared + warp() * n_staged * WARP + lane();
#pragma unroll 4
  for (int rank = 0; rank < n_staged; ++rank) staged[rank * WARP] = Node::key_at(block, row, forest.features[rank]);

  auto goes_right = [&](Node node) {
    int rank = node.test() >> FLAG_BITS;
    Key key = IS_PLAIN || rank < n_staged ? staged[(node.test() & ~FLAGS) * (WARP >> FLAG_BITS)]
                                          : Node::key_at(block, row, forest.features[rank]);
    if (IS_PLAIN || !(node.test() & CATEGORICAL)) return key + (node.test() & MISSING_LEFT) > node.key;
    if (key == ~(Key)0) return !(node.test() & MISSING_LEFT);
    int code = Node::code_of(key);
    return !(__ldg(forest.category_words + node.key + code / 32) >> code % 32 & 1);
  };

  const Node* nodes = (const Node*)forest.nodes;
  double score = results.scores ? results.scores[row * forest.n_outputs + blockIdx.y] : 0.0;
  for (int first = first_tree + blockIdx.y; first < end_tree; first += TREES_IN_FLIGHT * forest.n_outputs) {
    int ids[TREES_IN_FLIGHT];
#pragma unroll
    for (int walk = 0; walk < TREES_IN_FLIGHT; ++walk)
      ids[walk] = __ldg(forest.tree_starts + min(first + walk * forest.n_outputs, end_tree - 1));
    while (true) {
      Node reached[TREES_IN_FLIGHT];
      int is_moving = 0;
#pragma unroll
      for (int walk = 0; walk < TREES_IN_FLIGHT; ++walk)
        is_moving |= (reached[walk] = nodes[(uint32)ids[walk]]).to_left();
      if (!is_moving) break;
#pragma unroll
      for (int walk = 0; walk < TREES_IN_FLIGHT; ++walk) {
        ids[walk] += reached[walk].to_left();
        if (goes_right(reached[walk])) ++ids[walk];
      }
    }
    double values[TREES_IN_FLIGHT];
#pragma unroll
    for (int walk = 0; walk < TREES_IN_FLIGHT; ++walk) values[walk] = __ldg(forest.values + ids[walk]);
#pragma unroll
    for (int walk = 0; walk < TREES_IN_FLIGHT; ++walk) {
      int tree = first + walk * forest.n_outputs;
      if (tree >= end_tree) break;
      if (results.scores) score += values[walk];
      else results.leaves[row * (end_tree - first_tree) + tree - first_tree] = ids[walk] - forest.tree_starts[tree];
    }
  }
  if (results.scores) results.scores[row * forest.n_outputs + blockIdx.y] = score;
}

extern "C" __global__ void __launch_bounds__(1024, 1)
    walk_trees(Forest forest, Block block, Results results, int first_tree, int end_tree, int n_staged, int is_small,
               int is_plain) {
  if (is_small && is_plain) walk<SmallNode, true>(forest, block, results, first_tree, end_tree, n_staged);
  else if (is_small) walk<SmallNode, false>(forest, block, results, first_tree, end_tree, n_staged);
  else walk<LargeNode, false>(forest, block, results, first_tree, end_tree, n_staged);
}

// Adds the vectors of leaves (rows, n_trees), in order, to scores (rows, width). A thread owns one score, so a warp
// reads neighbouring values of one leaf.
extern "C" __global__ void add_vectors(Forest forest, const int* leaves, double* scores, int64 n_scores, int first_tree,
                                       int n_trees, int width) {
  int64 cell = grid_thread();
  if (cell >= n_scores) return;
  const int* own = leaves + cell / width * n_trees;
  const double* values = forest.values + cell % width;
  double score = scores[cell];
#pragma unroll 4
  for (int tree = 0; tree < n_trees; ++tree)
    score += __ldg(values + (__ldg(forest.tree_starts + first_tree + tree) + __ldg(own + tree)) * width);
  scores[cell] = score;
}
