// Chooses the nodes that get children, and writes the children's records. One block serves each tree.
#include "workspace.cuh"

constexpr int MAX_NEW_NODES = 1024;

__device__ inline Ranked* own_ranking(const Work& work) { return work.ranking + blockIdx.y * 2LL * work.max_splits; }

__device__ inline bool beats(Ranked split, Ranked other) {
  return split.gain > other.gain || (split.gain == other.gain && split.key < other.key);
}

// A thread takes one new node, whose split goes into the first gap after its parent's where it beats the next.
extern "C" __global__ void __launch_bounds__(MAX_NEW_NODES) rank_splits(Work work) {
  __shared__ Ranked arrivals[MAX_NEW_NODES];
  __shared__ int gaps[MAX_NEW_NODES];
  Tree& tree = own_tree(work);
  Node* nodes = own_nodes(work);
  Ranked *ranking = own_ranking(work), *merged = ranking + work.max_splits;
  int n_ranked = tree.ranked, id = tree.first_new + threadIdx.x, n_arrivals;
  bool arrives = id < tree.size && nodes[id].feature >= 0;
  int own = block_scan((int)arrives, n_arrivals);
  if (arrives) {
    Ranked split = {own_reals(work)[id].gain, (uint32)nodes[id].key, id};
    int gap = id == 0 ? 0 : nodes[nodes[id].parent].rank + 1;
    while (gap < n_ranked && !beats(split, ranking[gap])) ++gap;
    arrivals[own] = split;
    gaps[own] = gap;
  }
  __syncthreads();

  auto place = [&](Ranked split, int rank) {
    nodes[split.node].rank = rank < work.max_splits ? rank : -1;
    if (rank < work.max_splits) merged[rank] = split;
  };
  if (arrives) {
    int rank = gaps[own];
    for (int other = 0; other < n_arrivals; ++other) {
      bool wins = other < own ? !beats(arrivals[own], arrivals[other]) : beats(arrivals[other], arrivals[own]);
      rank += gaps[other] < gaps[own] || (gaps[other] == gaps[own] && wins);
    }
    place(arrivals[own], rank);
  }
  for (int old = threadIdx.x; old < n_ranked; old += blockDim.x) {
    int rank = old;
    for (int other = 0; other < n_arrivals; ++other) rank += gaps[other] <= old;
    place(ranking[old], rank);
  }
  __syncthreads();
  n_ranked = min(n_ranked + n_arrivals, work.max_splits);
  for (int rank = threadIdx.x; rank < n_ranked; rank += blockDim.x) ranking[rank] = merged[rank];
  if (threadIdx.x == 0) tree.ranked = n_ranked;
}

__device__ inline void write_children(const Work& work, int id, int left) {
  Node* nodes = own_nodes(work);
  const Node parent = nodes[id];
  NodeReals bounds = own_reals(work)[id];
  int64 right_gradient = parent.gradient - parent.left_gradient, right_hessian = parent.hessian - parent.left_hessian;
  int direction = work.monotone ? work.monotone[parent.feature] : 0;
  double middle = 0.0;
  if (direction) {
    auto step = [&](int64 gradient, int64 hessian) {
      Derivatives sum = {gradient * own_tree_reals(work).gradient_unit, hessian * own_tree_reals(work).hessian_unit};
      return bounded_step(sum, work.reg_lambda, work.reg_alpha, bounds.lower, bounds.upper);
    };
    middle = 0.5 * (step(parent.left_gradient, parent.left_hessian) + step(right_gradient, right_hessian));
  }
  nodes[id].left = left;
  nodes[left] = fresh_node(id, parent.depth + 1, derive(parent.key, CHILD), parent.left_gradient, parent.left_hessian);
  nodes[left + 1] = fresh_node(id, parent.depth + 1, derive(parent.key, CHILD + 1), right_gradient, right_hessian);
  own_reals(work)[left] = {0.0, 0.0, 0.0, direction < 0 ? middle : bounds.lower, direction > 0 ? middle : bounds.upper};
  own_reals(work)[left + 1] = {0.0, 0.0, 0.0, direction > 0 ? middle : bounds.lower,
                               direction < 0 ? middle : bounds.upper};
}

// A thread takes one candidate at a time. It also lists the expansions, with the tiles of rows that each needs.
extern "C" __global__ void __launch_bounds__(256) expand_nodes(Work work, int width) {
  Tree& tree = own_tree(work);
  Node* nodes = own_nodes(work);
  Expansion* expansions = own_expansions(work);
  int size = tree.size, cursor = tree.cursor, n_expanded = 0, n_tiles = 0;
  int n_candidates = work.max_splits ? (int)tree.ranked : min(width, size - cursor);

  for (int first = 0; first < n_candidates && n_expanded < width; first += blockDim.x) {
    int index = first + threadIdx.x, id = -1, n_ready, new_tiles;
    if (index < n_candidates) id = work.max_splits ? own_ranking(work)[index].node : cursor + index;
    bool is_ready = id >= 0 && nodes[id].feature >= 0 && nodes[id].left < 0;
    int place = n_expanded + block_scan((int)is_ready, n_ready);
    bool is_chosen = is_ready && place < width;
    int tiles =
        is_chosen && nodes[id].depth + 1 < work.max_depth ? divide_up<int>(nodes[id].local_count, TILE_ROWS) : 0;
    int first_tile = n_tiles + block_scan(tiles, new_tiles);
    if (is_chosen) write_children(work, id, size + 2 * place);
    // Only the last step of a tree can be wider, and it moves no rows.
    if (is_chosen && place < work.max_width) expansions[place] = {0, id, first_tile};
    n_expanded = min(width, n_expanded + n_ready);
    n_tiles += new_tiles;
  }
  __syncthreads();
  if (threadIdx.x == 0) {
    expansions[min(n_expanded, work.max_width)].first_tile = n_tiles;
    if (!work.max_splits) tree.cursor = cursor + n_candidates;
    tree.first_new = size;
    tree.size = size + 2 * n_expanded;
  }
}
