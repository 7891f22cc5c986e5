// Small kernels for the emulator's own tests. Some are wrong on purpose.

struct Affine {
  const double* input;
  int count;
  double slope;
};

extern "C" __global__ void __launch_bounds__(2 * WARP, 1) affine(const __grid_constant__ Affine line, double* output) {
  if (grid_thread() < line.count) output[grid_thread()] = line.slope * line.input[grid_thread()] + 0.1;
}

extern "C" __global__ void histogram(const uint8* __restrict__ bins, const int64* values, int count, int64* totals) {
  uint32* words = (uint32*)dynamic_shared;
  for (int word = threadIdx.x; word < 512; word += blockDim.x) words[word] = 0;
  __syncthreads();
  for (int64 row = grid_thread(); row < count; row += grid_threads())
    add_to_shared(&words[bins[row]], &words[256 + bins[row]], __ldg(values + row));
  __syncthreads();
  for (int bin = threadIdx.x; bin < 256; bin += blockDim.x) add_to_global(totals + bin, join_words(words[bin], words[256 + bin]));
}

extern "C" __global__ void scan(const int64* values, int64* before, int64* totals) {
  before[grid_thread()] = block_scan(values[grid_thread()], totals[blockIdx.x]);
}

extern "C" __global__ void exchanges(const double* values, double* moved, uint32* votes) {
  double value = values[threadIdx.x];
  moved += 5 * threadIdx.x, votes += 6 * threadIdx.x;
  moved[0] = __shfl_sync(ALL_LANES, value, 3, 8);
  moved[1] = __shfl_up_sync(ALL_LANES, value, 2);
  moved[2] = __shfl_down_sync(ALL_LANES, value, 5, 16);
  moved[3] = __shfl_xor_sync(ALL_LANES, (float)value, 9);
  moved[4] = warp_max(value);
  votes[0] = __ballot_sync(ALL_LANES, value > 0);
  votes[1] = __any_sync(ALL_LANES, value > 0);
  votes[2] = __all_sync(ALL_LANES, value > 0);
  if (threadIdx.x >= 70) return;
  votes[3] = __syncthreads_count(value > 0);
  votes[4] = __syncthreads_or(threadIdx.x == 69);
  votes[5] = __syncthreads_and(threadIdx.x != 69);
}

extern "C" __global__ void known_answers(int64* answers) {
  int64 found[] = {__byte_perm(0x33221100, 0x77665544, 0x0527), __funnelshift_r(0x10, 0x3, 36),
                   __umulhi(1u << 31, 6), __clz(0), __clzll(1), __ffsll(1LL << 40), __popcll(~0ull),
                   __double2ll_rn(2.5), __double2ll_rn(1e300), __double2int_rd(-0.5),
                   __float_as_uint(__double2float_rd(0.1)), __double2hiint(1.0), min(-1, 2u)};
  for (int place = 0; place < sizeof found / 8; ++place) answers[place] = found[place];
}

extern "C" __global__ void arrivals(int* counter, int* places) {
  int block = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
  places[block * blockDim.x + threadIdx.x] = atomicAdd(counter, 1);
}

extern "C" __global__ void mirror(int* output, int span, int barrier) {
  __shared__ int staged[128];
  staged[threadIdx.x] = threadIdx.x;
  if (barrier == 1) __syncwarp();
  if (barrier == 2) __syncthreads();
  output[threadIdx.x] = staged[threadIdx.x ^ (span - 1)];
}

template <typename T>
__device__ inline T read_then_clear(int index) {
  __shared__ T single, several[4];
  T* pointer = several;
  T value = single & pointer[index];
  __syncthreads();
  single = pointer[index] = 0;
  return value;
}

extern "C" __global__ void unwritten(int* output, int index) {
  output[2 * grid_thread()] = read_then_clear<int>(index);
  output[2 * grid_thread() + 1] = *(int*)dynamic_shared;
  __syncthreads();
  *(int*)dynamic_shared = 0;
}

extern "C" __global__ void write_dynamic(int index) { dynamic_shared[index] = 1; }

extern "C" __global__ void divergent(int split, int shuffle) {
  if (threadIdx.x >= split) __syncthreads();
  else if (shuffle) warp_sum(1);
  else __syncthreads();
}

extern "C" __global__ void load_vector(const uint8* bytes, int offset, uint32* sum) {
  uint4 words = *(const uint4*)(bytes + offset);
  *sum = words.x + words.y + words.z + words.w;
}

template <typename T>
__device__ inline void copy_strided(const void* input, void* output, int stride) {
  T* staged = (T*)dynamic_shared;
  staged[threadIdx.x * max(stride, 1)] = ((const T*)input)[threadIdx.x * stride];
  __syncthreads();
  ((T*)output)[threadIdx.x] = staged[threadIdx.x * stride];
}

extern "C" __global__ void strided(const void* input, void* output, int bytes, int stride) {
  if (bytes == 1) copy_strided<uint8>(input, output, stride);
  if (bytes == 4) copy_strided<uint32>(input, output, stride);
  if (bytes == 8) copy_strided<uint2>(input, output, stride);
  if (bytes == 16) copy_strided<uint4>(input, output, stride);
}

extern "C" __global__ void tally(const int* words, int* total) {
  for (int visit = 0; visit <= lane() / 16; ++visit) atomicAdd((int*)dynamic_shared + words[lane()], 1);
  atomicAdd(total, 1);
}

__device__ inline uint2 swapped(uint2 pair) { return {pair.y, pair.x}; }

// Each step is (thread, action, byte), or a wait for all of them.
enum Action { LOAD, STORE, ADD, LOAD_PAIR, STORE_PAIR, STORE_BYTE, SYNC_BLOCK, SYNC_WARP, SHUFFLE };

extern "C" __global__ void scripted(const int* steps, int n_steps, int* output) {
  __shared__ uint2 pairs[2];
  for (const int* step = steps; step < steps + 3 * n_steps; step += 3) {
    if (step[1] == SYNC_BLOCK) __syncthreads();
    if (step[1] == SYNC_WARP) __syncwarp();
    if (step[1] == SHUFFLE) warp_sum(1);
    if (threadIdx.x != step[0]) continue;
    uint8* byte = (uint8*)pairs + step[2];
    if (step[1] == LOAD) *output = *(int*)byte;
    if (step[1] == STORE) *(int*)byte = 1;
    if (step[1] == ADD) atomicAdd((int*)byte, 1);
    if (step[1] == LOAD_PAIR) *output = swapped(*(uint2*)byte).x;
    if (step[1] == STORE_PAIR) *(uint2*)byte = swapped({1, 2});
    if (step[1] == STORE_BYTE) *byte = 1;
  }
}
