// score_splits.cu for a fit with counts, bounds, sparse features, categories or drawn cuts. It needs twice the
// registers.
#include "score_splits.cuh"

extern "C" __global__ void __launch_bounds__(THREADS, 2) score_splits_general(Work work, Table table, Candidate* candidates) {
  score_feature<true>(work, table, candidates);
}
