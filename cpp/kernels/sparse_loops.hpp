// The loops that sparse_table.hpp describes. They work on bands of up to `most_lines` cache lines
// of each row, which stay in registers.
#pragma once

#include "kernels/solver_loops.hpp"
#include "kernels/sparse_table.hpp"

namespace lsfast::simd {

inline constexpr int most_lines = 4;

// `Factors` is the number of factors, or 0 if it is known only at run time.
template <int Lines, int Factors>
struct Band {
  static constexpr int packets = Lines * lane_multiple / width<double>;
  using Registers = Doubles[packets];

  EIGEN_ALWAYS_INLINE const double* row(int factor, Index cell) const {
    return picks.rows[factor] + picks.indices[factor][cell] * picks.width + column;
  }

  EIGEN_ALWAYS_INLINE int n_factors() const { return Factors > 0 ? Factors : picks.n_factors; }

  // The CPU's own prefetching is too slow to follow the lists from page to page.
  EIGEN_ALWAYS_INLINE void prefetch_lists(Index cell, const double* coefficients) const {
    constexpr Index distance = 384;
    for (int factor = 0; factor < n_factors(); ++factor) {
      __builtin_prefetch(picks.indices[factor] + cell + distance);
    }
    if (coefficients) __builtin_prefetch(coefficients + cell + distance);
  }

  EIGEN_ALWAYS_INLINE void product(Index cell, Registers& out) const {
    for (int factor = 0; factor < n_factors() && picks.prefetch; ++factor) {
      const double* coming = row(factor, cell + look_ahead);
      LSFAST_UNROLL for (int l = 0; l < Lines; ++l) __builtin_prefetch(coming + l * lane_multiple);
    }
    load(row(0, cell), out);
    for (int factor = 1; factor < n_factors(); ++factor) {
      Registers next;
      load(row(factor, cell), next);
      LSFAST_UNROLL for (int p = 0; p < packets; ++p) out[p] = pmul(out[p], next[p]);
    }
  }

  static EIGEN_ALWAYS_INLINE void load(const double* from, Registers& out) {
    LSFAST_UNROLL for (int p = 0; p < packets; ++p) {
      out[p] = ploadu<Doubles>(from + p * width<double>);
    }
  }

  void gather(const double* coefficients, double* out, Index stride) const {
    const Index n_cells = picks.starts[picks.n_segments];
    for (Index cell = 0; cell < n_cells; ++cell, out += stride) {
      prefetch_lists(cell, nullptr);
      Registers term;
      product(cell, term);
      const Doubles scale = all(coefficients ? coefficients[cell] : 1);
      LSFAST_UNROLL for (int p = 0; p < packets; ++p) {
        pstoreu(out + column + p * width<double>, pmul(scale, term[p]));
      }
    }
  }

  void sum(const double* coefficients, double* out) const {
    const auto add = [&](Index cell, Registers& sums) LSFAST_INLINE_LAMBDA {
      Registers term;
      product(cell, term);
      const Doubles scale = all(coefficients[cell]);
      LSFAST_UNROLL for (int p = 0; p < packets; ++p) sums[p] = pmadd(scale, term[p], sums[p]);
    };
    for (Index s = 0, cell = 0; s < picks.n_segments; ++s, out += picks.width) {
      // Two sums hide the latency of an addition.
      Registers even, odd;
      LSFAST_UNROLL for (int p = 0; p < packets; ++p) even[p] = odd[p] = all(0);
      const Index end = picks.starts[s + 1];
      for (; cell + 1 < end; cell += 2) {
        prefetch_lists(cell, coefficients);
        add(cell, even);
        add(cell + 1, odd);
      }
      if (cell < end) add(cell++, even);
      LSFAST_UNROLL for (int p = 0; p < packets; ++p) {
        pstoreu(out + column + p * width<double>, padd(even[p], odd[p]));
      }
    }
  }

  void dot(const double* own, const CellIndex* slices, double* out) const {
    for (Index s = 0, cell = 0; s < picks.n_segments; ++s) {
      Registers shared;
      load(own + slices[s] * picks.width + column, shared);
      const auto lanes = [&](Index at) LSFAST_INLINE_LAMBDA {
        Registers term;
        product(at, term);
        Doubles total = pmul(shared[0], term[0]);
        LSFAST_UNROLL for (int p = 1; p < packets; ++p) total = pmadd(shared[p], term[p], total);
        return total;
      };
      const Index end = picks.starts[s + 1];
      for (; cell + 4 <= end; cell += 4) {
        prefetch_lists(cell, nullptr);
        const Doubles four[]{lanes(cell), lanes(cell + 1), lanes(cell + 2), lanes(cell + 3)};
        store_totals<double>(four, out + cell, column > 0);
      }
      for (; cell < end; ++cell) out[cell] = predux(lanes(cell)) + (column > 0 ? out[cell] : 0);
    }
  }

  // A copy, which the stores cannot change.
  const Picks picks;
  const Index column;
};

// Calls body(band) for bands that cover a row.
template <int Lines = most_lines, class Body>
EIGEN_ALWAYS_INLINE void for_each_band(const Picks& picks, Index column, Body body) {
  for (; column + Lines * lane_multiple <= picks.width; column += Lines * lane_multiple) {
    if (picks.n_factors == 2) {
      body(Band<Lines, 2>{picks, column});
    } else {
      body(Band<Lines, 0>{picks, column});
    }
  }
  if constexpr (Lines > 1) for_each_band<Lines - 1>(picks, column, body);
}

[[gnu::flatten]] inline void gather_picks(const Picks& picks, const double* coefficients,
                                          double* out, Index stride) {
  for_each_band(picks, 0, [&](const auto& band) { band.gather(coefficients, out, stride); });
}

[[gnu::flatten]] inline void sum_picks(const Picks& picks, const double* coefficients,
                                       double* out) {
  for_each_band(picks, 0, [&](const auto& band) { band.sum(coefficients, out); });
}

[[gnu::flatten]] inline void dot_picks(const Picks& picks, const double* own,
                                       const CellIndex* slices, double* out) {
  for_each_band(picks, 0, [&](const auto& band) { band.dot(own, slices, out); });
}

// GCC warns that the alignment of a register's type is not part of a template argument.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wignored-attributes"
using Square = PacketBlock<Doubles, width<double>>;
#pragma GCC diagnostic pop

inline void to_rows(Index m, Index n, const double* matrix, Index ld, double* rows) {
  constexpr int side = width<double>;
  const Index length = padded(n);
  for_each_packet<double>(m, [&](Index i, const auto& lanes) LSFAST_INLINE_LAMBDA {
    for (Index j = 0; j < length; j += side) {
      Square square;
      LSFAST_UNROLL for (int l = 0; l < side; ++l) {
        square.packet[l] = j + l < n ? lanes.load(matrix + (j + l) * ld + i) : all(0);
      }
      ptranspose(square);
      LSFAST_UNROLL for (int l = 0; l < side; ++l) {
        if (i + l < m) pstoreu(rows + (i + l) * length + j, square.packet[l]);
      }
    }
  });
}

inline constexpr SparseKernels sparse_table{&gather_picks, &sum_picks, &dot_picks, &to_rows};

}  // namespace lsfast::simd
