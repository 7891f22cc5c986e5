// Walks every row of a table down the finished trees, writes its leaf, and adds the sampled rows' wide
// derivatives to their leaves, whose sums stay below 2^62 by the choice of wide_bits.
//
// A thread takes rows a grid apart. The first `max_cached` nodes have their tests and their sums in shared memory.
#include "route.cuh"

constexpr int THREADS = 640;
enum SumWord { ROWS, GRADIENT_LOW, GRADIENT_HIGH, HESSIAN_LOW, HESSIAN_HIGH, SUM_WORDS };

// A node's test in one 8-byte load. One that does not fit is UNPACKED, and is read from the node's record.
struct __align__(8) Test {
  uint16 left;  // 0 at a leaf.
  uint16 place;  // Below the flags.
  uint16 bin;  // The last that goes left. For categories, the missing bin.
  uint16 missing;  // The missing bin if it goes left, or else 0, which does anyway. For categories, whether it does.
};
constexpr int IS_UINT16 = 1 << 15, IS_CATEGORICAL = 1 << 14, PLACES = IS_CATEGORICAL, UNPACKED = 0xffff;

__device__ inline Test test_at(const Work& work, const Table& table, int id) {
  int left = own_nodes(work)[id].left;
  if (left < 0) return {};
  Route route = route_at(work, table, id);
  if (route.storage == SPARSE || route.place >= PLACES || left >= UNPACKED) return {UNPACKED};
  uint16 place = route.place | (route.storage == UINT16) * IS_UINT16;
  if (route.level_bits)
    return {(uint16)left, (uint16)(place | IS_CATEGORICAL), (uint16)route.missing_bin, route.missing_left};
  return {(uint16)left, place, (uint16)route.last_left_bin, (uint16)(route.missing_left * route.missing_bin)};
}

__device__ inline int find_leaf(const Work& work, const Table& table, const Test* tests, int cached, uint32 row) {
  const uint8* bins = table.rows + (int64)row * table.row_bytes;
  int id = 0;
  while (id < cached) {
    Test test = tests[id];
    if (test.left == 0) return id;
    if (test.left == UNPACKED) break;
    int bin = test.place & IS_UINT16 ? __ldg(table.uint16_columns + test.place % PLACES * table.n_rows + row)
                                   : __ldg(bins + test.place % PLACES);
    bool goes_left = bin <= test.bin || bin == test.missing;
    if (test.place & IS_CATEGORICAL)
      goes_left = bin == test.bin ? test.missing : __ldg(category_bits(work, id) + bin / 32) >> bin % 32 & 1;
    id = test.left + !goes_left;
  }
  while (own_nodes(work)[id].left >= 0) {
    Route route = route_at(work, table, id);
    id = own_nodes(work)[id].left + !route.goes_left(route.bin_of(table, row));
  }
  return id;
}

extern "C" __global__ void __launch_bounds__(THREADS, 2)
    assign_leaves(Work work, Table table, int* leaves, int max_cached, int sums_leaves) {
  Node* nodes = own_nodes(work);
  int cached = min(max_cached, (int)own_tree(work).size);
  Test* tests = (Test*)dynamic_shared;
  uint32* sums = (uint32*)(tests + cached);
  for (int id = threadIdx.x; id < cached; id += THREADS) tests[id] = test_at(work, table, id);
  for (int word = threadIdx.x; word < SUM_WORDS * cached; word += THREADS) sums[word] = 0;
  uint32 sampling_key = derive(own_tree(work).key, SAMPLING);
  double gradient_scale = scale_of(own_tree_reals(work).wide_gradient_unit);
  double hessian_scale = scale_of(own_tree_reals(work).wide_hessian_unit);
  __syncthreads();

  for (uint32 row = grid_thread(); row < table.n_rows; row += gridDim.x * THREADS) {
    int64 index = blockIdx.y * table.n_rows + row;
    Derivatives own =
        sums_leaves ? Derivatives{__ldcs(work.gradients + index), __ldcs(work.hessians + index)} : Derivatives{};
    int id = leaves[index] = find_leaf(work, table, tests, cached, row);
    if (!sums_leaves || !is_sampled(work, sampling_key, row)) continue;
    int64 gradient = wide_gradient(own.gradient, gradient_scale), hessian = wide_hessian(own.hessian, hessian_scale);
    if (id < cached) {
      uint32* words = sums + id * SUM_WORDS;
      atomicAdd(words + ROWS, 1u);
      add_to_shared(words + GRADIENT_LOW, words + GRADIENT_HIGH, gradient);
      add_to_shared(words + HESSIAN_LOW, words + HESSIAN_HIGH, hessian);
    } else {
      add_to_global(&nodes[id].leaf_count, 1);
      add_to_global(&nodes[id].leaf_gradient, gradient);
      add_to_global(&nodes[id].leaf_hessian, hessian);
    }
  }
  __syncthreads();
  for (int id = threadIdx.x; id < cached; id += THREADS) {
    const uint32* words = sums + id * SUM_WORDS;
    add_to_global(&nodes[id].leaf_count, words[ROWS]);
    add_to_global(&nodes[id].leaf_gradient, join_words(words[GRADIENT_LOW], words[GRADIENT_HIGH]));
    add_to_global(&nodes[id].leaf_hessian, join_words(words[HESSIAN_LOW], words[HESSIAN_HIGH]));
  }
}
