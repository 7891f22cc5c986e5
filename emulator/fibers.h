// A CUDA thread as a fiber, which runs until it must wait for its warp or its block.
// Kernels see this file, so it includes no system header: NVRTC gives them none either.
#pragma once

#define INLINE inline __attribute__((always_inline))

#ifdef __SANITIZE_THREAD__
#include "tracer.h"
#define TRACE(call) call
#define UNTRACED __attribute__((noinline, no_sanitize_thread))
#else
#define TRACE(call)
#define UNTRACED INLINE
#endif

#if defined(__x86_64__) && !defined(EMULATOR_UCONTEXT)
#define EMULATOR_OWN_SWITCH
#endif

namespace {
namespace emulator {

using Word = unsigned long long;
constexpr int LANES = 32;
// Huge as an integer and as a float, so that a value nobody wrote shows in the result.
constexpr Word POISON = 0x7f7f7f7f7f7f7f7f;

struct Index { unsigned x, y, z; };

// One bit each, so that the scheduler sees at a glance what a warp's lanes wait for.
enum Wait : unsigned {
  RETURNED = 1, BARRIER = 2, WARP_BARRIER = 4, VOTE = 8,
  SHUFFLE = 16, SHUFFLE_UP = 32, SHUFFLE_DOWN = 64, SHUFFLE_XOR = 128,
};

struct alignas(64) Fiber {
  void *stack_pointer, *frame_pointer, *resume_at;
  Index index;
  Wait wait;
  int line;
};

Fiber* current;
Fiber** next_in_turn;  // A warp's live lanes in a random order, then the scheduler.
unsigned waits;        // What the lanes that have had their turn wait for.
Index block_index, block_size, grid_size;
// Lanes read the last turn's offers while they write this turn's, so an exchange takes one switch.
Word *offers, *last_offers;
unsigned votes, last_votes;
int barrier_count, last_barrier_count;
unsigned char* dynamic_memory;

[[noreturn]] void fail(const char* format, ...) __attribute__((format(printf, 1, 2)));

#ifdef EMULATOR_OWN_SWITCH
// Inlined and free of call and ret, so that the processor predicts each jump. The compiler
// saves whichever of the clobbered registers are live.
INLINE void switch_fiber(Fiber* from, Fiber* to) {
  asm volatile(
      "leaq 1f(%%rip), %%rax\n"
      "movq %%rsp, (%0)\n movq %%rbp, 8(%0)\n movq %%rax, 16(%0)\n"
      "movq (%1), %%rsp\n movq 8(%1), %%rbp\n jmp *16(%1)\n"
      "1:"
      : "+D"(from), "+S"(to)
      :
      : "rax", "rbx", "rcx", "rdx", "r8", "r9", "r10", "r11", "r12", "r13", "r14", "r15", "xmm0", "xmm1",
        "xmm2", "xmm3", "xmm4", "xmm5", "xmm6", "xmm7", "xmm8", "xmm9", "xmm10", "xmm11", "xmm12", "xmm13",
        "xmm14", "xmm15", "cc", "memory");
}
#else
void switch_fiber(Fiber* from, Fiber* to);
#endif

UNTRACED void pass_turn() {
  Fiber* from = current;
  current = *next_in_turn++;
  TRACE(trace_thread(current->index.x));
  switch_fiber(from, current);
}

UNTRACED void wait_for(Wait wait, int line) {
  current->wait = wait;
  current->line = line;
  waits |= wait;
  pass_turn();
}

UNTRACED int own_lane() { return current->index.x % LANES; }

INLINE void wait_for_warp(Wait wait, unsigned mask, int line) {
  if (mask != ~0u) fail("line %d: only the full warp mask is emulated, not %#x", line, mask);
  wait_for(wait, line);
}

template <typename T>
UNTRACED T exchange(Wait wait, unsigned mask, T value, int source, int line) {
  static_assert(sizeof(T) == 4 || sizeof(T) == 8, "a shuffle moves 32 or 64 bits");
  __builtin_memcpy(&offers[own_lane()], &value, sizeof value);
  wait_for_warp(wait, mask, line);
  __builtin_memcpy(&value, &last_offers[source], sizeof value);
  return value;
}

INLINE unsigned vote(unsigned mask, bool predicate, int line) {
  votes |= unsigned(predicate) << own_lane();
  wait_for_warp(VOTE, mask, line);
  return last_votes;
}

INLINE int barrier(bool predicate, int line) {
  barrier_count += predicate;
  wait_for(BARRIER, line);
  return last_barrier_count;
}

// The first thread of a block to pass a __shared__ declaration poisons it and counts its bytes.
Word block_serial;
void claim_shared(const volatile void* variable, Word bytes);

INLINE void declare_shared(const volatile void* variable, Word bytes, Word& claimed_by) {
  if (claimed_by != block_serial) claim_shared(variable, bytes);
  claimed_by = block_serial;
}

}  // namespace emulator
}  // namespace
