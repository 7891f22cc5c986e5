// Raw blocks and binned tables: gpugbdt/structures/table.py and bins.py.
#pragma once
#include "common.cuh"

constexpr int STRIP = 16;
enum Storage { UINT8, UINT16, SPARSE };

struct Feature {
  int64 first_edge;
  int64 value_bins;
  int64 bins;
  int64 zero_bin;
  int64 categorical;
  int64 storage;
  int64 place;
};

// One byte of a stored row: a uint8 feature, or a slice of a uint16 one.
struct __align__(16) Column {
  int feature;
  int first_bin;
  int bins;
  int group_bins;  // The most byte values that any of its group of 32 columns takes.
};
constexpr int OTHER_SLICE = 255;

struct Table {
  const Feature* features;
  const Column* row_columns;
  const int* uint16_features;  // In order of place, which is from most bins to fewest.
  uint8* rows;
  uint8* columns;
  uint16* uint16_columns;
  const int64* row_starts;  // Null unless the table is sparse.
  const int* sparse_features;
  const uint16* sparse_bins;
  int64 n_rows;
  int row_bytes;
  int n_features;
  int n_uint8;
  int n_row_columns;
  int n_uint16;
};

struct Block {
  const void* values;
  const int64* row_starts;  // Null unless the block is sparse.
  const int* sparse_features;
  int64 row_stride;  // In elements, as the next is.
  int64 column_stride;
  int64 n_rows;
  int n_features;
  int is_double;
};

// Where a sparse row stores a feature, or -1.
__device__ inline int64 find_stored(const int64* row_starts, const int* features, int64 row, int feature) {
  int64 low = row_starts[row], end = row_starts[row + 1];
  for (int64 high = end; low < high;) {
    int64 middle = (low + high) / 2;
    if (features[middle] < feature) low = middle + 1;
    else high = middle;
  }
  return low < end && features[low] == feature ? low : -1;
}

// CuPy compiles with denormals flushed, so a plain conversion would turn the smallest floats into zero.
__device__ inline double to_double(uint32 float_bits) {
  constexpr double SMALLEST_FLOAT = 1.401298464324817e-45;
  if (float_bits & 0x7f800000u) return __uint_as_float(float_bits);
  return (float_bits & 0x7fffffu) * (float_bits >> 31 ? -SMALLEST_FLOAT : SMALLEST_FLOAT);
}

__device__ inline double value_at(const Block& block, int64 index) {
  return block.is_double ? __ldg((const double*)block.values + index)
                         : to_double(__ldg((const uint32*)block.values + index));
}

__device__ inline double cell_at(const Block& block, int64 row, int feature) {
  if (!block.row_starts) return value_at(block, row * block.row_stride + feature * block.column_stride);
  int64 index = find_stored(block.row_starts, block.sparse_features, row, feature);
  return index < 0 ? 0.0 : value_at(block, index);
}
