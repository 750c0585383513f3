// Rows of the Khatri-Rao product of some factors, made and used a few at a time.
#pragma once

#include "source/array/stack.hpp"

namespace lsfast {

struct Range {
  Index begin = 0, end = 0;
  Index size() const { return end - begin; }
  bool operator==(const Range&) const = default;
};

// Row (i0, i1, ...) is the elementwise product of row i0 of the first axis's factor, row i1 of
// the second's, and so on. The first axis varies fastest.
class KhatriRao {
 public:
  KhatriRao(const Factors& factors, const Axes& axes);

  template <class T>
  void write(Range rows, Panel<T> out);

  // The adjoint: for each axis, adds to its product the contraction of `partial`, which has one
  // row for each of `rows`, with the factors of the other axes.
  void add_products(Range rows, const Panel<double>& partial, Factors& products);

 private:
  template <class Body>
  void for_each_run(Range rows, Body body);

  const Factors& factors_;
  const Axes& axes_;
  Shape index_;
  Vector slower_, dots_;
};

// The whole product; one row of ones if there are no axes.
Matrix khatri_rao(const Factors& factors, const Axes& axes);

template <class T>
const ProductKernels<T>& kernels_for() {
  if constexpr (sizeof(T) == sizeof(float)) {
    return kernels->f32;
  } else {
    return kernels->f64;
  }
}

}  // namespace lsfast
