// The loops that solver_table.hpp describes.
#pragma once

#include "kernels/row_loops.hpp"

namespace lsfast::simd {

// One register's rows of a x, for a with n columns.
EIGEN_ALWAYS_INLINE Doubles combination(const double* a, Index lda, const double* x, Index n) {
  Doubles sum = all(0), other = sum;
  Index l = 0;
  for (; l + 1 < n; l += 2, a += 2 * lda) {
    sum = pmadd(ploadu<Doubles>(a), all(x[l]), sum);
    other = pmadd(ploadu<Doubles>(a + lda), all(x[l + 1]), other);
  }
  return padd(l < n ? pmadd(ploadu<Doubles>(a), all(x[l]), sum) : sum, other);
}

// With u = H a, the inverse without the old row a is H + u u' / (1 - a'u) (Sherman & Morrison).
// With v the new row and w that inverse times v, the new inverse loses w w' / (1 + v'w).
inline Index regress_rows(const RowRegressions& given, Index first, Index end) {
  const RowRegressions p = given;
  const Index ld = padded(p.k);
  double *const c = p.scratch, *const u = c + ld, *const v = u + ld, *const w = v + ld;
  const auto each = [&](auto body) LSFAST_INLINE_LAMBDA {
    for (Index i = 0; i < p.k; i += width<double>) body(i);
  };
  const auto at = [](const double* from) LSFAST_INLINE_LAMBDA { return ploadu<Doubles>(from); };
  for (Index j = first; j < end; ++j) {
    double* a = p.own + j * ld;
    Doubles au = all(0), cu = au, vv = au, vu = au, vw = au;
    each([&](Index i) {
      const Doubles near = combination(p.own + i, ld, p.within + j * p.ld_within, p.n);
      const Doubles c_i = padd(at(p.cross + j * ld + i), near);
      const Doubles u_i = combination(p.inverse + i, ld, a, p.k);
      pstoreu(c + i, c_i);
      pstoreu(u + i, u_i);
      au = pmadd(at(a + i), u_i, au);
      cu = pmadd(c_i, u_i, cu);
    });
    const double rest = 1 - predux(au), leaving = 1 / rest;
    if (!(rest > 0.05)) return j;
    each([&](Index i) {
      const Doubles v_i =
          pmadd(all(predux(cu) * leaving), at(u + i), combination(p.inverse + i, ld, c, p.k));
      pstoreu(v + i, v_i);
      vv = pmadd(v_i, v_i, vv);
      vu = pmadd(v_i, at(u + i), vu);
    });
    if (predux(vv) > 1) return j;
    each([&](Index i) {
      const Doubles w_i =
          pmadd(all(predux(vu) * leaving), at(u + i), combination(p.inverse + i, ld, v, p.k));
      pstoreu(w + i, w_i);
      pstoreu(a + i, at(v + i));
      vw = pmadd(at(v + i), w_i, vw);
    });
    const double entering = -1 / (1 + predux(vw));
    each([&](Index i) {
      const Doubles u_i = pmul(all(leaving), at(u + i)), w_i = pmul(all(entering), at(w + i));
      for (Index l = 0; l < p.k; ++l) {
        double* h = p.inverse + l * ld + i;
        pstoreu(h, pmadd(w_i, all(w[l]), pmadd(u_i, all(u[l]), at(h))));
      }
    });
  }
  return end;
}

// An entry above the diagonal blocks also stands for its mirror image, so it is used twice.
inline void reflect(const Reflection& given) {
  constexpr int columns = n_registers == 32 ? 4 : 2;
  const Reflection p = given;
  for (Index j = 0; j < p.n; j += columns) {
    Doubles v[columns], w[columns], next[columns], dots[columns];
    LSFAST_UNROLL for (int c = 0; c < columns; ++c) {
      v[c] = all(-p.v[j + c]);
      w[c] = all(-p.w[j + c]);
      next[c] = all(p.next[j + c]);
      dots[c] = all(0);
    }
    const auto update = [&](Index i, bool mirrored) LSFAST_INLINE_LAMBDA {
      const Doubles v_i = ploadu<Doubles>(p.v + i), w_i = ploadu<Doubles>(p.w + i);
      const Doubles next_i = ploadu<Doubles>(p.next + i);
      Doubles image = ploadu<Doubles>(p.image + i);
      LSFAST_UNROLL for (int c = 0; c < columns; ++c) {
        double* at = p.a + (j + c) * p.lda + i;
        const Doubles entry = pmadd(v_i, w[c], pmadd(w_i, v[c], ploadu<Doubles>(at)));
        pstoreu(at, entry);
        if (mirrored) image = pmadd(entry, next[c], image);
        dots[c] = pmadd(entry, next_i, dots[c]);
      }
      if (mirrored) pstoreu(p.image + i, image);
    };
    const Index corner = j - j % lane_multiple;
    for (Index i = 0; i < corner; i += width<double>) update(i, true);
    for (Index i = corner; i < corner + lane_multiple; i += width<double>) update(i, false);
    store_totals(dots, p.image + j, false);
  }
}

// The negative pivots of T - shift I (Sturm). Several registers hide the latency of the division.
template <int Packets>
void count_pivots(Index n, const double* diagonal, const double* squares, const double* shifts,
                  double* counts) {
  Doubles shift[Packets], pivot[Packets], count[Packets];
  LSFAST_UNROLL for (int j = 0; j < Packets; ++j) {
    shift[j] = ploadu<Doubles>(shifts + j * width<double>);
    pivot[j] = all(1);
    count[j] = all(0);
  }
  for (Index i = 0; i < n; ++i) {
    // A zero pivot makes the next one infinite, and the one after that is finite again.
    const Doubles square = all(std::max(squares[i], 1e-60)), entry = all(diagonal[i] + 0.0);
    LSFAST_UNROLL for (int j = 0; j < Packets; ++j) {
      pivot[j] = psub(psub(entry, shift[j]), pdiv(square, pivot[j]));
      count[j] = padd(count[j], pand(pcmp_lt(pivot[j], all(0)), all(1)));
    }
  }
  LSFAST_UNROLL for (int j = 0; j < Packets; ++j) pstoreu(counts + j * width<double>, count[j]);
}

inline void count_below(Index n, const double* diagonal, const double* squares, Index n_shifts,
                        const double* shifts, double* counts) {
  constexpr std::array loops{&count_pivots<1>, &count_pivots<2>, &count_pivots<3>,
                             &count_pivots<4>};
  for (Index j = 0; j < n_shifts; j += 4 * width<double>) {
    const Index packets = std::min<Index>((n_shifts - j) / width<double>, 4);
    loops[packets - 1](n, diagonal, squares, shifts + j, counts + j);
  }
}

inline PlaneSums plane_sums(Index n, const double* u, const double* v) {
  Doubles sums[4]{all(0), all(0), all(0), all(0)};
  for_each_packet<double>(n, [&](Index i, const auto& lanes) LSFAST_INLINE_LAMBDA {
    const Doubles a = lanes.load(u + i), b = lanes.load(v + i), minus = psub(a, b);
    const Doubles re = pmul(padd(a, b), minus), im = pmul(padd(a, a), b);
    sums[0] = padd(sums[0], re);
    sums[1] = padd(sums[1], im);
    sums[2] = pmadd(padd(re, im), psub(re, im), sums[2]);
    sums[3] = pmadd(re, im, sums[3]);
  });
  double totals[4];
  store_totals(sums, totals, false);
  return {totals[0], totals[1], totals[2], 2 * totals[3]};
}

inline void turn_plane(Index n, double* u, double* v, double c, double s) {
  for_each_packet<double>(n, [&](Index i, const auto& lanes) LSFAST_INLINE_LAMBDA {
    const Doubles a = lanes.load(u + i), b = lanes.load(v + i);
    lanes.store(u + i, pmadd(a, all(c), pmul(b, all(s))));
    lanes.store(v + i, pmadd(b, all(c), pmul(a, all(-s))));
  });
}

inline double oblimin_slopes(Index m, Index n, double* a) {
  Doubles total = all(0);
  for_each_packet<double>(m, [&](Index i, const auto& lanes) LSFAST_INLINE_LAMBDA {
    // Summing over the earlier columns only, the criterion has no cancellation.
    Doubles row = all(0), pairs = all(0);
    for (Index j = 0; j < n; ++j) {
      const Doubles entry = lanes.load(a + j * m + i), square = pmul(entry, entry);
      pairs = pmadd(square, row, pairs);
      row = padd(row, square);
    }
    total = padd(total, pairs);
    for (Index j = 0; j < n; ++j) {
      const Doubles entry = lanes.load(a + j * m + i);
      lanes.store(a + j * m + i, pmul(entry, psub(row, pmul(entry, entry))));
    }
  });
  return predux(total);
}

inline void multiply_cells(Index n, const double* a, const double* b, double* to, bool accumulate) {
  for_each_packet<double>(n, [&](Index i, const auto& lanes) LSFAST_INLINE_LAMBDA {
    const Doubles before = accumulate ? lanes.load(to + i) : all(0);
    lanes.store(to + i, pmadd(lanes.load(a + i), lanes.load(b + i), before));
  });
}

inline constexpr SolverKernels solver_table{&descend_rows, &solve_rows,     &regress_rows,
                                            &reflect,      &count_below,    &plane_sums,
                                            &turn_plane,   &oblimin_slopes, &multiply_cells};

}  // namespace lsfast::simd
