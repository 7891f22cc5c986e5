// LambdaMART. `rows`, `starts`, `query_at` and `discounts` are the Queries of backends/loss_interface.py.
#include "loss_formulas.cuh"

// Writes each query's rows in order of falling score. A thread owns a row, and counts those ahead of it.
extern "C" __global__ void rank_rows(const double* scores_by_place, const int64* rows, const int64* starts,
                                     const int64* query_at, int64 n_rows, int64* ranked) {
  int64 place = grid_thread();
  if (place >= n_rows) return;
  int64 first = starts[query_at[place]];
  int size = starts[query_at[place] + 1] - first, own = place - first, ahead = 0;
  const double* scores = scores_by_place + first;
  double score = scores[own];
  for (int other = 0; other < size; ++other) {
    ahead += scores[other] > score || (scores[other] == score && other < own);
  }
  ranked[first + ahead] = rows[place];
}

constexpr int TOP_RANKS = WARP;
constexpr int QUERIES_PER_BLOCK = 4;

struct TopRows {
  double score[TOP_RANKS];
  double gain[TOP_RANKS];
  double odds[TOP_RANKS];
  double discount[TOP_RANKS];
  int64 gradient[TOP_RANKS];
  int64 hessian[TOP_RANKS];
};

// Writes each row's weighted gradient and hessian. A warp owns a query and takes its rows 32 at a time.
// In each of 32 turns every lane meets another top row, so no two add to the same sums. A pair adds under
// 2^39 units and a query has under 32 pairs a row, so one of up to 2^19 rows cannot overflow.
extern "C" __global__ void write_pair_derivatives(const int64* ranked, const int64* starts, int64 n_queries,
                                                  const double* discounts, const double* gains,
                                                  const double* scores, const double* weights, int is_weighted,
                                                  double* gradients, double* hessians) {
  __shared__ TopRows tops[QUERIES_PER_BLOCK];
  TopRows& top = tops[warp()];
  int64 query = grid_thread() / WARP;
  if (query >= n_queries) return;
  ranked += starts[query];
  int size = starts[query + 1] - starts[query];
  double best = scores[ranked[0]];
  bool is_spread = best != scores[ranked[size - 1]];

  int64 total = 0;
  for (int rank = lane(); rank - lane() < size; rank += WARP) {
    int64 row = ranked[min(rank, size - 1)], gradient = 0, hessian = 0;
    double score = scores[row], gain = gains[row], discount = discounts[min(rank, size - 1)];
    double odds = series_exp(score - best);
    if (rank < TOP_RANKS) {
      top.score[rank] = score;
      top.gain[rank] = gain;
      top.odds[rank] = odds;
      top.discount[rank] = discount;
      top.gradient[rank] = top.hessian[rank] = 0;
    }
    for (int turn = 0; turn < TOP_RANKS; ++turn) {
      __syncwarp();
      int above = (lane() + turn) % TOP_RANKS;
      if (above >= rank || rank >= size || gain == top.gain[above]) continue;
      bool is_worse = gain < top.gain[above];
      Derivatives pair = pair_derivatives((gain - top.gain[above]) * (discount - top.discount[above]),
                                          score - top.score[above], is_worse ? top.odds[above] : odds,
                                          is_worse ? odds : top.odds[above], is_spread);
      int64 pull = (int64)pair.gradient, own = is_worse ? pull : -pull;
      total += pull;
      gradient += own;
      top.gradient[above] -= own;
      hessian += (int64)pair.hessian;
      top.hessian[above] += (int64)pair.hessian;
    }
    __syncwarp();
    if (rank < TOP_RANKS) {
      top.gradient[rank] += gradient;
      top.hessian[rank] += hessian;
    } else if (rank < size) {
      gradients[row] = (double)gradient;
      hessians[row] = (double)hessian;
    }
  }

  double scale = query_scale((double)warp_sum(total));
  for (int rank = lane(); rank < size; rank += WARP) {
    int64 row = ranked[rank];
    double weight = is_weighted ? weights[row] : 1.0;
    gradients[row] = (rank < TOP_RANKS ? (double)top.gradient[rank] : gradients[row]) * scale * weight;
    hessians[row] = fmax((rank < TOP_RANKS ? (double)top.hessian[rank] : hessians[row]) * scale, MIN_HESSIAN) * weight;
  }
}
