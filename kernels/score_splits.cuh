// The search for the best split of one feature in one new node.
//
// A warp takes one feature of one node, and a lane LANE_BINS neighbouring bins. Subtraction from the parent, prefix
// sums and gains happen in one pass, in registers. candidates: (outputs, 2 * max_width, features).
// The template's GENERAL form adds counts, bounds, sparse features, categories and drawn cuts.
#pragma once
#include "histogram.cuh"

constexpr int THREADS = 128;
constexpr int BUCKET_CELLS = CATEGORY_BUCKETS + 1;
constexpr int EVERY_CUT = -1;

struct __align__(16) Candidate {
  double gain;
  int order;  // Twice the bin, plus 1 if missing values were tried on the left. The lowest wins a tie.
  int missing_left;
  int64 left_gradient;
  int64 left_hessian;
};

struct Sums {
  int64 gradient;
  int64 hessian;
  int64 count;

  __device__ Sums operator+(Sums other) const {
    return {gradient + other.gradient, hessian + other.hessian, count + other.count};
  }
  __device__ Sums operator-(Sums other) const {
    return {gradient - other.gradient, hessian - other.hessian, count - other.count};
  }
  template <bool GENERAL, typename Function>
  __device__ Sums map(Function function) const {
    return {function(gradient), function(hessian), GENERAL ? function(count) : 0};
  }
};

// One feature's cells in one slot.
struct Cells {
  longlong2* pairs;
  int64* counts;  // Null unless rows are counted.

  template <bool GENERAL>
  __device__ Sums load(int cell) const {
    longlong2 pair = pairs[cell];
    return {pair.x, pair.y, GENERAL && counts ? counts[cell] : 0};
  }
};

// One feature's bins in one node.
template <bool GENERAL>
struct Histogram {
  Cells summed;
  Cells parent;  // If present, `summed` is the sibling's, to be subtracted from this.
  Cells kept;  // If present, differences are stored here as they are read, for the node's children.
  int value_bins;
  int bins;
  int zero_bin = -1;
  Sums absent = {};  // The rows that a sparse feature does not store.

  // A cell past the last bin holds nothing that was written.
  __device__ Sums finish(int bin, Sums stored) const {
    return bin >= bins ? Sums{} : GENERAL && bin == zero_bin ? stored + absent : stored;
  }

  __device__ Sums at(int bin) const {
    if (bin >= bins) return {};
    int cell = cell_of(bin, lanes_for(bins));
    Sums sums = summed.load<GENERAL>(cell);
    return finish(bin, parent.pairs ? parent.load<GENERAL>(cell) - sums : sums);
  }

  // The LANE_BINS bins from `first` on, with all of their loads in flight at once.
  __device__ void read(int first, Sums (&own)[LANE_BINS]) const {
    int lanes = lanes_for(bins), cell = min(first / LANE_BINS, lanes - 1);
#pragma unroll
    for (int index = 0; index < LANE_BINS; ++index) own[index] = summed.load<GENERAL>(cell + index * lanes);
    if (parent.pairs) {
#pragma unroll
      for (int index = 0; index < LANE_BINS; ++index)
        own[index] = parent.load<GENERAL>(cell + index * lanes) - own[index];
    }
    if (kept.pairs && first < bins) {
#pragma unroll
      for (int index = 0; index < LANE_BINS; ++index) {
        kept.pairs[cell + index * lanes] = make_longlong2(own[index].gradient, own[index].hessian);
        if (GENERAL && kept.counts) kept.counts[cell + index * lanes] = own[index].count;
      }
    }
#pragma unroll
    for (int index = 0; index < LANE_BINS; ++index) own[index] = finish(first + index, own[index]);
  }

  // Calls `visit` for this lane's share of the bins.
  template <typename Visit>
  __device__ void each_bin(Visit visit) const {
    for (int first = lane() * LANE_BINS; first < bins; first += WARP * LANE_BINS) {
      Sums own[LANE_BINS];
      read(first, own);
#pragma unroll
      for (int index = 0; index < LANE_BINS; ++index) visit(first + index, own[index]);
    }
  }

  // A pass of its own for keeping, which also finds the absent rows.
  __device__ void settle(const Feature& feature, Sums total) {
    Sums stored = {};
    each_bin([&](int, Sums sums) { stored = stored + sums; });
    kept = {};
    if (GENERAL && feature.storage == SPARSE) {
      absent = total - stored.map<GENERAL>([](int64 part) { return warp_sum(part); });
      zero_bin = feature.zero_bin;
    }
  }
};

template <bool GENERAL>
struct Search {
  const Work& work;
  const Node& node;
  Sums total;
  double gradient_unit, hessian_unit, lower, upper;

  __device__ Search(const Work& work, int id)
      : work(work),
        node(own_nodes(work)[id]),
        total{node.gradient, node.hessian, GENERAL && work.counts_rows ? node.count : 0},
        gradient_unit(own_tree_reals(work).gradient_unit),
        hessian_unit(own_tree_reals(work).hessian_unit),
        lower(own_reals(work)[id].lower),
        upper(own_reals(work)[id].upper) {}

