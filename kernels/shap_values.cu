// SHAP values and interactions. gpugbdt/backends/shap_tours.py has the mathematics and defines the terms.
//
// A block takes one tour of one tree at a time, for a tile of rows. A thread owns a row and the tour's
// four points. Every row takes the same steps, so a warp never diverges and reads each split once.
//
// Credits are added as 64-bit integers, so their order cannot matter. The points' weights arrive scaled
// so that the sum of every tree's largest |value| is below 2^58, and no total exceeds eight times that.
#include "common.cuh"

constexpr int TILE = 128;
constexpr int POINTS = 4;
constexpr int ACTIONS = 8;
enum Action { ENTER, LEFT_LEAF, CROSS, RIGHT_LEAF, LEAVE, TWIG };

// A state holds these parts for each thread, TILE apart. Only interactions need slopes.
constexpr int LEAN = 0, REACH = 1, LEFT_MEAN = REACH + POINTS, SLOPE = LEFT_MEAN + POINTS;
constexpr int PARTS = SLOPE + POINTS;
constexpr int SHARED_PARTS = 39;

struct __align__(16) ShapSplit {
  double threshold;
  double left_share;
  double earlier_share;
  double left_value;
  double right_value;
  int feature;
  int parent;
  int height;
  int earlier_height;
  int first_word;
  short earlier_way;
  short missing_left;
};

struct ShapJob {
  const ShapSplit* splits;
  const int64* steps;
  const int64* tours;  // (n_tours, 4)
  const double* points;  // (rules, 2, POINTS)
  const uint32* category_words;
  const double* columns;  // (features, n_rows)
  double* spill;  // (blocks, n_heights, PARTS, TILE): the states that shared memory has no room for
  int64* credits;  // (outputs, width, width or 1, n_rows), zeroed
  int64 n_rows;
  int64 n_tours;
  int64 n_tasks;
  int64 tiles_together;  // so many tiles take every tour before the next start, to stay in the cache
  int n_heights;
  int width;
};

// One division serves the four points. No arrival is below its t, so their product cannot underflow.
__device__ inline void trusts_and_rates(const double (&places)[POINTS], double share,
                                        double (&trusts)[POINTS], double (&rates)[POINTS]) {
  if (share == 1.0) {
#pragma unroll
    for (int point = 0; point < POINTS; ++point) trusts[point] = places[point], rates[point] = 1.0;
    return;
  }
  double arrivals[POINTS];
#pragma unroll
  for (int point = 0; point < POINTS; ++point) arrivals[point] = fma(places[point], 1.0 - share, share);
  double low = arrivals[0] * arrivals[1], high = arrivals[2] * arrivals[3], of_all = 1.0 / (low * high);
#pragma unroll
  for (int point = 0; point < POINTS; ++point) {
    double inverse = of_all * (point < 2 ? high : low) * arrivals[point ^ 1];
    trusts[point] = places[point] * inverse;
    rates[point] = share * inverse * inverse;
  }
}

__device__ inline bool goes_left(const ShapSplit& split, double cell, const uint32* words) {
  if (split.first_word < 0) return isnan(cell) ? split.missing_left : cell <= split.threshold;
  if (isnan(cell)) return split.missing_left;
  int code = (int)cell;
  return __ldg(words + split.first_word + code / 32) >> code % 32 & 1;
}

