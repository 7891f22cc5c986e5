// Watches every memory access of a kernel. It counts sectors of global memory and wavefronts of shared memory,
// and finds races in shared memory.
//
// A traced kernel is built with -fsanitize=thread, but its calls come here and not to that sanitizer's library.
// A request is what a warp's lanes do on their nth visit to one instruction since they last waited for each other.
#include <algorithm>
#include <cstdint>
#include <unordered_map>
#include <vector>

#include "tracer.h"

namespace {

using Word = uint64_t;
constexpr int LANES = 32, BANKS = 32, BANK_BYTES = 4, SECTOR_BYTES = 32, WIDEST_ACCESS = 16;
constexpr int SEVERAL = -1;

// The next three are mirrored in tracer.py.
struct Region {
  Word start, bytes;
  Word requested_sectors, distinct_sectors;
};

struct SharedCounts {
  Word requests, wavefronts, conflicts;
};

struct Findings {
  SharedCounts plain, atomic;
  const void* racing_sites[2];
};

Region *regions, *regions_end;
Findings* findings;
std::vector<std::vector<uint8_t>> touched;  // For each sector of each region, a bit for reads and one for writes.

// Variables lie one after another in the block's shared memory, each from the first bank.
struct Variable {
  Word start, bytes, offset;
};
std::vector<Variable> variables;
Word shared_bytes;

int thread;
Word turn, block_epoch, warp_epoch;

// Races.

// Who has made one kind of access to a byte since the last block barrier.
struct Visitors {
  Word block_epoch, warp_epoch;
  int warp, thread;
  const void* site;
};
struct Byte {
  Visitors by_access[3];
};
std::vector<Byte> shadow;

void check_for_race(Byte& byte, Access access, const void* site) {
  int warp = thread / LANES;
  for (Access other : {READ, WRITE, ATOMIC}) {
    const Visitors& earlier = byte.by_access[other];
    if (earlier.block_epoch != block_epoch || (other == access && access != WRITE)) continue;
    if (earlier.warp != warp || (earlier.warp_epoch == warp_epoch && earlier.thread != thread))
      findings->racing_sites[0] = earlier.site, findings->racing_sites[1] = site;
  }
  Visitors& own = byte.by_access[access];
  if (own.block_epoch != block_epoch || (own.warp == warp && own.warp_epoch != warp_epoch))
    own = {block_epoch, warp_epoch, warp, thread, site};
  else if (own.warp != warp) own.warp = SEVERAL;
  else if (own.thread != thread) own.thread = SEVERAL;
}

// Requests.

struct Request {
  int n_lanes;
  uint8_t lanes[LANES];
  Word offsets[LANES];
};

struct Site {
  Word turn;
  Region* region;  // Null for shared memory.
  Access access;
  int bytes;
  size_t visits[LANES];
  std::vector<Request> requests;
};
std::unordered_map<Word, Site> sites;
std::vector<Site*> visited;

void join_request(Word instruction, Region* region, Word offset, int bytes, Access access) {
  Site& site = sites[instruction << 8 | (region ? region - regions + 1 : 0)];
  if (site.turn != turn) {
    site.turn = turn, site.region = region, site.access = access, site.bytes = bytes;
    std::fill_n(site.visits, LANES, 0);
    visited.push_back(&site);
  }
  size_t visit = site.visits[thread % LANES]++;
  if (visit == site.requests.size()) site.requests.emplace_back();
  Request& request = site.requests[visit];
  request.lanes[request.n_lanes] = thread % LANES;
  request.offsets[request.n_lanes++] = offset;
}

void count_sectors(const Site& site, Request& request) {
  Word *sectors = request.offsets, *end = sectors + request.n_lanes;
  for (Word* sector = sectors; sector < end; ++sector) *sector /= SECTOR_BYTES;
  std::sort(sectors, end);
  end = std::unique(sectors, end);
  site.region->requested_sectors += end - sectors;
  uint8_t directions = site.access == READ ? 1 : site.access == WRITE ? 2 : 3;
  for (Word* sector = sectors; sector < end; ++sector) {
    uint8_t& before = touched[site.region - regions][*sector];
    site.region->distinct_sectors += __builtin_popcount(directions & ~before);
    before |= directions;
  }
}

// A wavefront serves one word of each bank. Plain accesses to one word share it, and atomics take turns.
// Accesses of 8 bytes go by half warps, and those of 16 by quarters.
void count_wavefronts(const Site& site, const Request& request) {
  SharedCounts& counts = site.access == ATOMIC ? findings->atomic : findings->plain;
  int words = std::max(1, site.bytes / BANK_BYTES), depths[4][BANKS] = {};
  Word queues[4][BANKS][LANES];
  for (int place = 0; place < request.n_lanes; ++place) {
    Word word = request.offsets[place] / BANK_BYTES;
    int part = request.lanes[place] * words / LANES, &depth = depths[part][word % BANKS];
    Word* queue = queues[part][word % BANKS];
    if (site.access == ATOMIC || std::find(queue, queue + depth, word) == queue + depth) queue[depth++] = word;
  }
  ++counts.requests;
  for (int part = 0; part < words; ++part) {
    int deepest = *std::max_element(depths[part], depths[part] + BANKS);
    counts.wavefronts += deepest;
    counts.conflicts += std::max(0, deepest - 1);
  }
}

// A struct moves in the widest pieces that its size allows, each an instruction of its own.
void record(const void* site, Region* region, Word offset, Word bytes, Access access) {
  Word piece = std::min<Word>(WIDEST_ACCESS, bytes & -bytes);
  for (Word done = 0; done < bytes; done += piece)
    join_request(Word(site) << 8 | done / piece, region, offset + done, piece, access);
}

}  // namespace

