// Adds the latest trees to the scores, and writes and measures the next round's derivatives.
// A thread takes rows a grid apart.
#include "workspace.cuh"

struct Largest {
  uint64 gradient = 0;
  uint64 hessian = 0;

  __device__ void take(Derivatives row) {
    gradient = max(gradient, magnitude(row.gradient));
    hessian = max(hessian, magnitude(row.hessian));
  }

  __device__ void report(const Work& work) const {
    raise_to(&own_tree_reals(work).max_gradient, gradient);
    raise_to(&own_tree_reals(work).max_hessian, hessian);
  }
};

__device__ inline double advance(const Work& work, int output, int64 row) {
  int64 index = output * work.n_rows + row;
  return work.scores[index] += __ldg(&work.node_reals[output * work.capacity + __ldg(work.leaves + index)].value);
}

__device__ inline Derivatives store_weighted(const Work& work, int output, int64 row, Derivatives plain) {
  double weight = work.weights ? __ldg(work.weights + row) : 1.0;
  int64 index = output * work.n_rows + row;
  return {work.gradients[index] = plain.gradient * weight, work.hessians[index] = plain.hessian * weight};
}

extern "C" __global__ void __launch_bounds__(256) update_scores(Work work, int loss) {
  Largest largest;
  for (int64 row = grid_thread(); row < work.n_rows; row += grid_threads()) {
    double target = loss == NONE ? 0.0 : __ldg(work.targets + blockIdx.y * work.target_stride + row);
    double score = advance(work, blockIdx.y, row);
    if (loss == NONE) continue;
    Derivatives plain = loss == LOGISTIC ? logistic_derivatives(score, target) : Derivatives{score - target, 1.0};
    largest.take(store_weighted(work, blockIdx.y, row, plain));
  }
  largest.report(work);
}

// Here a thread takes every output of its rows, and `measure_gradients` follows.
extern "C" __global__ void __launch_bounds__(256) update_softmax(Work work) {
  for (int64 row = grid_thread(); row < work.n_rows; row += grid_threads()) {
    double highest = -infinity(), total = 0.0, target = work.targets[row];
    for (int output = 0; output < work.n_trees; ++output) highest = fmax(highest, advance(work, output, row));
    for (int output = 0; output < work.n_trees; ++output) {
      int64 index = output * work.n_rows + row;
      total += work.gradients[index] = series_exp(work.scores[index] - highest);
    }
    double share = 1.0 / total;
    for (int output = 0; output < work.n_trees; ++output) {
      double probability = work.gradients[output * work.n_rows + row] * share;
      store_weighted(work, output, row, softmax_derivatives(probability, target == output));
    }
  }
}

extern "C" __global__ void __launch_bounds__(256) measure_gradients(Work work) {
  Largest largest;
  for (int64 row = grid_thread(); row < work.n_rows; row += grid_threads())
    largest.take({work.gradients[own_rows(work) + row], work.hessians[own_rows(work) + row]});
  largest.report(work);
}
