// The memory that belongs to one thread.
#pragma once

#include "kernels/table.hpp"

namespace lsfast {

inline constexpr int n_thread_buffers = 16;

// At least `bytes` of the calling thread's memory, aligned to 64 and kept from call to call.
void* thread_buffer(int slot, Index bytes);

// glibc allocates a library's thread-local data on first use, and aborts if it cannot. For the C++
// runtime that first use is the first exception, which may well be std::bad_alloc. This makes all
// such first uses now, and is false, without throwing, if there is no room for them.
bool prepare_thread() noexcept;

// Whether the process has a limit that can make even a small allocation fail.
bool memory_is_capped() noexcept;

}  // namespace lsfast
