// Thin matrix products in register tiles. Unlike a general GEMM they never pack the large
// operand `a`: with a few columns in `b`, packing would cost more than the arithmetic.
#pragma once

#include <algorithm>
#include <array>
#include <utility>

#include "kernels/lanes.hpp"

#define LSFAST_UNROLL _Pragma("GCC unroll 32")
#define LSFAST_INLINE_LAMBDA __attribute__((always_inline))

namespace lsfast::simd {

// Walks through Ahead in `n_steps` equal steps.
class Prefetcher {
 public:
  Prefetcher(const Ahead& ahead, Index n_steps)
      : at_(ahead.start), end_(ahead.start + ahead.bytes), stride_(ahead.stride) {
    gap_ = stride_ - ahead.bytes;
    step_ = ahead.start ? (ahead.bytes * ahead.runs + n_steps - 1) / n_steps : 0;
  }

  template <int Lines>
  EIGEN_ALWAYS_INLINE void advance() {
    LSFAST_UNROLL for (int line = 0; line < Lines; ++line) {
      if (step_ <= 64 * line) break;
      __builtin_prefetch(at_ + 64 * line, 0, 2);
    }
    at_ += step_;
    if (at_ > end_) [[unlikely]] {
      at_ += gap_;
      end_ += stride_;
    }
  }

 private:
  const char* at_;
  const char* end_;
  Index stride_, gap_, step_;
};

constexpr Index ceil_div(Index a, Index b) { return (a + b - 1) / b; }

template <class T, class A>
struct Tile {
  const A* a;
  const T* b;
  T* c;
  Index rows;
};

inline constexpr int combine_packets = n_registers == 32 ? 3 : 2;
inline constexpr int combine_columns = n_registers == 32 ? 8 : 6;

// A tile of c = a b with b(l, j) at b[l * b_row + j * b_column]: each b(l, j) is broadcast
// against `Packets` registers from column l of a.
template <class T, class A, int Packets, int Columns, bool Partial>
void combine_tile(const Product<T, A>& p, Tile<T, A> tile, Index b_row, Index b_column,
                  Prefetcher& prefetcher) {
  const FirstLanes<T> last(Partial ? tile.rows - (Packets - 1) * width<T> : width<T>);
  const auto load = [&](const auto* column, int i) LSFAST_INLINE_LAMBDA {
    const auto* from = column + i * width<T>;
    return Partial && i == Packets - 1 ? last.load(from) : AllLanes<T>{}.load(from);
  };
  const Index lda = p.lda, ldc = p.ldc;
  const bool accumulate = p.accumulate;
  Packet<T> sums[Columns][Packets];
  LSFAST_UNROLL for (int j = 0; j < Columns; ++j) {
    LSFAST_UNROLL for (int i = 0; i < Packets; ++i) {
      sums[j][i] = accumulate ? load(tile.c + j * ldc, i) : pset1<Packet<T>>(0);
    }
  }
  Prefetcher ahead = prefetcher;
  for (Index left = p.k; left > 0; --left, tile.a += lda, tile.b += b_row) {
    ahead.advance<ceil_div(Packets * width<T> * sizeof(A), 64)>();
    Packet<T> x[Packets];
    // `ahead` fills the second-level cache; the next tile moves on to the first.
    LSFAST_UNROLL for (int i = 0; i < Packets; ++i)
        __builtin_prefetch(tile.a + (Packets + i + 1) * width<T>);
    LSFAST_UNROLL for (int i = 0; i < Packets; ++i) x[i] = in_register(load(tile.a, i));
    LSFAST_UNROLL for (int j = 0; j < Columns; ++j) {
      const Packet<T> weight = pset1<Packet<T>>(tile.b[j * b_column]);
      LSFAST_UNROLL for (int i = 0; i < Packets; ++i) sums[j][i] = pmadd(x[i], weight, sums[j][i]);
    }
  }
  prefetcher = ahead;
  LSFAST_UNROLL for (int j = 0; j < Columns; ++j) {
    LSFAST_UNROLL for (int i = 0; i < Packets; ++i) {
      T* to = tile.c + j * ldc + i * width<T>;
      Partial&& i == Packets - 1 ? last.store(to, sums[j][i]) : pstoreu(to, sums[j][i]);
    }
  }
}

// Entry [p][j] has j + 1 columns. Row p = 0 holds the full tiles, and p > 0 those that end
// within their p-th register.
template <class T, class A, int... I>
constexpr auto combine_tiles(std::integer_sequence<int, I...>) {
  return std::array{
      &combine_tile<T, A, (I < combine_columns ? combine_packets : I / combine_columns),
                    I % combine_columns + 1, (I >= combine_columns)>...};
}

// Columns are shared out evenly, since a last tile of one or two would idle the multipliers.
class ColumnSplit {
 public:
  ColumnSplit(Index n, Index most) : count(ceil_div(n, most)), size_(n) {
    if (count > 1) {
      size_ = n / count;
      larger_ = n % count;
    }
  }
  Index size(Index part) const { return size_ + (part < larger_); }
  Index begin(Index part) const { return part * size_ + std::min(part, larger_); }
  const Index count;

