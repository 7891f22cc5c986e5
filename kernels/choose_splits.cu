// Writes each new node's split, the best of its features' candidates. A block of one warp takes one node.
#include "score_splits.cuh"

extern "C" __global__ void __launch_bounds__(WARP) choose_splits(Work work, Table table, Candidate* candidates) {
  int id = own_tree(work).first_new + blockIdx.x;
  if (id >= own_tree(work).size) return;
  Search<true> search(work, id);
  if (!search.can_split()) return;
  candidates = candidates_of(work, table, candidates, blockIdx.x);
  double gain = 0.0;
  int feature = 0;
#pragma unroll 8
  for (int other = lane(); other < table.n_features; other += WARP) {
    double other_gain = __ldg(&candidates[other].gain);
    if (other_gain > gain) gain = other_gain, feature = other;
  }
  feature = __shfl_sync(ALL_LANES, feature, __ffs(__ballot_sync(ALL_LANES, wins_warp(gain, feature))) - 1);
  Candidate best = candidates[feature];
  if (!(best.gain > GAIN_NOISE * fabs(search.parent_similarity()))) return;

  if (lane() == 0) {
    Node& node = own_nodes(work)[id];
    node.feature = feature;
    node.bin = best.order / 2;
    node.missing_left = best.missing_left;
    node.left_gradient = best.left_gradient;
    node.left_hessian = best.left_hessian;
    own_reals(work)[id].gain = best.gain;
  }
  const Feature& described = table.features[feature];
  if (!described.categorical) return;
  Histogram<true> histogram = search.histogram(table, feature);
  histogram.kept = {};
  if (described.storage == SPARSE) histogram.settle(described, search.total);
  Buckets buckets(search, histogram);
  for (int word = 0; word < divide_up(histogram.value_bins, WARP); ++word) {
    int bin = word * WARP + lane(), bucket = buckets.of(bin, histogram.at(bin));
    bool goes_left = bucket == CATEGORY_BUCKETS ? best.missing_left : bucket <= best.order / 2;
    uint32 bits = __ballot_sync(ALL_LANES, goes_left && bin < histogram.value_bins);
    if (lane() == 0) category_bits(work, id)[word] = bits;
  }
}
