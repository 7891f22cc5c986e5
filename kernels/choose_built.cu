// Between partitioning and summing: records the new nodes' rows, chooses the ones to sum, cuts those into
// about `wanted_runs` runs of rows, and clears the histograms that several blocks will add to.
//
// A thread takes one new node. Every block works out the same choice; the first writes it, and all clear.
#include "histogram.cuh"

extern "C" __global__ void __launch_bounds__(1024)
    choose_built(Work work, int wanted_runs, int min_run, int clears_all) {
  __shared__ int slots_to_clear[1024];
  const Tree& tree = own_tree(work);
  Node* nodes = own_nodes(work);
  int id = tree.first_new + threadIdx.x, rows = 0, slot = 0;
  bool is_built = false;

  if (id == 0) {
    rows = nodes[0].local_count;
    is_built = true;
  } else if (id < tree.size) {
    const Expansion& expansion = own_expansions(work)[threadIdx.x / 2];
    const Node& parent = nodes[expansion.parent];
    int is_right = threadIdx.x % 2, lefts = (uint32)expansion.moved, rights = expansion.moved >> 32;
    // Workers must agree on the child, and they only share hessians.
    bool prefers_right = work.is_distributed ? 2 * parent.left_hessian > parent.hessian : rights < lefts;
    bool is_evicted = ((expansion.parent + 1) & ~1) + work.slots <= tree.size;
    is_built = parent.depth + 1 < work.max_depth && (is_evicted || is_right == prefers_right);
    slot = (id + 1 - is_right + (is_evicted ? is_right : !is_built)) % work.slots;
    rows = is_right ? rights : lefts;
    if (blockIdx.x == 0) {
      nodes[id].count = nodes[id].local_count = rows;
      nodes[id].start = parent.start + is_right * lefts;
      nodes[id].built = is_built;
      nodes[id].slot = slot;
    }
  }

  int64 built;
  block_scan(is_built ? 1LL << 32 | rows : 0, built);
  // Each node's last run is rounded up, and a run too many would wait for a wave of its own.
  int whole_runs = max(wanted_runs - (int)(built >> 32) + 1, divide_up(wanted_runs, 2));
  uint32 waves = max(1u, divide_up(divide_up<uint32>(built, MAX_RUN), (uint32)whole_runs));
  int run_rows = max(min_run, (int)divide_up<uint32>(built, waves * whole_runs));
  int runs = is_built ? max(1, divide_up(rows, run_rows)) : 0;
  bool is_cleared = is_built && (runs > 1 || clears_all);
  int64 totals, before = block_scan((int64)is_cleared << 32 | runs, totals);
  if (blockIdx.x == 0 && id < tree.size) own_first_runs(work)[threadIdx.x] = (int)before;
  if (grid_thread() == 0) own_first_runs(work)[tree.size - tree.first_new] = (int)totals;
  if (is_cleared) slots_to_clear[before >> 32] = slot;
  __syncthreads();

  // In pieces of one 16-byte store a thread, dealt out to the blocks.
  int vectors = work.slot_words / 2, pieces = divide_up<int>(vectors, blockDim.x);
  for (int piece = blockIdx.x; piece < pieces * (int)(totals >> 32); piece += gridDim.x) {
    int vector = piece % pieces * blockDim.x + threadIdx.x;
    if (vector < vectors)
      ((longlong2*)histogram_at(work, slots_to_clear[piece / pieces]))[vector] = make_longlong2(0, 0);
  }
}