  __device__ bool can_split() const { return node.depth < work.max_depth && node.count >= work.min_samples_split; }

  __device__ Histogram<GENERAL> histogram(const Table& table, int feature) const {
    auto cells = [&](int64 slot) -> Cells {
      int64 *words = histogram_at(work, slot), first = work.first_cells[feature];
      return {(longlong2*)words + first, GENERAL && work.counts_rows ? words + 2 * work.n_cells + first : nullptr};
    };
    bool is_derived = !node.built;
    return {cells(node.slot ^ is_derived),
            is_derived ? cells(own_nodes(work)[node.parent].slot) : Cells{},
            is_derived && node.depth + 1 < work.max_depth ? cells(node.slot) : Cells{},
            (int)table.features[feature].value_bins,
            (int)table.features[feature].bins};
  }

  __device__ bool is_open(const Table& table, int feature) const {
    if (work.node_features < table.n_features &&
        !is_feature_drawn(feature, own_tree(work).key, node.key, table.n_features, work.tree_features,
                          work.node_features))
      return false;
    for (int word = 0; word < work.interaction_words; ++word) {
      int64 shared = work.interaction_sets[feature * work.interaction_words + word];
      for (int64 above = node.parent; above >= 0 && shared; above = own_nodes(work)[above].parent)
        shared &= work.interaction_sets[own_nodes(work)[above].feature * work.interaction_words + word];
      if (shared) return true;
    }
    return work.interaction_words == 0;
  }

  __device__ Derivatives reals(Sums sums) const { return {sums.gradient * gradient_unit, sums.hessian * hessian_unit}; }

  __device__ double step(Derivatives sum) const {
    return bounded_step(sum, work.reg_lambda, work.reg_alpha, lower, upper);
  }

  __device__ double bounded_similarity(double step, Derivatives sum) const {
    return step_similarity(step, sum, work.reg_lambda, work.reg_alpha);
  }

  __device__ double parent_similarity() const {
    Derivatives sum = reals(total);
    return GENERAL && work.is_bounded ? bounded_similarity(step(sum), sum) : similarity(sum, work.reg_lambda);
  }

  __device__ double gain(Sums left_sums, double baseline, int direction) const {
    Sums right_sums = total - left_sums;
    Derivatives left = reals(left_sums), right = reals(right_sums);
    // One unit stands in for "any weight at all".
    double least = fmax(work.min_child_weight, hessian_unit);
    if (left.hessian < least || right.hessian < least) return 0.0;
    if (GENERAL && work.counts_rows && min(left_sums.count, right_sums.count) < work.min_samples_leaf) return 0.0;
    if (!GENERAL || !work.is_bounded) return round_gain(pair_similarity(left, right, work.reg_lambda) - baseline);
    double left_step = step(left), right_step = step(right);
    if (direction * (right_step - left_step) < 0) return 0.0;
    return round_gain(bounded_similarity(left_step, left) + bounded_similarity(right_step, right) - baseline);
  }

  // One cut among the bins that the node's hessians span.
  __device__ int draw_cut(const Histogram<GENERAL>& histogram, int feature) const {
    int lowest = histogram.value_bins, highest = 0;
    histogram.each_bin([&](int bin, Sums sums) {
      if (bin < histogram.value_bins && sums.hessian > 0) lowest = min(lowest, bin), highest = bin;
    });
    return drawn_cut(feature, node.key, warp_min(lowest), -warp_min(-highest));
  }

  // This lane's best candidate at the cut, or at EVERY_CUT, with a gain of 0 if it has none.
  __device__ Candidate scan(const Histogram<GENERAL>& histogram, int cut, double baseline, int direction) const {
    Candidate best = {};
    Sums missing = histogram.at(histogram.value_bins), passed = {};
    auto offer = [&](Sums left, int order, bool missing_left) {
      double found = gain(left, baseline, direction);
      if (found > best.gain) best = {found, order, missing_left, left.gradient, left.hessian};
    };
    for (int tile = 0; tile < histogram.bins; tile += WARP * LANE_BINS) {
      int first = tile + lane() * LANE_BINS;
      Sums own[LANE_BINS], lane_sum = {};
      histogram.read(first, own);
#pragma unroll
      for (int index = 0; index < LANE_BINS; ++index) lane_sum = lane_sum + own[index];
      Sums through = passed + lane_sum.map<GENERAL>([](int64 part) { return warp_scan(part); }),
           left = through - lane_sum;
      passed = through.map<GENERAL>([](int64 part) { return __shfl_sync(ALL_LANES, part, WARP - 1); });
#pragma unroll
      for (int index = 0; index < LANE_BINS; ++index) {
        int bin = first + index;
        if (bin >= histogram.value_bins) break;
        left = left + own[index];
        if (cut != EVERY_CUT && bin != cut) continue;
        // Without a weight of their own, missing values follow the heavier child.
        bool follows_left = missing.hessian == 0 && 2 * left.hessian >= total.hessian;
        offer(follows_left ? left + missing : left, 2 * bin, follows_left);
        if (missing.hessian > 0) offer(left + missing, 2 * bin + 1, true);
      }
    }
    return best;
  }
};