 private:
  Index size_, larger_ = 0;
};

template <class T, class A, bool TransposeB>
void combine(const Product<T, A>& p) {
  static constexpr auto tiles = combine_tiles<T, A>(
      std::make_integer_sequence<int, (combine_packets + 1) * combine_columns>{});
  constexpr Index tile_rows = combine_packets * width<T>;
  const Index b_row = TransposeB ? p.ldb : 1, b_column = TransposeB ? 1 : p.ldb;
  const ColumnSplit split(p.n, combine_columns);
  Prefetcher prefetcher(p.ahead, ceil_div(p.m, tile_rows) * split.count * p.k);
  for (Index i = 0; i < p.m; i += tile_rows) {
    const Index rows = std::min(tile_rows, p.m - i);
    const Index kind = rows == tile_rows ? 0 : ceil_div(rows, width<T>);
    for (Index part = 0, j = 0; part < split.count; j += split.size(part++)) {
      tiles[kind * combine_columns + split.size(part) - 1](
          p, {p.a + i, p.b + j * b_column, p.c + i + j * p.ldc, rows}, b_row, b_column, prefetcher);
    }
  }
}

inline constexpr int dot_rows = n_registers == 32 ? 4 : 3;
inline constexpr int dot_columns = n_registers == 32 ? 6 : 4;

// A tile of c = a' b: Rows x Columns dot products, each in one register.
template <class T, class A, int Rows, int Columns>
void dot_tile(const Product<T, A>& p, Tile<T, A> tile, Prefetcher& prefetcher) {
  const Index lda = p.lda, ldb = p.ldb, ldc = p.ldc;
  Packet<T> sums[Columns][Rows];
  LSFAST_UNROLL for (int j = 0; j < Columns; ++j) {
    LSFAST_UNROLL for (int i = 0; i < Rows; ++i) sums[j][i] = pset1<Packet<T>>(0);
  }
  Prefetcher ahead = prefetcher;
  for_each_packet<T>(p.k, [&](Index l, const auto& lanes) LSFAST_INLINE_LAMBDA {
    ahead.advance<ceil_div(Rows * width<T> * sizeof(A), 64)>();
    Packet<T> x[Rows];
    LSFAST_UNROLL for (int i = 0; i < Rows; ++i) __builtin_prefetch(tile.a + (Rows + i) * lda + l);
    LSFAST_UNROLL for (int i = 0; i < Rows; ++i) x[i] =
        in_register(lanes.load(tile.a + i * lda + l));
    LSFAST_UNROLL for (int j = 0; j < Columns; ++j) {
      const Packet<T> weights = in_register(lanes.load(tile.b + j * ldb + l));
      LSFAST_UNROLL for (int i = 0; i < Rows; ++i) sums[j][i] = pmadd(x[i], weights, sums[j][i]);
    }
  });
  prefetcher = ahead;
  const bool accumulate = p.accumulate;
  LSFAST_UNROLL for (int j = 0; j < Columns; ++j) {
    store_totals(sums[j], tile.c + j * ldc, accumulate);
  }
}

template <class T, class A, int... I>
constexpr auto dot_tiles(std::integer_sequence<int, I...>) {
  return std::array{&dot_tile<T, A, I / dot_columns + 1, I % dot_columns + 1>...};
}

template <class T, class A>
void dots(const Product<T, A>& p) {
  static constexpr auto tiles =
      dot_tiles<T, A>(std::make_integer_sequence<int, dot_rows * dot_columns>{});
  const ColumnSplit split(p.n, dot_columns);
  Prefetcher prefetcher(p.ahead, ceil_div(p.m, dot_rows) * split.count * ceil_div(p.k, width<T>));
  // Groups of columns of b that fit the first-level cache stay there while a goes by.
  const Index group =
      split.count == 1 ? 1 : std::max<Index>(28000 / (split.size(0) * p.k * sizeof(T)), 1);
  for (Index first = 0; first < split.count; first += group) {
    for (Index i = 0; i < p.m; i += dot_rows) {
      const Index rows = std::min<Index>(dot_rows, p.m - i);
      for (Index part = first; part < std::min(first + group, split.count); ++part) {
        const Index j = split.begin(part);
        tiles[(rows - 1) * dot_columns + split.size(part) - 1](
            p, {p.a + i * p.lda, p.b + j * p.ldb, p.c + i + j * p.ldc, rows}, prefetcher);
      }
    }
  }
}

}  // namespace lsfast::simd
