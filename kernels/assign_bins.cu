// Writes the bins of a dense block into the table, from `first_row` on.
//
// A thread takes one strip of places, chosen by blockIdx.y, of one row: narrow strips first, then wide.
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
  int narrow_strips = divide_up(table.n_narrow, STRIP);
  if (blockIdx.y >= narrow_strips) {
    int first = (blockIdx.y - narrow_strips) * STRIP;
    for (int place = first; place < min(first + STRIP, table.n_wide); ++place)
      table.wide_columns[place * table.n_rows + target] =
          bin_of(block, table, edges, row, table.by_place[table.n_narrow + place]);
    return;
  }
  int first = blockIdx.y * STRIP;
  uint64 low = 0, high = 0;
  for (int index = 0; index < min(STRIP, table.n_narrow - first); ++index) {
    uint64 bin = bin_of(block, table, edges, row, table.by_place[first + index]);
    table.columns[(first + index) * table.n_rows + target] = bin;
    if (index < 8) low |= bin << 8 * index;
    else high |= bin << 8 * (index - 8);
  }
  *(ulonglong2*)(table.rows + target * table.row_bytes + first) = make_ulonglong2(low, high);
}
