// Losses row by row. A thread owns every grid-th row, and blockIdx.y is the output.
#include "hashing.cuh"
#include "loss_formulas.cuh"

// As in gpugbdt/backends/loss_interface.py.
enum Function { EXP, LOG, SIGMOID };
enum Pointwise { POISSON, GAMMA, TWEEDIE, EXPONENTIAL, PINBALL, HUBER };
enum Family { NORMAL, LOG_LOGISTIC };

extern "C" __global__ void apply(int function, const double* values, int64 size, double* results) {
  for (int64 place = grid_thread(); place < size; place += grid_threads()) {
    double value = values[place];
    results[place] = function == EXP ? series_exp(value) : function == LOG ? series_log(value) : sigmoid(value);
  }
}

// Writes weighted gradients and hessians, as (outputs, rows). `weights` is read only if `is_weighted`.
extern "C" __global__ void write_derivatives(int loss, const double* parameters, const double* scores,
                                             const double* targets, int64 target_stride, const double* weights,
                                             int is_weighted, int64 n_rows, double* gradients, double* hessians) {
  double parameter = parameters[blockIdx.y];
  for (int64 row = grid_thread(); row < n_rows; row += grid_threads()) {
    int64 cell = blockIdx.y * n_rows + row;
    double score = scores[cell], target = targets[blockIdx.y * target_stride + row];
    Derivatives own = loss == POISSON       ? poisson_derivatives(score, target)
                      : loss == GAMMA       ? gamma_derivatives(score, target)
                      : loss == TWEEDIE     ? tweedie_derivatives(score, target, parameter)
                      : loss == EXPONENTIAL ? exponential_derivatives(score, target)
                      : loss == PINBALL     ? pinball_derivatives(score, target, parameter)
                                            : huber_derivatives(score, target, parameter);
    double weight = is_weighted ? weights[row] : 1.0;
    gradients[cell] = own.gradient * weight;
    hessians[cell] = own.hessian * weight;
  }
}

// Likewise for two outputs, a location and the log of a spread, which one thread takes together.
// `targets` has a second series, the events, only for LOG_LOGISTIC.
extern "C" __global__ void write_spread_derivatives(int family, const double* units, const double* scores,
                                                    const double* targets, const double* weights, int is_weighted,
                                                    int64 n_rows, double* gradients, double* hessians) {
  for (int64 row = grid_thread(); row < n_rows; row += grid_threads()) {
    int64 second = n_rows + row;
    SpreadDerivatives own = family == NORMAL
                                ? normal_derivatives(scores[row], scores[second], targets[row], units[0])
                                : log_logistic_derivatives(scores[row], scores[second], targets[row], targets[second]);
    double weight = is_weighted ? weights[row] : 1.0;
    gradients[row] = own.location.gradient * weight;
    hessians[row] = own.location.hessian * weight;
    gradients[second] = own.log_spread.gradient * weight;
    hessians[second] = own.log_spread.hessian * weight;
  }
}

// Copies (outputs, rows) leaves, with -1 for the rows that the tree with this key did not draw.
extern "C" __global__ void sampled_leaves(const int* leaves, const int64* keys, const int64* row_numbers,
                                          int64 is_numbered, int64 sample_below, int64 n_rows, int* sampled) {
  uint32 key = derive(keys[blockIdx.y], SAMPLING);
  for (int64 row = grid_thread(); row < n_rows; row += grid_threads()) {
    int64 cell = blockIdx.y * n_rows + row;
    sampled[cell] = row_hash(key, is_numbered ? row_numbers[row] : row) < sample_below ? leaves[cell] : -1;
  }
}
