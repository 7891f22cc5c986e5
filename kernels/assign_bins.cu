// Writes the bins of a dense block into the table, from `first_row` on.
//
// A thread takes one strip of places, chosen by blockIdx.y, of one row: the row's own strips, then uint16 features.
// A warp searches one feature's edges at a time, and its column stores coalesce.
#include "table.cuh"

__device__ inline int bin_of(const Block& block, const Table& table, const double* edges, int64 row, int feature) {
  double value = cell_at(block, row, feature);
  int count = table.features[feature].value_bins;
  if (isnan(value)) return count;
  edges += table.features[feature].first_edge;
  int bin = 0;
  for (; count > 1; count -= count / 2)
    if (__ldg(edges + bin + count / 2 - 1) < value) bin += count / 2;
  return bin;
}

extern "C" __global__ void __launch_bounds__(256)
    assign_bins(Block block, Table table, const double* edges, int64 first_row) {
  int64 row = grid_thread(), target = first_row + row;
  if (row >= block.n_rows) return;
  int row_strips = divide_up(table.n_row_columns, STRIP);
  if (blockIdx.y >= row_strips) {
    int first = (blockIdx.y - row_strips) * STRIP;
    for (int place = first; place < min(first + STRIP, table.n_uint16); ++place)
      table.uint16_columns[place * table.n_rows + target] = bin_of(block, table, edges, row, table.uint16_features[place]);
    return;
  }
  int first = blockIdx.y * STRIP;
  uint64 low = 0, high = 0;
  for (int index = 0; index < min(STRIP, table.n_row_columns - first); ++index) {
    Column column = table.row_columns[first + index];
    uint32 bin = bin_of(block, table, edges, row, column.feature) - column.first_bin;
    if (first + index < table.n_uint8) table.columns[(first + index) * table.n_rows + target] = bin;
    uint64 byte = bin < column.bins ? bin : OTHER_SLICE;
    if (index < 8) low |= byte << 8 * index;
    else high |= byte << 8 * (index - 8);
  }
  *(ulonglong2*)(table.rows + target * table.row_bytes + first) = make_ulonglong2(low, high);
}
