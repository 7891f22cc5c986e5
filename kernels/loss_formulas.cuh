// gpugbdt/arithmetic/loss_formulas.py, operation for operation.
#pragma once
#include "formulas.cuh"

constexpr double MAX_LOG_MEAN = 140.0;
constexpr double MAX_MARGIN = 100.0;
constexpr double MAX_DEVIATION = 1e30;
constexpr double MIN_PULL = 0.5, MAX_PULL = 10.0;
constexpr double PAIR_SCALE = 1LL << 32;
constexpr double MIN_SCORE_GAP = 0.01;

__device__ inline double clip(double x, double bound) { return fmin(fmax(x, -bound), bound); }

__device__ inline double series_log(double x) {
  double root = fmax(x, 1e-300);
  for (int halving = 0; halving < 10; ++halving) root = sqrt(root);
  double ratio = (root - 1.0) / (root + 1.0);
  double square = ratio * ratio;
  double series = ((square * (1.0 / 13.0) + 1.0 / 11.0) * square + 1.0 / 9.0) * square + 1.0 / 7.0;
  series = ((series * square + 1.0 / 5.0) * square + 1.0 / 3.0) * square + 1.0;
  return 2048.0 * ratio * series;
}

__device__ inline Derivatives poisson_derivatives(double score, double target) {
  double mean = series_exp(clip(score, MAX_LOG_MEAN));
  return {mean - target, mean};
}

__device__ inline Derivatives gamma_derivatives(double score, double target) {
  double ratio = target * series_exp(-clip(score, MAX_LOG_MEAN));
  return {1.0 - ratio, ratio};
}

__device__ inline Derivatives tweedie_derivatives(double score, double target, double power) {
  score = clip(score, MAX_LOG_MEAN);
  double expected = series_exp((2.0 - power) * score), observed = target * series_exp((1.0 - power) * score);
  return {expected - observed, (2.0 - power) * expected + (power - 1.0) * observed};
}

__device__ inline Derivatives exponential_derivatives(double score, double target) {
  double against = 1.0 - 2.0 * target;
  double loss = series_exp(clip(against * score, MAX_MARGIN));
  return {against * loss, loss};
}

__device__ inline Derivatives pinball_derivatives(double score, double target, double level) {
  return {score > target ? 1.0 - level : score < target ? -level : 0.0, 1.0};
}

__device__ inline Derivatives huber_derivatives(double score, double target, double delta) {
  return {clip(score - target, delta), 1.0};
}

struct SpreadDerivatives {
  Derivatives location, log_spread;
};

__device__ inline SpreadDerivatives normal_derivatives(double mean, double log_spread, double target, double unit) {
  double inverse = series_exp(-clip(log_spread, MAX_LOG_MEAN));
  double weight = fmin(fmax(unit * inverse, MIN_PULL), MAX_PULL);
  double deviation = clip((mean - target) * inverse, MAX_DEVIATION);
  double square = deviation * deviation;
  return {{weight * clip((mean - target) / unit, MAX_DEVIATION), weight}, {1.0 - square, 1.0 + square}};
}

__device__ inline Derivatives log_logistic_slopes(double deviation, double failed, double event) {
  double gradient = (1.0 + event) * failed - event, hessian = (1.0 + event) * failed * (1.0 - failed);
  return {gradient, fmax(fmax(hessian, fabs(gradient) / (fabs(deviation) + 2.0)), MIN_HESSIAN)};
}

__device__ inline SpreadDerivatives log_logistic_derivatives(double risk, double log_spread, double log_time,
                                                             double event) {
  double deviation = clip((log_time + risk) * series_exp(-clip(log_spread, MAX_LOG_MEAN)), MAX_DEVIATION);
  Derivatives own = log_logistic_slopes(deviation, sigmoid(deviation), event);
  return {own, {event - deviation * own.gradient, event + (deviation * deviation + 1.0) * own.hessian}};
}

__device__ inline Derivatives pair_derivatives(double swap, double score_gap, double better_odds,
                                               double worse_odds, bool is_spread) {
  double wrong = worse_odds / (better_odds + worse_odds);
  double pull = PAIR_SCALE * fabs(swap) * wrong / (is_spread ? fabs(score_gap) + MIN_SCORE_GAP : 1.0);
  return {pull + 0.5, 2.0 * pull * (1.0 - wrong) + 0.5};
}

__device__ inline double query_scale(double total_pull) {
  double total = fmax(total_pull * (2.0 / PAIR_SCALE), 1e-6);
  return series_log(1.0 + total) / total * (1.4426950408889634 / PAIR_SCALE);
}
