#pragma once

#include "kernels/batch_table.hpp"
#include "kernels/solver_loops.hpp"

namespace lsfast::simd {

// Rows i to i + N - 1 of column j, for one register's worth of matrices.
template <int N>
EIGEN_ALWAYS_INLINE void batch_rows(const BatchProduct& p, Index group, Index lane, Index i,
                                    Index j) {
  const auto first = [&](const BatchOperand& x) {
    return x.data + (group * x.group_step + i * x.i_step + j * x.j_step) * batch_lanes + lane;
  };
  const double* a = first(p.a);
  const double* b = first(p.b);
  Doubles sums[N];
  for (Doubles& sum : sums) sum = all(0);
  for (Index l = 0; l < p.depth; ++l) {
    for (int row = 0; row < N; ++row) {
      sums[row] = pmadd(ploadu<Doubles>(a + row * p.a.i_step * batch_lanes),
                        ploadu<Doubles>(b + row * p.b.i_step * batch_lanes), sums[row]);
    }
    a += p.a.l_step * batch_lanes;
    b += p.b.l_step * batch_lanes;
  }
  double* c = p.c + ((group * p.n + j) * p.m + i) * batch_lanes + lane;
  for (int row = 0; row < N; ++row, c += batch_lanes) {
    pstoreu(c, pmadd(all(p.sign), sums[row], p.accumulate ? ploadu<Doubles>(c) : all(0)));
  }
}

inline void batch_product(const BatchProduct& given) {
  constexpr int tile = 4;
  const BatchProduct p = given;  // The stores cannot change a copy.
  for (Index group = 0; group < p.n_groups; ++group) {
    for (Index lane = 0; lane < batch_lanes; lane += width<double>) {
      for (Index j = 0; j < p.n; ++j) {
        Index i = 0;
        for (; i + tile <= p.m; i += tile) batch_rows<tile>(p, group, lane, i, j);
        for (; i < p.m; ++i) batch_rows<1>(p, group, lane, i, j);
      }
    }
  }
}

inline Doubles batch_dot(Index n, const double* x, const double* y) {
  Doubles sum = all(0);
  for (Index i = 0; i < n * batch_lanes; i += batch_lanes) {
    sum = pmadd(ploadu<Doubles>(x + i), ploadu<Doubles>(y + i), sum);
  }
  return sum;
}

inline void batch_turn(Index n, double* x, double* y, Doubles cosine, Doubles sine) {
  for (Index i = 0; i < n * batch_lanes; i += batch_lanes) {
    const Doubles u = ploadu<Doubles>(x + i);
    const Doubles v = ploadu<Doubles>(y + i);
    pstoreu(x + i, psub(pmul(cosine, u), pmul(sine, v)));
    pstoreu(y + i, pmadd(sine, u, pmul(cosine, v)));
  }
}

// One sweep over all pairs of columns. Says whether any pair was far enough from orthogonal to
// need another: each sweep squares the cosines.
inline bool jacobi_sweep(Index m, Index n, double* a, double* v) {
  constexpr double orthogonal = 1e-30, nearly_orthogonal = 1e-16;  // squared cosines
  // A column this small beside its matrix, in squares, is rounding.
  constexpr double nothing = 1e-32;
  const Doubles least = pmul(all(nothing), batch_dot(m * n, a, a));
  bool unsettled = false;
  // Pairs with one sum of places share no column, so their square roots can overlap.
  for (Index sum = 1; sum < 2 * n - 2; ++sum) {
    for (Index p = std::max<Index>(sum - n + 1, 0); 2 * p < sum; ++p) {
      const Index q = sum - p;
      double* x = a + p * m * batch_lanes;
      double* y = a + q * m * batch_lanes;
      const Doubles xx = batch_dot(m, x, x);
      const Doubles yy = batch_dot(m, y, y);
      const Doubles xy = pand(batch_dot(m, x, y), pcmp_lt(least, pmin(xx, yy)));
      const Doubles both = pmul(xx, yy);
      const Doubles turns = pcmp_lt(pmul(all(orthogonal), both), pmul(xy, xy));
      unsettled |= predux_max(psub(pmul(xy, xy), pmul(all(nearly_orthogonal), both))) > 0;
      // The tangent of the smaller angle that makes the pair orthogonal.
      const Doubles half_gap = pmul(all(0.5), psub(yy, xx));
      const Doubles radius = psqrt(pmadd(half_gap, half_gap, pmul(xy, xy)));
      const Doubles away = pselect(pcmp_lt(half_gap, all(0)), pnegate(radius), radius);
      const Doubles tangent = pand(pdiv(xy, padd(half_gap, away)), turns);
      const Doubles cosine = pdiv(all(1), psqrt(pmadd(tangent, tangent, all(1))));
      const Doubles sine = pmul(cosine, tangent);
      batch_turn(m, x, y, cosine, sine);
      batch_turn(n, v + p * n * batch_lanes, v + q * n * batch_lanes, cosine, sine);
    }
  }
  return unsettled;
}

inline void batch_orthogonalize(Index n_groups, Index m, Index n, double* a, double* v) {
  constexpr int most_sweeps = 40;
  for (Index group = 0; group < n_groups; ++group) {
    for (Index lane = 0; lane < batch_lanes; lane += width<double>) {
      double* own_a = a + group * m * n * batch_lanes + lane;
      double* own_v = v + group * n * n * batch_lanes + lane;
      int n_sweeps = 1;
      while (jacobi_sweep(m, n, own_a, own_v) && n_sweeps < most_sweeps) ++n_sweeps;
    }
  }
}

inline constexpr BatchKernels batch_table{&batch_product, &batch_orthogonalize};

}  // namespace lsfast::simd
