// Writes the best candidate of every feature in every new node, for a plain fit. See score_splits.cuh.
#include "score_splits.cuh"

extern "C" __global__ void __launch_bounds__(THREADS, 4) score_splits(Work work, Table table, Candidate* candidates) {
  score_feature<false>(work, table, candidates);
}
