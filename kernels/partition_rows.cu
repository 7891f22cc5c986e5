// Moves the entries of every expanded node into the other row list, in one pass.
//
// A block takes one tile of one node. Left rows fill the node's span from its start and right rows from its
// end, so no count is needed beforehand. The order of tiles varies between runs, which integer sums hide.
//
// Deep nodes use one byte of each sector of a column that they gather from. So tiles are taken in phases, each a
// like part of every node: the blocks that run together then read nearby rows, and share sectors through the cache.
#include "route.cuh"

constexpr int PHASE_TILES = 256;

extern "C" __global__ void __launch_bounds__(TILE_THREADS) partition_rows(Work work, Table table) {
  constexpr int WARPS = TILE_THREADS / WARP;
  __shared__ int warp_lefts[WARPS];
  __shared__ uint64 moved;
  Expansion* expansions = own_expansions(work);
  int n_expanded = (own_tree(work).size - own_tree(work).first_new) / 2, n_tiles = expansions[n_expanded].first_tile;
  uint32 phases = divide_up(n_tiles, PHASE_TILES), phase = blockIdx.x / PHASE_TILES;
  int ticket = blockIdx.x % PHASE_TILES * phases + phase;
  if (phase >= phases || ticket >= n_tiles) return;
  int owner = find_owner(ticket, n_expanded, [&](int index) { return expansions[index].first_tile; });
  Expansion& expansion = expansions[owner];

  // The node's tickets are drawn by phase, and this one's turn among them picks the tile.
  uint32 first = expansion.first_tile, end = expansions[owner + 1].first_tile;
  auto in_earlier_phases = [&](uint32 tickets) { return tickets / phases * phase + min(tickets % phases, phase); };
  int turn = in_earlier_phases(end) - in_earlier_phases(first) + (ticket - first) / phases;
  // A right child was filled from its end, so its rows descend.
  int tile = expansion.parent > 0 && expansion.parent % 2 == 0 ? end - first - 1 - turn : turn;

  const Node& node = own_nodes(work)[expansion.parent];
  int n_rows = node.local_count, tile_start = tile * TILE_ROWS;
  int tile_rows = min(TILE_ROWS, n_rows - tile_start), warp_start = warp() * WARP * ROWS_PER_THREAD;
  const uint2* source = (const uint2*)row_list(work, node.depth) + node.start + tile_start;
  uint2* target = (uint2*)row_list(work, node.depth + 1) + node.start;
  Route route = route_at(work, table, expansion.parent);

  uint2 entries[ROWS_PER_THREAD];
  int bins[ROWS_PER_THREAD];
#pragma unroll
  for (int step = 0; step < ROWS_PER_THREAD; ++step)
    entries[step] = __ldcs(source + min(warp_start + step * WARP + lane(), tile_rows - 1));
  // The common storage has a loop of its own, so that its gathers are all in flight at once.
  if (route.storage == UINT8) {
    const uint8* column = table.columns + route.place * table.n_rows;
#pragma unroll
    for (int step = 0; step < ROWS_PER_THREAD; ++step) bins[step] = __ldg(column + entries[step].x);
  } else {
#pragma unroll
    for (int step = 0; step < ROWS_PER_THREAD; ++step) bins[step] = route.bin_of(table, entries[step].x);
  }
  uint32 lefts[ROWS_PER_THREAD];
  int n_left = 0;
#pragma unroll
  for (int step = 0; step < ROWS_PER_THREAD; ++step) {
    lefts[step] =
        __ballot_sync(ALL_LANES, warp_start + step * WARP + lane() < tile_rows && route.goes_left(bins[step]));
    n_left += __popc(lefts[step]);
  }
  if (lane() == 0) warp_lefts[warp()] = n_left;
  __syncthreads();

  int lefts_before = 0, tile_lefts = 0;
  for (int other = 0; other < WARPS; ++other) {
    lefts_before += other < warp() ? warp_lefts[other] : 0;
    tile_lefts += warp_lefts[other];
  }
  if (threadIdx.x == 0) moved = atomicAdd(&expansion.moved, (uint64)(tile_rows - tile_lefts) << 32 | tile_lefts);
  __syncthreads();

  int left_start = (uint32)moved, right_start = n_rows - (int)(moved >> 32) - (tile_rows - tile_lefts);
#pragma unroll
  for (int step = 0; step < ROWS_PER_THREAD; ++step) {
    int index = warp_start + step * WARP + lane(), left_rank = lefts_before + __popc(lefts[step] & lanes_before());
    if (index < tile_rows)
      target[lefts[step] >> lane() & 1 ? left_start + left_rank : right_start + index - left_rank] = entries[step];
    lefts_before += __popc(lefts[step]);
  }
}
