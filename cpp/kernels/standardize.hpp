// Centring and scaling a block of a table as it is copied into cache.
#pragma once

#include "kernels/lanes.hpp"

namespace lsfast::simd {

// Each row of the block is a variable.
template <bool Summing>
void standardize_rows(const Standardize& s) {
  const double *shift = s.shift, *unit = s.unit, *offset = s.offset, *from = s.from;
  double *sums = s.sums, *squares = s.squares, *to = s.to;
  for (Index j = 0; j < s.n; ++j, from += s.ld_from, to += s.ld_to) {
    for_each_packet<double>(s.m, [&](Index i, const auto& lanes) {
      const auto z = pmadd(psub(lanes.load(from + i), lanes.load(shift + i)), lanes.load(unit + i),
                           lanes.load(offset + i));
      lanes.store(to + i, z);
      if constexpr (Summing) {
        lanes.store(sums + i, padd(z, lanes.load(sums + i)));
        lanes.store(squares + i, pmadd(z, z, lanes.load(squares + i)));
      }
    });
  }
}

// Each column of the block is a variable.
inline void standardize_columns(const Standardize& s) {
  using P = Packet<double>;
  double all[width<double>];
  pstoreu(all, ptrue(pset1<P>(0)));
  for (Index j = 0; j < s.n; ++j) {
    const P shift = pset1<P>(s.shift[j]), unit = pset1<P>(s.unit[j]);
    const P offset = pset1<P>(s.offset[j]);
    const double* from = s.from + j * s.ld_from;
    double* to = s.to + j * s.ld_to;
    P sum = pzero(unit), squares = sum;
    for_each_packet<double>(s.m, [&](Index i, const auto& lanes) {
      const P z = pand(pmadd(psub(lanes.load(from + i), shift), unit, offset), lanes.load(all));
      lanes.store(to + i, z);
      sum = padd(sum, z);
      squares = pmadd(z, z, squares);
    });
    if (s.sums) {
      s.sums[j] += predux(sum);
      s.squares[j] += predux(squares);
    }
  }
}

inline void standardize(const Standardize& s) {
  if (!s.variables_in_rows) return standardize_columns(s);
  s.sums ? standardize_rows<true>(s) : standardize_rows<false>(s);
}

}  // namespace lsfast::simd
