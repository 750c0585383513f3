// Numbering the distinct values of a column, by their bytes, in order of first appearance.
#pragma once

#include <cstdint>
#include <vector>

#include "kernels/table.hpp"

namespace lsfast {

// Item i is the `size` bytes at data + i * stride or, if there are offsets, those from
// data + offsets[i] to data + offsets[i + 1]. Memory may be read up to `end`.
struct Items {
  Index count;
  const char *data, *end;
  Index size, stride;
  const std::int64_t* offsets;
};

// The codes are bytes while that is enough, and `wide` otherwise.
class Codes {
 public:
  explicit Codes(Index count) : narrow(count) {}

  void set(Index row, Index code) {
    if (code > UINT8_MAX && wide.empty()) {
      wide.assign(narrow.begin(), narrow.end());
      narrow = std::vector<std::uint8_t>();
    }
    if (wide.empty()) {
      narrow[row] = static_cast<std::uint8_t>(code);
    } else {
      wide[row] = static_cast<std::uint32_t>(code);
    }
  }

  std::vector<std::uint8_t> narrow;
  std::vector<std::uint32_t> wide;
  std::vector<Index> first_rows;  // of each code
};

Codes encode(const Items& items);

}  // namespace lsfast
