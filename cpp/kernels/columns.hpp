// Column-by-column loops that surround the products.
#pragma once

#include <cmath>
#include <type_traits>
#include <utility>

#include "kernels/lanes.hpp"

namespace lsfast::simd {

template <class T>
void scale_columns(Index m, Index n, const double* from, Index ld_from, const double* scales, T* to,
                   Index ld_to, bool accumulate) {
  for (Index j = 0; j < n; ++j, from += ld_from, to += ld_to) {
    const double scale = scales ? scales[j] : 1.0;
    if constexpr (std::is_same_v<T, double>) {
      const auto factor = pset1<Packet<T>>(scale);
      for_each_packet<T>(m, [&](Index i, const auto& lanes) {
        const auto old = accumulate ? lanes.load(to + i) : pzero(factor);
        lanes.store(to + i, pmadd(lanes.load(from + i), factor, old));
      });
    } else {
      for (Index i = 0; i < m; ++i) {
        // Weights this small add nothing in float32, and their products would be slow subnormals.
        const T value = static_cast<T>(from[i] * scale);
        to[i] = (std::abs(value) < 1e-20f ? 0 : value) + (accumulate ? to[i] : 0);
      }
    }
  }
}

template <class T>
void widen(Index m, Index n, const T* from, Index ld_from, double* to, Index ld_to,
           bool accumulate) {
  if constexpr (std::is_same_v<T, double>) {
    scale_columns(m, n, from, ld_from, nullptr, to, ld_to, accumulate);
  } else {
    for (Index j = 0; j < n; ++j, from += ld_from, to += ld_to) {
      for (Index i = 0; i < m; ++i) to[i] = from[i] + (accumulate ? to[i] : 0.0);
    }
  }
}

inline void column_dots(Index m, Index n, const double* a, Index lda, const double* b, Index ldb,
                        double* out) {
  for (Index j = 0; j < n; ++j, a += lda, b += ldb) {
    auto sum = pset1<Packet<double>>(0), other = sum;
    for_each_packet<double>(m, [&](Index i, const auto& lanes) {
      // Two alternating sums hide the latency of the addition.
      sum = std::exchange(other, pmadd(lanes.load(a + i), lanes.load(b + i), sum));
    });
    out[j] = predux(padd(sum, other));
  }
}

}  // namespace lsfast::simd
