// The contraction of an array in memory: the pass in which solvers spend their time.
#pragma once

#include "source/array/block_reader.hpp"

namespace lsfast {

// [0, length) in nearly equal ranges of at most about `most`, which start at multiples of `unit`.
struct Partition {
  Partition(Index length, Index most, Index unit)
      : length(length),
        step(length <= most ? length
                            : ceil_div(ceil_div(length, ceil_div(length, most)), unit) * unit),
        n_ranges(step == length ? 1 : ceil_div(length, step)) {}
  Index count() const { return n_ranges; }
  // Empty past the end.
  Range operator[](Index i) const { return {i * step, std::min((i + 1) * step, length)}; }

  Index length, step, n_ranges;
};

// Weights with one row per cell of `axes`: a matrix, or else the Khatri-Rao product of factors.
struct Weights {
  Axes axes;
  Index width;
  const Matrix* matrix;
  const Factors* factors;
};

void contract_array(const Array& array, const Axes& layout, const Cells& cells,
                    const Weights& weights, Stack& out, Team& team);

}  // namespace lsfast
