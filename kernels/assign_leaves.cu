// Walks every row of a table down the finished trees, writes its leaf, and adds the sampled rows' wide
// derivatives to their leaves, whose sums stay below 2^62 by the choice of wide_bits.
//
// A thread takes rows a grid apart. The first `max_cached` nodes have their tests and their sums in shared memory.
#include "route.cuh"

constexpr int THREADS = 1024;
enum SumWord { ROWS, GRADIENT_LOW, GRADIENT_HIGH, HESSIAN_LOW, HESSIAN_HIGH, SUM_WORDS };

// A numeric test of a narrow feature, in one 8-byte load. Any other test has no place, and is read from its node.
struct __align__(8) Test {
  int left;
  uint16 place;
  uint8 last_left_bin;
  uint8 missing_left_bin;  // The missing bin if it goes left, and otherwise bin 0, which goes left anyway.
};
constexpr int NO_PLACE = 0xffff;

__device__ inline Test test_at(const Work& work, const Table& table, int id) {
  int left = own_nodes(work)[id].left;
  if (left < 0) return {left};
  Route route = route_at(work, table, id);
  if (route.storage != NARROW || route.level_bits || route.place >= NO_PLACE) return {left, NO_PLACE};
  // A feature that fills all 256 bins has no missing bin, and its number wraps around to 0.
  return {left, (uint16)route.place, (uint8)route.last_left_bin, (uint8)(route.missing_left * route.missing_bin)};
}

extern "C" __global__ void __launch_bounds__(THREADS)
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

  for (int64 row = grid_thread(); row < table.n_rows; row += grid_threads()) {
    int64 index = blockIdx.y * table.n_rows + row;
    Derivatives own = sums_leaves ? Derivatives{__ldcs(work.gradients + index), __ldcs(work.hessians + index)} : Derivatives{};
    const uint8* bins = table.rows + row * table.row_bytes;
    int id = 0;
    while (true) {
      Test test = id < cached ? tests[id] : Test{(int)nodes[id].left, NO_PLACE};
      if (test.left < 0) break;
      if (test.place != NO_PLACE) {
        int bin = __ldg(bins + test.place);
        id = test.left + (bin > test.last_left_bin && bin != test.missing_left_bin);
      } else {
        Route route = route_at(work, table, id);
        id = test.left + !route.goes_left(route.storage == NARROW ? bins[route.place] : route.bin_of(table, row));
      }
    }
    leaves[index] = id;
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