template <bool INTERACTIONS>
__device__ inline void take_tour(const ShapJob& job, const int64* tour, int64 row, double* shared,
                                 double* spill) {
  constexpr int USED_PARTS = INTERACTIONS ? PARTS : SLOPE;
  // State 0 belongs to twigs, which keep nothing.
  auto state_at = [&](int height) {
    return height <= SHARED_PARTS / USED_PARTS ? shared + (height - 1) * USED_PARTS * TILE
                                             : spill + (int64)height * PARTS * TILE;
  };
  const double* cells = job.columns + row;
  int64 partners = INTERACTIONS ? job.width : 1;
  int64* credits = job.credits + tour[2] * job.width * partners * job.n_rows + row;
  auto add_credit = [&](int feature, int partner, double credit) {
    atomicAdd((uint64*)credits + (feature * partners + partner) * job.n_rows, (uint64)__double2ll_rn(credit));
  };

  double places[POINTS], reach[POINTS], mean[POINTS], trusts[POINTS], rates[POINTS];
#pragma unroll
  for (int point = 0; point < POINTS; ++point) {
    places[point] = job.points[tour[3] * 2 * POINTS + point];
    reach[point] = job.points[(tour[3] * 2 + 1) * POINTS + point];
    mean[point] = 0.0;
  }
  const int64 *next = job.steps + tour[0], *end = job.steps + tour[1];
  for (int64 upcoming = __ldg(next); next < end;) {
    int action = upcoming & (ACTIONS - 1);
    const ShapSplit split = job.splits[(uint64)upcoming / ACTIONS];
    if (++next < end) upcoming = __ldg(next);
    if (action == LEFT_LEAF || action == RIGHT_LEAF) {
#pragma unroll
      for (int point = 0; point < POINTS; ++point)
        mean[point] = action == LEFT_LEAF ? split.left_value : split.right_value;
      continue;
    }

    double* state = action == TWIG ? nullptr : state_at(split.height);
    double lean;
    if (action == ENTER || action == TWIG) {
      double cell = __ldg(cells + split.feature * job.n_rows);
      bool is_here = split.earlier_way == 0 || state_at(split.earlier_height)[LEAN] * split.earlier_way > 0;
      trusts_and_rates(places, split.earlier_share, trusts, rates);
      lean = (goes_left(split, cell, job.category_words) ? 1.0 : 0.0) - split.left_share;
      lean = is_here ? lean : 0.0;
    } else {
      lean = state[LEAN];
      trusts_and_rates(places, split.earlier_share, trusts, rates);
    }

    if (action == ENTER || action == CROSS) {
      if (action == ENTER) state[LEAN] = lean;
#pragma unroll
      for (int point = 0; point < POINTS; ++point) {
        double taken = fma(trusts[point], lean, split.left_share);
        if (action == ENTER) {
          state[(REACH + point) * TILE] = reach[point];
        } else {
          state[(LEFT_MEAN + point) * TILE] = mean[point];
          reach[point] = state[(REACH + point) * TILE];
          taken = 1.0 - taken;
        }
        reach[point] *= taken;
        if (INTERACTIONS)
          state[(SLOPE + point) * TILE] =
              (action == ENTER ? lean : -lean) * rates[point] / (taken == 0.0 ? 1.0 : taken);
      }
      continue;
    }

    // The running reach is spent by now, and becomes each point's credit.
    double total = 0.0;
#pragma unroll
    for (int point = 0; point < POINTS; ++point) {
      double left = split.left_value, right = split.right_value;
      if (action == LEAVE) {
        left = state[(LEFT_MEAN + point) * TILE], right = mean[point];
        reach[point] = state[(REACH + point) * TILE];
      }
      mean[point] = fma(fma(trusts[point], lean, split.left_share), left - right, right);
      reach[point] *= rates[point] * (left - right);
      total += reach[point];
    }
    add_credit(split.feature, INTERACTIONS ? split.feature : 0, total * lean);
    for (int index = split.parent; INTERACTIONS && index >= 0; index = job.splits[index].parent) {
      const ShapSplit& ancestor = job.splits[index];
      if (ancestor.feature == split.feature) continue;
      const double* above = state_at(ancestor.height);
      total = 0.0;
#pragma unroll
      for (int point = 0; point < POINTS; ++point)
        total = fma(reach[point], above[(SLOPE + point) * TILE], total);
      add_credit(split.feature, ancestor.feature, total * lean);
    }
  }
}

template <bool INTERACTIONS>
__device__ inline void take_tours(const ShapJob& job) {
  __shared__ double busiest[SHARED_PARTS * TILE];
  double* spill = job.spill + (int64)blockIdx.x * job.n_heights * PARTS * TILE + threadIdx.x;
  for (int64 task = blockIdx.x; task < job.n_tasks; task += gridDim.x) {
    int64 turn = task / job.tiles_together;
    int64 tile = turn / job.n_tours * job.tiles_together + task % job.tiles_together;
    int64 row = tile * TILE + threadIdx.x;
    if (row < job.n_rows)
      take_tour<INTERACTIONS>(job, job.tours + turn % job.n_tours * 4, row, busiest + threadIdx.x, spill);
  }
}

extern "C" __global__ void __launch_bounds__(TILE, 5) shap_values(ShapJob job) { take_tours<false>(job); }

extern "C" __global__ void __launch_bounds__(TILE, 4) shap_interactions(ShapJob job) { take_tours<true>(job); }

// float32 to float64. Denormals, which the card would flush to zero, are converted as integers.
extern "C" __global__ void cells_to_double(const uint32* floats, int64 count, double* doubles) {
  for (int64 cell = grid_thread(); cell < count; cell += grid_threads()) {
    uint32 bits = floats[cell], magnitude = bits & 0x7fffffffu;
    double denormal = magnitude * (bits == magnitude ? 0x1p-149 : -0x1p-149);
    doubles[cell] = magnitude < 0x00800000u ? denormal : (double)__uint_as_float(bits);
  }
}
