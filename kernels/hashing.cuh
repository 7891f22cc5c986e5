// gpugbdt/arithmetic/hashing.py, operation for operation.
#pragma once
#include "common.cuh"

enum KeyPurpose { SAMPLING = 1, ROUNDING, FEATURES, ROOT, CHILD, CUTS = CHILD + 2 };
constexpr int SHUFFLE_ROUNDS = 6;

__device__ inline uint32 mix(uint32 x) {
  x = (x ^ (x >> 16)) * 0x21F0AAADu;
  x = (x ^ (x >> 15)) * 0x735A2D97u;
  return x ^ (x >> 15);
}

__device__ inline uint32 derive(uint32 key, uint32 counter) { return mix(key + (counter + 1) * 0x1E3779B9u); }

__device__ inline uint32 tree_key(uint32 seed, uint32 round, uint32 output) {
  return derive(derive(mix(seed), round), output);
}

__device__ inline uint32 row_hash(uint32 key, uint32 row) { return mix(key ^ row); }

__device__ inline int shuffle(uint32 key, int position, int size) {
  position = (position + __umulhi(derive(key, 0), size)) % size;
  for (int round = 1; round <= SHUFFLE_ROUNDS; ++round) {
    uint32 round_key = derive(key, round);
    int partner = (int)__umulhi(round_key, size) - position;
    if (partner < 0) partner += size;
    if (mix(round_key ^ max(position, partner)) & 1) position = partner;
  }
  return position;
}

__device__ inline bool is_feature_drawn(int feature, uint32 key_of_tree, uint32 key_of_node, int n_features,
                                        int per_tree, int per_node) {
  int in_tree = shuffle(derive(key_of_tree, FEATURES), feature, n_features);
  return in_tree < per_tree && shuffle(derive(key_of_node, FEATURES), in_tree, per_tree) < per_node;
}

__device__ inline int drawn_cut(int feature, uint32 key_of_node, int lowest, int highest) {
  return lowest + __umulhi(derive(derive(key_of_node, CUTS), feature), max(highest - lowest, 0));
}
