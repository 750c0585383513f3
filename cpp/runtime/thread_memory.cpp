#include "runtime/thread_memory.hpp"

#include <sys/resource.h>

#include <array>
#include <cstdlib>
#include <exception>
#include <vector>

namespace lsfast {
namespace {

struct alignas(64) Line {
  char bytes[64];
};

thread_local std::array<std::vector<Line>, n_thread_buffers> buffers;

}  // namespace

void* thread_buffer(int slot, Index bytes) {
  std::vector<Line>& lines = buffers[slot];
  if (std::ssize(lines) * 64 < bytes) lines = std::vector<Line>((bytes + 63) / 64);
  return lines.data();
}

// `volatile` keeps the calls that are made for their allocations alone.
bool prepare_thread() noexcept {
  void* volatile room = std::malloc(32 << 10);
  if (!room) return false;
  std::free(room);
  [[maybe_unused]] const volatile auto used = std::uncaught_exceptions() + buffers[0].size();
  return true;
}

bool memory_is_capped() noexcept {
  rlimit space{}, data{};
  getrlimit(RLIMIT_AS, &space);
  getrlimit(RLIMIT_DATA, &data);
  return space.rlim_cur != RLIM_INFINITY || data.rlim_cur != RLIM_INFINITY;
}

}  // namespace lsfast
