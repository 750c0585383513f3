// Small problems that differ from row to row, with one row in each lane.
#pragma once

#include "kernels/products.hpp"
#include "kernels/solver_table.hpp"

namespace lsfast::simd {

using Doubles = Packet<double>;

inline Doubles all(double value) { return pset1<Doubles>(value); }

// By L D L', with a system in each lane.
inline void solve_rows(const RowSystems& given) {
  const RowSystems p = given;
  const Index n = p.n;
  // Column j of L has the reciprocal of its pivot on top, and the right-hand side as row n.
  const auto at = [&](Index i, Index j) LSFAST_INLINE_LAMBDA {
    return p.scratch + (j * (2 * n + 1 - j) / 2 + i) * width<double>;
  };
  for_each_packet<double>(p.m, [&](Index row, const auto& lanes) {
    const double* entry = p.grams + row;
    Doubles failed = all(0);
    for (Index j = 0; j < n; ++j) {
      for (Index i = j; i < n; ++i, entry += p.ld) pstoreu(at(i, j), lanes.load(entry));
      pstoreu(at(n, j), lanes.load(p.right + j * p.ld + row));
      const Doubles least = pmul(all(p.tolerance), ploadu<Doubles>(at(j, j)));
      for (Index l = 0; l < j; ++l) {
        const Doubles share = pmul(ploadu<Doubles>(at(j, l)), pnegate(ploadu<Doubles>(at(l, l))));
        const double* from = at(j, l);
        for (double* to = at(j, j); to <= at(n, j); to += width<double>, from += width<double>) {
          pstoreu(to, pmadd(share, ploadu<Doubles>(from), ploadu<Doubles>(to)));
        }
      }
      const Doubles pivot = ploadu<Doubles>(at(j, j));
      failed = por(failed, pcmp_le(pivot, pmax(least, all(0))));
      pstoreu(at(j, j), pdiv(all(1), pselect(failed, all(1), pivot)));
    }
    for (Index j = n - 1; j >= 0; --j) {
      Doubles sum = ploadu<Doubles>(at(n, j));
      for (Index i = j + 1; i < n; ++i) {
        sum = psub(sum, pmul(ploadu<Doubles>(at(i, j)), ploadu<Doubles>(at(n, i))));
      }
      const Doubles solution = pmul(sum, ploadu<Doubles>(at(j, j)));
      pstoreu(at(n, j), solution);
      // Setting every bit gives a NaN.
      lanes.store(p.solutions + j * p.ld + row, por(solution, failed));
    }
  });
}

// Some registers of rows at once, which hides the latency of each entry's sum.
template <bool Shared, int Packets, class Lanes>
void descend_together(const RowDescents& p, Index row, const Lanes& lanes) {
  constexpr Index step = width<double>, stride = Packets * step;
  const Index n = p.n;
  double *const x = p.scratch, *const right = x + n * stride, *const inverse = right + n * stride;
  const auto entry = [&](Index r, Index s, int k) LSFAST_INLINE_LAMBDA {
    if constexpr (Shared) return all(p.grams[r * n + s]);
    const Index low = std::min(r, s), high = std::max(r, s);
    return lanes.load(p.grams + (low * n - low * (low + 1) / 2 + high) * p.ld + row + k * step);
  };
  const auto for_each_entry = [&](auto body) LSFAST_INLINE_LAMBDA {
    for (Index r = 0; r < n; ++r) {
      LSFAST_UNROLL for (int k = 0; k < Packets; ++k) {
        body(r, k, r * stride + k * step, r * p.ld + row + k * step);
      }
    }
  };
  for_each_entry([&](Index r, int k, Index own, Index given) LSFAST_INLINE_LAMBDA {
    // An entry that no cell sees is zero.
    const Doubles diagonal = entry(r, r, k), seen = pcmp_lt(all(0), diagonal);
    pstoreu(x + own, pand(pmax(lanes.load(p.solutions + given), all(0)), seen));
    pstoreu(right + own, lanes.load(p.right + given));
    pstoreu(inverse + own, pand(pdiv(all(1), pselect(seen, diagonal, all(1))), seen));
  });
  double first_change = 0;
  for (int round = 0; round < p.most_rounds; ++round) {
    Doubles changes = all(0);
    for (Index r = 0; r < n; ++r) {
      Doubles fitted[Packets];
      LSFAST_UNROLL for (int k = 0; k < Packets; ++k) fitted[k] = all(0);
      // The entry that has just changed comes last.
      for (Index count = 0, s = r; count < n; ++count, s = s + 1 == n ? 0 : s + 1) {
        LSFAST_UNROLL for (int k = 0; k < Packets; ++k) {
          fitted[k] = pmadd(entry(r, s, k), ploadu<Doubles>(x + s * stride + k * step), fitted[k]);
        }
      }
      LSFAST_UNROLL for (int k = 0; k < Packets; ++k) {
        const Index own = r * stride + k * step;
        const Doubles old = ploadu<Doubles>(x + own);
        const Doubles slope = psub(ploadu<Doubles>(right + own), fitted[k]);
        const Doubles moved = pmax(pmadd(slope, ploadu<Doubles>(inverse + own), old), all(0));
        pstoreu(x + own, moved);
        changes = pmadd(psub(moved, old), psub(moved, old), changes);
      }
    }
    const double change = predux(changes);
    if (round == 0) first_change = change;
    if (change <= p.tolerance * first_change) break;
  }
  for_each_entry([&](Index, int, Index own, Index given) LSFAST_INLINE_LAMBDA {
    lanes.store(p.solutions + given, ploadu<Doubles>(x + own));
  });
}

template <bool Shared>
void descend_rows_as(const RowDescents& p) {
  constexpr int packets = 4;
  const Index n_whole = p.m - p.m % (packets * width<double>);
  for (Index row = 0; row < n_whole; row += packets * width<double>) {
    descend_together<Shared, packets>(p, row, AllLanes<double>{});
  }
  for (Index row = n_whole; row < p.m; row += width<double>) {
    descend_together<Shared, 1>(p, row,
                                FirstLanes<double>(std::min<Index>(p.m - row, width<double>)));
  }
}

inline void descend_rows(const RowDescents& given) {
  const RowDescents p = given;
  p.shared ? descend_rows_as<true>(p) : descend_rows_as<false>(p);
}

}  // namespace lsfast::simd
