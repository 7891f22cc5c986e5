// Which way a binned row goes at a split.
#pragma once
#include "workspace.cuh"

struct Route {
  const uint32* level_bits;  // Null unless the feature is categorical.
  int feature;
  int storage;
  int place;
  int last_left_bin;
  int missing_bin;
  int zero_bin;
  bool missing_left;

  __device__ bool goes_left(int bin) const {
    if (bin == missing_bin) return missing_left;
    return level_bits ? level_bits[bin / 32] >> bin % 32 & 1 : bin <= last_left_bin;
  }

  __device__ int bin_of(const Table& table, int64 row) const {
    if (storage == UINT8) return __ldg(table.columns + place * table.n_rows + row);
    if (storage == UINT16) return __ldg(table.uint16_columns + place * table.n_rows + row);
    int64 index = find_stored(table.row_starts, table.sparse_features, row, feature);
    return index < 0 ? zero_bin : table.sparse_bins[index];
  }
};

__device__ inline Route route_at(const Work& work, const Table& table, int64 id) {
  const Node& node = own_nodes(work)[id];
  const Feature& feature = table.features[node.feature];
  return {feature.categorical ? category_bits(work, id) : nullptr,
          (int)node.feature,
          (int)feature.storage,
          (int)feature.place,
          (int)node.bin,
          (int)feature.value_bins,
          (int)feature.zero_bin,
          node.missing_left != 0};
}
