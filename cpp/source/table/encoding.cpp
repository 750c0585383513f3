#include "source/table/encoding.hpp"

#include <algorithm>
#include <bit>
#include <cstring>
#include <string_view>

namespace lsfast {
namespace {

constexpr std::uint64_t odd_multiplier = 0x9e3779b97f4a7c15;

std::string_view item_at(const Items& items, Index i) {
  if (!items.offsets) return {items.data + i * items.stride, static_cast<std::size_t>(items.size)};
  return {items.data + items.offsets[i], items.data + items.offsets[i + 1]};
}

std::uint64_t word_at(const char* bytes) {
  std::uint64_t word;
  std::memcpy(&word, bytes, 8);
  return word;
}

// One to one on items of the same size up to 8 bytes, which therefore need no comparison.
std::uint64_t hash_of(std::string_view item, const char* end) {
  std::uint64_t hash = 0;
  const std::size_t size = item.size();
  if (size >= 8) {
    for (std::size_t i = 0; i + 8 < size; i += 8) {
      hash = std::rotl((hash ^ word_at(item.data() + i)) * odd_multiplier, 29);
    }
    hash ^= word_at(item.data() + size - 8);
  } else if (std::endian::native == std::endian::little && end - item.data() >= 8) {
    hash = word_at(item.data()) & ((std::uint64_t{1} << 8 * size) - 1);
  } else if (size > 0) {
    std::memcpy(&hash, item.data(), size);
  }
  return (hash ^ hash >> 32) * odd_multiplier;
}

struct Entry {
  std::uint64_t hash = 0;
  std::size_t size = 0;
  Index code = -1;
};

}  // namespace

// Open addressing, in a table sparse enough that a collision rarely costs a misprediction.
Codes encode(const Items& items) {
  Codes codes(items.count);
  int shift = 64 - 9;
  std::vector<Entry> table(std::size_t{1} << (64 - shift));
  const auto find = [&](std::uint64_t hash, auto matches) -> Entry& {
    std::size_t slot = hash >> shift;
    while (table[slot].code >= 0 && !matches(table[slot])) slot = (slot + 1) & (table.size() - 1);
    return table[slot];
  };
  for (Index i = 0; i < items.count; ++i) {
    const std::string_view item = item_at(items, i);
    const std::uint64_t hash = hash_of(item, items.end);
    Entry& entry = find(hash, [&](const Entry& other) {
      return other.hash == hash && other.size == item.size() &&
             (item.size() <= 8 || item == item_at(items, codes.first_rows[other.code]));
    });
    if (entry.code >= 0) {
      codes.set(i, entry.code);
      continue;
    }
    entry = {hash, item.size(), std::ssize(codes.first_rows)};
    codes.set(i, entry.code);
    codes.first_rows.push_back(i);
    if (3 * codes.first_rows.size() < table.size()) continue;
    std::vector<Entry> old(2 * table.size());
    old.swap(table);
    --shift;
    for (const Entry& moved : old) {
      if (moved.code >= 0) find(moved.hash, [](const Entry&) { return false; }) = moved;
    }
  }
  return codes;
}

}  // namespace lsfast
