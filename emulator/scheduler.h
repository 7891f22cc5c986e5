// Runs a launch, one block at a time. Each warp runs alone as far as the next block barrier,
// which is the order most likely to expose a missing one. Blocks, warps and lanes go in random order.
#pragma once
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include <utility>

#include "fibers.h"
#ifndef EMULATOR_OWN_SWITCH
#include <ucontext.h>
#endif

namespace {
namespace emulator {

// Mirrored by `_Launch` in compiler.py.
struct Launch {
  Index grid;
  unsigned threads;
  Word dynamic_bytes, max_shared_bytes, seed;
  void** arguments;
};

constexpr int MAX_THREADS = 1024;
constexpr Word MAX_STATIC_BYTES = 48 << 10;
// The odd part keeps the tops of the stacks out of each other's cache sets.
constexpr Word STACK_BYTES = (64 << 10) + 320;
constexpr Word DYNAMIC_ROOM = 1 << 20;
constexpr int LANE_ORDERS = 64;

Launch launch;
void (*kernel_body)();
Fiber fibers[MAX_THREADS + 2];
Fiber *const scheduler = &fibers[MAX_THREADS], *const caller = &fibers[MAX_THREADS + 1];
char* stacks;
unsigned char* dynamic_end;  // Inaccessible pages start here.
Word static_bytes;
unsigned lane_orders[LANE_ORDERS][LANES];
char error[512];

unsigned random_below(unsigned bound) {
  launch.seed = launch.seed * 6364136223846793005 + 1442695040888963407;
  return (launch.seed >> 32) * bound >> 32;
}

void random_order(unsigned* order, unsigned count) {
  for (unsigned item = 0; item < count; ++item) {
    unsigned place = random_below(item + 1);
    order[item] = order[place];
    order[place] = item;
  }
}

char* stack_of(Fiber* fiber) { return stacks + (fiber - fibers) * STACK_BYTES; }

#ifdef EMULATOR_OWN_SWITCH
void start_fiber(Fiber* fiber, void (*entry)()) {
  void** return_address = (void**)(stack_of(fiber) + STACK_BYTES) - 1;
  *return_address = nullptr;
  fiber->stack_pointer = return_address;
  fiber->frame_pointer = nullptr;
  fiber->resume_at = (void*)entry;
}
#else
ucontext_t contexts[MAX_THREADS + 2];

void switch_fiber(Fiber* from, Fiber* to) { swapcontext(&contexts[from - fibers], &contexts[to - fibers]); }

void start_fiber(Fiber* fiber, void (*entry)()) {
  ucontext_t* context = &contexts[fiber - fibers];
  getcontext(context);
  context->uc_stack.ss_sp = stack_of(fiber);
  context->uc_stack.ss_size = STACK_BYTES;
  makecontext(context, entry, 0);
}
#endif

// Abandons the launch. Fibers own nothing, so their stacks need no unwinding.
void fail(const char* format, ...) {
  int used = sprintf(error, "block (%u, %u, %u)", block_index.x, block_index.y, block_index.z);
  used += current == scheduler ? sprintf(error + used, ": ") : sprintf(error + used, ", thread %u: ", current->index.x);
  va_list values;
  va_start(values, format);
  vsnprintf(error + used, sizeof error - used, format, values);
  va_end(values);
  switch_fiber(current, caller);
  abort();
}

[[noreturn]] void fail_past_dynamic_memory() {
  fail("dynamic shared memory is used past the %llu bytes asked for", launch.dynamic_bytes);
}

void on_fault(int signal, siginfo_t* fault, void*) {
  if (signal == SIGFPE) fail("integer division by zero");
  if (Word(fault->si_addr) - Word(dynamic_end) < DYNAMIC_ROOM) fail_past_dynamic_memory();
  fail("illegal or misaligned access at %p; the sanitized mode names the line", fault->si_addr);
}

void claim_shared(const volatile void* variable, Word bytes) {
  memset(const_cast<void*>(variable), POISON & 255, bytes);
  TRACE(trace_shared(variable, bytes));
  static_bytes += bytes;
  if (static_bytes > MAX_STATIC_BYTES) fail("static shared memory exceeds the limit of %llu bytes", MAX_STATIC_BYTES);
  if (static_bytes + launch.dynamic_bytes > launch.max_shared_bytes)
    fail("%llu static and %llu dynamic bytes of shared memory exceed the limit of %llu", static_bytes,
         launch.dynamic_bytes, launch.max_shared_bytes);
}

void run_thread() {
  for (;;) {  // Once for each block.
    kernel_body();
    wait_for(RETURNED, 0);
  }
}

[[noreturn]] void fail_deadlocked(Fiber* warp) {
  Fiber* first = warp;
  while (first->wait == RETURNED) ++first;
  Fiber* other = first;
  while (other->wait == RETURNED || other->wait == first->wait) ++other;
  fail("deadlock: thread %u waits at line %d, but thread %u of the same warp at line %d", first->index.x,
       first->line, other->index.x, other->line);
}

// Runs the warp until each lane is at a block barrier or has returned.
void run_warp(Fiber* warp) {
  Word buffers[2][LANES];
  offers = buffers[0], last_offers = buffers[1];
  Fiber* turn[LANES + 1];
  unsigned returned = 0;
  do {
    // The order changes at __syncwarp and whenever a lane drops out, but not at each shuffle: that would be slow.
    int live = 0;
    for (unsigned lane : lane_orders[random_below(LANE_ORDERS)]) {
      if (warp[lane].wait == RETURNED) returned |= 1u << lane;
      else turn[live++] = &warp[lane];
    }
    if (live == 0) return;
    turn[live] = scheduler;
    do {
      waits = votes = 0;
      next_in_turn = turn;
      pass_turn();
      TRACE(trace_turn(waits & WARP_BARRIER));
      unsigned kinds = waits & ~RETURNED;
      if (kinds & (kinds - 1)) fail_deadlocked(warp);
      if (returned || waits & RETURNED)
        for (int lane = 0; lane < LANES; ++lane)
          if (warp[lane].wait == RETURNED) offers[lane] = POISON;
      std::swap(offers, last_offers);
      last_votes = votes;
    } while (!(waits & (RETURNED | BARRIER | WARP_BARRIER)));
  } while (waits & ~(RETURNED | BARRIER));
}

// Whether any thread waits at a block barrier. All that do must be at the same one.
bool block_is_waiting() {
  Fiber* first = nullptr;
  for (Fiber* fiber = fibers; fiber < fibers + launch.threads; ++fiber) {
    if (fiber->wait == RETURNED) continue;
    if (!first) first = fiber;
    if (fiber->line != first->line)
      fail("deadlock: thread %u waits at the barrier on line %d, but thread %u at that on line %d", first->index.x,
           first->line, fiber->index.x, fiber->line);
  }
  return first;
}

void run_block() {
  ++block_serial;
  static_bytes = barrier_count = 0;
  memset(dynamic_memory, POISON & 255, dynamic_end - dynamic_memory);
  TRACE(trace_block());
  TRACE(trace_shared(dynamic_memory, launch.dynamic_bytes));
  for (unsigned thread = 0; thread < launch.threads; ++thread) fibers[thread].wait = BARRIER;
  unsigned warps = launch.threads / LANES, order[MAX_THREADS / LANES];
  do {
    TRACE(trace_barrier());
    random_order(order, warps);
    for (unsigned place = 0; place < warps; ++place) run_warp(fibers + order[place] * LANES);
    last_barrier_count = std::exchange(barrier_count, 0);
  } while (block_is_waiting());
  // Alignment leaves a few bytes before the inaccessible pages.
  for (unsigned char* spare = dynamic_memory + launch.dynamic_bytes; spare < dynamic_end; ++spare)
    if (*spare != (POISON & 255)) fail_past_dynamic_memory();
}

unsigned* block_order;

void run_grid() {
  Index grid = launch.grid;
  for (unsigned place = 0; place < grid.x * grid.y * grid.z; ++place) {
    unsigned block = block_order[place];
    block_index = {block % grid.x, block / grid.x % grid.y, block / grid.x / grid.y};
    run_block();
  }
  switch_fiber(scheduler, caller);
}

void* reserve(Word bytes) {
  return mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
}

void set_up_once() {
  if (stacks) return;
  stacks = (char*)reserve((MAX_THREADS + 1) * STACK_BYTES);
  dynamic_end = (unsigned char*)reserve(2 * DYNAMIC_ROOM) + DYNAMIC_ROOM;
  mprotect(dynamic_end, DYNAMIC_ROOM, PROT_NONE);
  launch.seed = 1;
  for (auto& order : lane_orders) random_order(order, LANES);
}

// Returns what went wrong, or an empty string.
const char* run_launch(void (*body)(), const Launch& request) {
  set_up_once();
  launch = request;
  kernel_body = body;
  grid_size = launch.grid;
  block_size = {launch.threads, 1, 1};
  dynamic_memory = dynamic_end - (launch.dynamic_bytes + 15) / 16 * 16;
  error[0] = 0;
  unsigned blocks = grid_size.x * grid_size.y * grid_size.z;
  block_order = (unsigned*)calloc(blocks, sizeof(unsigned));
  random_order(block_order, blocks);
  for (unsigned thread = 0; thread < launch.threads; ++thread) {
    fibers[thread].index = {thread, 0, 0};
    start_fiber(&fibers[thread], run_thread);
  }
  start_fiber(scheduler, run_grid);

#ifdef __SANITIZE_ADDRESS__
  constexpr int FAULTS[] = {SIGFPE};  // The sanitizer's own report of a bad address names the line.
#else
  constexpr int FAULTS[] = {SIGFPE, SIGSEGV, SIGBUS};
#endif
  struct sigaction action = {}, before[NSIG];
  action.sa_sigaction = on_fault;
  action.sa_flags = SA_SIGINFO | SA_NODEFER;  // The handler never returns.
  for (int signal : FAULTS) sigaction(signal, &action, &before[signal]);
  current = scheduler;
  switch_fiber(caller, scheduler);
  for (int signal : FAULTS) sigaction(signal, &before[signal], nullptr);
  free(block_order);
  return error;
}

// What compiler.py exports for each kernel: its parameters as the compiler sees them, and its launch.

using Report = void (*)(const char* name, Word bytes);

template <typename T>
void describe_type(Report report) { report(__PRETTY_FUNCTION__, sizeof(T)); }

template <auto kernel>
struct Entry;

template <typename... Parameters, void (*kernel)(Parameters...)>
struct Entry<kernel> {
  static void describe(Report report) { (describe_type<Parameters>(report), ...); }

  template <size_t... places>
  static void call(std::index_sequence<places...>) { kernel(*static_cast<Parameters*>(launch.arguments[places])...); }

  static const char* run(const Launch* request) {
    return run_launch([] { call(std::index_sequence_for<Parameters...>()); }, *request);
  }
};

}  // namespace emulator
}  // namespace
