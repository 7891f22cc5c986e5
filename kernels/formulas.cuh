// gpugbdt/arithmetic/formulas.py, operation for operation.
#pragma once
#include "common.cuh"

constexpr double GAIN_NOISE = 1.0 / (1LL << 46);
constexpr int CATEGORY_BUCKETS = 255;
constexpr double MIN_HESSIAN = 1e-16;

struct Derivatives {
  double gradient;
  double hessian;
};

__device__ inline double bounded_step(Derivatives sum, double reg_lambda, double reg_alpha, double lower,
                                      double upper) {
  double shrunk = fmax(sum.gradient - reg_alpha, 0.0) + fmin(sum.gradient + reg_alpha, 0.0);
  return fmin(fmax(-shrunk / (sum.hessian + reg_lambda), lower), upper);
}

__device__ inline double similarity(Derivatives sum, double reg_lambda) {
  return sum.gradient * sum.gradient / (sum.hessian + reg_lambda);
}

__device__ inline double pair_similarity(Derivatives left, Derivatives right, double reg_lambda) {
  double left_weight = left.hessian + reg_lambda, right_weight = right.hessian + reg_lambda;
  return (left.gradient * left.gradient * right_weight + right.gradient * right.gradient * left_weight) /
         (left_weight * right_weight);
}

__device__ inline double step_similarity(double step, Derivatives sum, double reg_lambda, double reg_alpha) {
  return -(2.0 * (sum.gradient * step + reg_alpha * fabs(step)) + (sum.hessian + reg_lambda) * step * step);
}

__device__ inline double round_gain(double gain) {
  double spread = gain * ((1 << 20) + 1.0);
  return spread - (spread - gain);
}

__device__ inline double level_statistic(Derivatives sum, double node_mean, double smoothing) {
  return (sum.gradient - node_mean * sum.hessian) / (sum.hessian + smoothing);
}

__device__ inline double bucket_position(double statistic, double lowest, double highest) {
  return (statistic - lowest) / fmax(highest - lowest, 1e-300) * (CATEGORY_BUCKETS - 1.0) + 0.5;
}

__device__ inline double squared_chance(Derivatives row, double per_gradient, double per_hessian) {
  double by_gradient = row.gradient * per_gradient, by_hessian = row.hessian * per_hessian;
  return fmin(by_gradient * by_gradient + by_hessian * by_hessian, 1.0);
}

__device__ inline bool is_drawn(double row_hash, double squared) {
  double uniform = (row_hash + 0.5) * (1.0 / (1LL << 32));
  return uniform * uniform < squared;
}

// A drawn row's chance is above the floor that the Python form has.
__device__ inline double drawn_weight(double squared) { return 1.0 / sqrt(squared); }

__device__ inline double series_exp(double x) {
  double r = fmin(fmax(x, -700.0), 700.0) * (1.0 / 1024.0);
  double y = r * (1.0 / 5040.0) + 1.0 / 720.0;
  y = ((y * r + 1.0 / 120.0) * r + 1.0 / 24.0) * r + 1.0 / 6.0;
  y = ((y * r + 0.5) * r + 1.0) * r + 1.0;
  for (int squaring = 0; squaring < 10; ++squaring) y = y * y;
  return y;
}

__device__ inline double sigmoid(double score) { return 1.0 / (1.0 + series_exp(-score)); }

__device__ inline Derivatives logistic_derivatives(double score, double target) {
  double probability = sigmoid(score);
  return {probability - target, fmax(probability * (1.0 - probability), MIN_HESSIAN)};
}

__device__ inline Derivatives softmax_derivatives(double probability, double is_target) {
  return {probability - is_target, fmax(2.0 * probability * (1.0 - probability), MIN_HESSIAN)};
}