// Sorts the levels that a node holds into buckets. Other levels go with the missing values, in the last one.
struct Buckets {
  const Search<true>& search;
  int value_bins, levels = 0;
  double node_mean, lowest = infinity(), highest = -infinity();

  __device__ Buckets(const Search<true>& search, const Histogram<true>& histogram)
      : search(search), value_bins(histogram.value_bins) {
    Derivatives node = search.reals(search.total);
    node_mean = node.gradient / node.hessian;
    histogram.each_bin([&](int bin, Sums sums) {
      if (!holds(bin, sums)) return;
      double level = statistic(sums);
      lowest = fmin(lowest, level);
      highest = fmax(highest, level);
      ++levels;
    });
    lowest = -warp_max(-lowest);
    highest = warp_max(highest);
    levels = warp_sum(levels);
  }

  __device__ bool holds(int bin, Sums sums) const { return bin < value_bins && sums.hessian > 0; }

  __device__ double statistic(Sums sums) const {
    return level_statistic(search.reals(sums), node_mean, search.work.category_smoothing);
  }

  __device__ int of(int bin, Sums sums) const {
    return holds(bin, sums) ? (int)bucket_position(statistic(sums), lowest, highest) : CATEGORY_BUCKETS;
  }

  // The histogram by bucket, in this warp's part of shared memory.
  __device__ Histogram<true> gather(const Histogram<true>& histogram) const {
    int words = (2 + search.work.counts_rows) * BUCKET_CELLS;
    uint64* slot = (uint64*)dynamic_shared + warp() * words;
    for (int word = lane(); word < words; word += WARP) slot[word] = 0;
    __syncwarp();
    histogram.each_bin([&](int bin, Sums sums) {
      int cell = cell_of(of(bin, sums), lanes_for(BUCKET_CELLS));
      if (sums.gradient) atomicAdd(slot + 2 * cell, (uint64)sums.gradient);
      if (sums.hessian) atomicAdd(slot + 2 * cell + 1, (uint64)sums.hessian);
      if (sums.count) atomicAdd(slot + 2 * BUCKET_CELLS + cell, (uint64)sums.count);
    });
    __syncwarp();
    int64* counts = search.work.counts_rows ? (int64*)slot + 2 * BUCKET_CELLS : nullptr;
    return {{(longlong2*)slot, counts}, {}, {}, CATEGORY_BUCKETS, BUCKET_CELLS};
  }
};

// Whether this lane has the warp's highest gain, and the lowest order among those.
__device__ inline bool wins_warp(double gain, int order) {
  bool is_highest = gain == warp_max(gain);
  int lowest = warp_min(is_highest ? order : 0x7fffffff);
  uint32 winners = __ballot_sync(ALL_LANES, is_highest && order == lowest);
  return lane() == __ffs(winners) - 1;
}

__device__ inline Candidate* candidates_of(const Work& work, const Table& table, Candidate* candidates, int index) {
  return candidates + (blockIdx.y * 2LL * work.max_width + index) * table.n_features;
}

template <bool GENERAL>
__device__ inline void score_feature(const Work& work, const Table& table, Candidate* candidates) {
  // Siblings are neighbours, so that the histogram that both read is fetched once.
  int task = blockIdx.x * (THREADS / WARP) + warp(), pair_task = task / 2;
  int index = pair_task / table.n_features * 2 + task % 2, feature = pair_task % table.n_features;
  int id = own_tree(work).first_new + index;
  if (id >= own_tree(work).size) return;
  Search<GENERAL> search(work, id);
  if (!search.can_split()) return;

  Histogram<GENERAL> histogram = search.histogram(table, feature);
  const Feature& described = table.features[feature];
  bool is_open = search.is_open(table, feature);
  if ((!is_open && histogram.kept.pairs) || (GENERAL && described.storage == SPARSE))
    histogram.settle(described, search.total);
  Candidate best = {};
  if (is_open) {
    double cost = 0.0;
    int cut = EVERY_CUT;
    if constexpr (GENERAL) {
      if (described.categorical) {
        Buckets buckets(search, histogram);
        histogram.kept = {};
        histogram = buckets.gather(histogram);
        cost = max(buckets.levels - 2, 0) * own_tree_reals(work).level_cost;
      }
      if (work.draws_cuts) {
        cut = search.draw_cut(histogram, feature);
        histogram.kept = {};
      }
    }
    best = search.scan(histogram, cut, search.parent_similarity() + cost,
                       GENERAL && work.monotone ? work.monotone[feature] : 0);
  }
  if (wins_warp(best.gain, best.order)) candidates_of(work, table, candidates, index)[feature] = best;
}

