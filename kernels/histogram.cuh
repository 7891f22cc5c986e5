// How a histogram lies in its slot of the ring, which gpugbdt/backends/histogram_pool.py describes.
//
// A slot holds (gradient, hessian) for every cell, then the counts if there are any. A lane of the split
// search takes LANE_BINS neighbouring bins, so a feature's bins are transposed to let its loads coalesce.
#pragma once
#include "workspace.cuh"

constexpr int LANE_BINS = 8;

__device__ inline int lanes_for(int bins) { return divide_up<uint32>(bins, LANE_BINS); }
__device__ inline int cell_of(uint32 bin, int lanes) { return bin % LANE_BINS * lanes + bin / LANE_BINS; }

__device__ inline int64* histogram_at(const Work& work, int64 slot) {
  return work.histograms + (blockIdx.y * (int64)work.slots + slot) * work.slot_words;
}