extern "C" {

// The regions ascend, and hold all of the global memory that the launch may use.
void trace_launch(Region* given, int count, Findings* results) {
  regions = given, regions_end = given + count, findings = results;
  for (Site* site : visited) site->requests.clear();  // Of a launch that failed.
  visited.clear();
  touched.clear();
  for (Region* region = regions; region < regions_end; ++region) touched.emplace_back(region->bytes / SECTOR_BYTES + 1);
  ++turn;
}

void trace_block() {
  variables.clear();
  shared_bytes = 0;
}

void trace_shared(const volatile void* variable, unsigned long long bytes) {
  variables.push_back({Word(variable), bytes, shared_bytes});
  shared_bytes += (bytes / (BANKS * BANK_BYTES) + 1) * BANKS * BANK_BYTES;
  if (shadow.size() < shared_bytes) shadow.resize(shared_bytes);
}

void trace_barrier() { ++block_epoch; }
void trace_thread(int index) { thread = index; }

void trace_turn(bool is_warp_barrier) {
  for (Site* site : visited) {
    for (Request& request : site->requests) {
      if (site->region) count_sectors(*site, request);
      else count_wavefronts(*site, request);
    }
    site->requests.clear();
  }
  visited.clear();
  ++turn;
  warp_epoch += is_warp_barrier;
}

void trace_access(const void* pointer, unsigned long long bytes, Access access, const void* site) {
  Word address = Word(pointer);
  for (const Variable& variable : variables) {
    if (address - variable.start >= variable.bytes) continue;
    Word offset = variable.offset + address - variable.start;
    for (Word byte = offset; byte < offset + bytes; ++byte) check_for_race(shadow[byte], access, site);
    return record(site, nullptr, offset, bytes, access);
  }
  Region* after = std::partition_point(regions, regions_end, [&](const Region& each) { return each.start <= address; });
  if (after > regions && address - after[-1].start < after[-1].bytes)
    record(site, after - 1, address - after[-1].start, bytes, access);
}

#define HOOKS(suffix, bytes, ...)                                                                                      \
  void __tsan_read##suffix(void* at, ##__VA_ARGS__) { trace_access(at, bytes, READ, __builtin_return_address(0)); }    \
  void __tsan_write##suffix(void* at, ##__VA_ARGS__) { trace_access(at, bytes, WRITE, __builtin_return_address(0)); }
HOOKS(1, 1) HOOKS(2, 2) HOOKS(4, 4) HOOKS(8, 8) HOOKS(16, 16) HOOKS(_range, bytes, size_t bytes)
void __tsan_init() {}
}
