// What a traced build tells tracer.cpp, beyond the plain reads and writes that the compiler reports.
#pragma once

enum Access { READ, WRITE, ATOMIC };

extern "C" {
void trace_block();
void trace_shared(const volatile void* variable, unsigned long long bytes);
void trace_barrier();
void trace_thread(int index);
// Every lane of the running warp has reached its next wait.
void trace_turn(bool is_warp_barrier);
void trace_access(const void* address, unsigned long long bytes, Access access, const void* site);
}
