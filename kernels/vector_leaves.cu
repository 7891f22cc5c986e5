// Trees with a vector in each leaf. gpugbdt/backends/vector_interface.py has the contracts.
//
// Scores and stored derivatives are (outputs, rows), and a thread takes rows a grid apart, so every access is
// coalesced. A leaf's sums stay below 2^62 by the choice of wide_bits.
#include "workspace.cuh"

enum SumWord { GRADIENT_LOW, GRADIENT_HIGH, HESSIAN_LOW, HESSIAN_HIGH, SUM_WORDS };

struct Outputs {
  const double* scores;
  const double* targets;
  const double* weights;
  const double* gradients;  // These two are read only if no loss is fused.
  const double* hessians;
  double* normalisers;  // (2, rows), for softmax: the row's highest score, and 1 over the sum of its odds.
  TreeReals* scales;  // (outputs)
  int64 n_rows;
  int64 target_stride;
  int n_outputs;
  int loss;
  int wide_bits;
};

__device__ inline Derivatives derivatives_at(const Outputs& all, int output, int64 row) {
  int64 index = output * all.n_rows + row;
  if (all.loss == NONE) return {all.gradients[index], all.hessians[index]};
  double score = all.scores[index], target = all.targets[output * all.target_stride + row];
  if (target != target) return {};
  Derivatives plain = {score - target, 1.0};
  if (all.loss == LOGISTIC) plain = logistic_derivatives(score, target);
  if (all.loss == SOFTMAX) {
    double odds = series_exp(score - all.normalisers[row]);
    plain = softmax_derivatives(odds * all.normalisers[all.n_rows + row], target == output);
  }
  double weight = all.weights ? all.weights[row] : 1.0;
  return {plain.gradient * weight, plain.hessian * weight};
}

// blockIdx.y is the output.
extern "C" __global__ void add_values(const double* values, int64 capacity, const int* leaves, int64 n_rows,
                                      double* scores) {
  for (int64 row = grid_thread(); row < n_rows; row += grid_threads())
    scores[blockIdx.y * n_rows + row] += __ldg(values + blockIdx.y * capacity + leaves[row]);
}

// A thread takes every output of its rows. Lanes past the last row stay in the loop, since whole warps find the maxima.
extern "C" __global__ void __launch_bounds__(256)
    project_derivatives(Outputs all, const double* direction, double* gradients, double* hessians) {
  for (int64 row = grid_thread(); row - lane() < all.n_rows; row += grid_threads()) {
    bool is_row = row < all.n_rows;
    if (is_row && all.loss == SOFTMAX) {
      double highest = -infinity(), total = 0.0;
      for (int output = 0; output < all.n_outputs; ++output)
        highest = fmax(highest, all.scores[output * all.n_rows + row]);
      for (int output = 0; output < all.n_outputs; ++output)
        total += series_exp(all.scores[output * all.n_rows + row] - highest);
      all.normalisers[row] = highest;
      all.normalisers[all.n_rows + row] = 1.0 / total;
    }
    Derivatives along = {};
    for (int output = 0; output < all.n_outputs; ++output) {
      Derivatives own = is_row ? derivatives_at(all, output, row) : Derivatives{};
      along.gradient += direction[output] * own.gradient;
      along.hessian += direction[output] * direction[output] * own.hessian;
      raise_to(&all.scales[output].max_gradient, magnitude(own.gradient));
      raise_to(&all.scales[output].max_hessian, magnitude(own.hessian));
    }
    if (is_row) {
      gradients[row] = along.gradient;
      hessians[row] = along.hessian;
    }
  }
}

// blockIdx.y is the output. `sums` is (outputs, capacity, 2) and starts as zeros. The first `cached` nodes are summed
// in shared memory.
extern "C" __global__ void __launch_bounds__(256)
    sum_vectors(Outputs all, const int* leaves, int64 capacity, int cached, int64* sums) {
  uint32* words = (uint32*)dynamic_shared;
  for (int word = threadIdx.x; word < SUM_WORDS * cached; word += blockDim.x) words[word] = 0;
  TreeReals& scale = all.scales[blockIdx.y];
  double gradient_unit = unit_for(scale.max_gradient, all.wide_bits);
  double hessian_unit = unit_for(scale.max_hessian, all.wide_bits);
  if (grid_thread() == 0) {
    scale.wide_gradient_unit = gradient_unit;
    scale.wide_hessian_unit = hessian_unit;
  }
  sums += 2 * capacity * blockIdx.y;
  __syncthreads();

  for (int64 row = grid_thread(); row < all.n_rows; row += grid_threads()) {
    Derivatives own = derivatives_at(all, blockIdx.y, row);
    int64 gradient = __double2ll_rn(own.gradient * scale_of(gradient_unit));
    int64 hessian = __double2ll_rn(own.hessian * scale_of(hessian_unit));
    int id = leaves[row];
    if (id < cached) {
      add_to_shared(words + id * SUM_WORDS + GRADIENT_LOW, words + id * SUM_WORDS + GRADIENT_HIGH, gradient);
      add_to_shared(words + id * SUM_WORDS + HESSIAN_LOW, words + id * SUM_WORDS + HESSIAN_HIGH, hessian);
    } else {
      add_to_global(sums + 2 * id, gradient);
      add_to_global(sums + 2 * id + 1, hessian);
    }
  }
  __syncthreads();
  for (int sum = threadIdx.x; sum < 2 * cached; sum += blockDim.x)
    add_to_global(sums + sum, join_words(words[2 * sum], words[2 * sum + 1]));
}
