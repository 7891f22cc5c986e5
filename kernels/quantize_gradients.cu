// Fills each root's row list with the sampled rows and their narrow derivatives, and totals the sample.
//
// A block takes tiles a grid apart, and a warp neighbouring rows of each. A wide total stays below 2^62 by
// the choice of wide_bits, and a total of narrow squares below 2^30 times the rows.
#include "workspace.cuh"

__device__ inline uint32 next_key(const Work& work) { return tree_key(work.seed, own_tree(work).round, blockIdx.y); }

__device__ inline bool is_listed(const Work& work, uint32 sampling_key, int64 row) {
  if (!work.gradient_share) return is_sampled(work, sampling_key, row);
  return is_drawn(row_hash(sampling_key, work.row_numbers ? work.row_numbers[row] : row),
                  squared_chance(work, derivatives_of(work, row)));
}

extern "C" __global__ void __launch_bounds__(TILE_THREADS) quantize_gradients(Work work) {
  constexpr int TOTALS = 7;
  __shared__ int64 tile_start;
  __shared__ int64 warp_totals[TOTALS][TILE_THREADS / WARP];
  const TreeReals& reals = own_tree_reals(work);
  uint32 sampling_key = derive(next_key(work), SAMPLING), rounding_key = derive(next_key(work), ROUNDING);
  double gradient_scale = scale_of(unit_for(reals.max_gradient, NARROW_BITS));
  double hessian_scale = scale_of(unit_for(reals.max_hessian, NARROW_BITS));
  double widening = power_of_two(work.wide_bits - NARROW_BITS);
  bool takes_all = work.sample_below >> 32 && !work.weights && !work.gradient_share;
  int64 totals[TOTALS] = {};  // In the order of the tree's fields, from `rows` on.

  for (int64 tile = blockIdx.x; tile * TILE_ROWS < work.n_rows; tile += gridDim.x) {
    int64 first = tile * TILE_ROWS + warp() * WARP * ROWS_PER_THREAD + lane(), position = first - lane();
    if (!takes_all) {
      int taken = 0, tile_taken;
      for (int step = 0; step < ROWS_PER_THREAD; ++step)
        taken += first + step * WARP < work.n_rows && is_listed(work, sampling_key, first + step * WARP);
      int before = __shfl_sync(ALL_LANES, block_scan(taken, tile_taken), 0);
      if (threadIdx.x == 0) tile_start = atomicAdd(work.sampled + blockIdx.y, (uint64)tile_taken);
      __syncthreads();
      position = tile_start + before;
    }
    Derivatives loaded[ROWS_PER_THREAD];
#pragma unroll
    for (int step = 0; step < ROWS_PER_THREAD; ++step)
      loaded[step] = derivatives_of(work, min(first + step * WARP, work.n_rows - 1));
#pragma unroll
    for (int step = 0; step < ROWS_PER_THREAD; ++step) {
      int64 row = first + step * WARP;
      bool is_taken = row < work.n_rows && (takes_all || is_listed(work, sampling_key, row));
      uint32 takers = __ballot_sync(ALL_LANES, is_taken);
      if (is_taken) {
        if (work.gradient_share) loaded[step] = as_drawn(work, loaded[step]);
        uint32 noise = row_hash(rounding_key, work.row_numbers ? work.row_numbers[row] : row);
        int gradient = narrow_value(loaded[step].gradient, gradient_scale, noise & 0xffff);
        int hessian = narrow_value(loaded[step].hessian, hessian_scale, noise >> 16);
        row_list(work, 0)[position + __popc(takers & lanes_before())] = {(uint32)row, (uint32)gradient << 16 | hessian};
        totals[0] += 1;
        totals[1] += gradient;
        totals[2] += hessian;
        totals[3] += abs(gradient);
        totals[4] += gradient * gradient;
        totals[5] += wide_gradient(loaded[step].gradient, gradient_scale * widening);
        totals[6] += wide_hessian(loaded[step].hessian, hessian_scale * widening);
      }
      position += __popc(takers);
    }
  }

#pragma unroll
  for (int total = 0; total < TOTALS; ++total) {
    int64 sum = warp_sum(totals[total]);
    if (lane() == 0) warp_totals[total][warp()] = sum;
  }
  __syncthreads();
  if (threadIdx.x < TOTALS) {
    int64 sum = 0;
    for (int64 part : warp_totals[threadIdx.x]) sum += part;
    add_to_global((int64*)&own_tree(work) + FIRST_TOTAL + threadIdx.x, sum);
  }
  if (takes_all && grid_thread() == 0) work.sampled[blockIdx.y] = work.n_rows;
}

// One thread for each tree chooses its precision, writes its root and clears its totals.
extern "C" __global__ void __launch_bounds__(WARP) plant_roots(Work work) {
  if (threadIdx.x > 0) return;
  Tree totals = own_tree(work), tree = {};
  TreeReals largest = own_tree_reals(work), reals = {};
  tree.round = totals.round + 1;
  tree.key = next_key(work);
  tree.size = 1;
  tree.wide = work.always_wide || min(totals.narrow_magnitude, totals.narrow_hessian) <
                                      totals.rows * ((1 << NARROW_BITS) / MAX_NARROW_RATIO);

  reals.chance_per_gradient = largest.chance_per_gradient;
  reals.chance_per_hessian = largest.chance_per_hessian;
  double narrow_unit = unit_for(largest.max_gradient, NARROW_BITS);
  reals.wide_gradient_unit = unit_for(largest.max_gradient, work.wide_bits);
  reals.wide_hessian_unit = unit_for(largest.max_hessian, work.wide_bits);
  reals.gradient_unit = tree.wide ? reals.wide_gradient_unit : narrow_unit;
  reals.hessian_unit = tree.wide ? reals.wide_hessian_unit : unit_for(largest.max_hessian, NARROW_BITS);
  double squares = totals.narrow_square * narrow_unit * narrow_unit;
  reals.level_cost = work.category_penalty * (squares / (max(totals.wide_hessian, 1LL) * reals.wide_hessian_unit));

  Node root = fresh_node(-1, 0, derive(tree.key, ROOT), tree.wide ? totals.wide_gradient : totals.narrow_gradient,
                         tree.wide ? totals.wide_hessian : totals.narrow_hessian);
  root.count = root.local_count = work.sampled[blockIdx.y];
  root.built = 1;
  work.sampled[blockIdx.y] = 0;
  own_nodes(work)[0] = root;
  own_reals(work)[0] = {0.0, 0.0, 0.0, -work.max_step, work.max_step};
  own_tree(work) = tree;
  own_tree_reals(work) = reals;
}
