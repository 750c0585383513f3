#include "source/array/khatri_rao.hpp"

namespace lsfast {

KhatriRao::KhatriRao(const Factors& factors, const Axes& axes)
    : factors_(factors), axes_(axes), index_(axes.size()), slower_(factors[0].cols()) {}

// Calls body(offset within rows, count) for each run in which only the first axis moves, with
// index_ at the run's start and slower_ the product of the other axes' rows.
template <class Body>
void KhatriRao::for_each_run(Range rows, Body body) {
  Index rest = rows.begin;
  for (std::size_t i = 0; i < axes_.size(); ++i) {
    index_[i] = rest % factors_[axes_[i]].rows();
    rest /= factors_[axes_[i]].rows();
  }
  for (Index done = 0; done < rows.size();) {
    slower_.setOnes();
    for (std::size_t i = 1; i < axes_.size(); ++i) {
      const Matrix& factor = factors_[axes_[i]];
      for (Index r = 0; r < slower_.size(); ++r) slower_(r) *= factor(index_[i], r);
    }
    const Index count = std::min(factors_[axes_[0]].rows() - index_[0], rows.size() - done);
    body(done, count);
    done += count;
    index_[0] = 0;
    for (std::size_t i = 1; i < axes_.size() && ++index_[i] == factors_[axes_[i]].rows(); ++i) {
      index_[i] = 0;
    }
  }
}

template <class T>
void KhatriRao::write(Range rows, Panel<T> out) {
  const Matrix& first = factors_[axes_[0]];
  for_each_run(rows, [&](Index offset, Index count) {
    kernels_for<T>().scale_columns(count, first.cols(), &first(index_[0], 0), first.rows(),
                                   slower_.data(), &out(offset, 0), out.outerStride(), false);
  });
}

template void KhatriRao::write(Range, Panel<float>);
template void KhatriRao::write(Range, Panel<double>);

void KhatriRao::add_products(Range rows, const Panel<double>& partial, Factors& products) {
  const Matrix& first = factors_[axes_[0]];
  const Index rank = first.cols(), ld = partial.outerStride();
  dots_.resize(rank);
  for_each_run(rows, [&](Index offset, Index count) {
    kernels->f64.scale_columns(count, rank, partial.data() + offset, ld, slower_.data(),
                               &products[axes_[0]](index_[0], 0), first.rows(), true);
    if (axes_.size() == 1) return;
    kernels->column_dots(count, rank, partial.data() + offset, ld, &first(index_[0], 0),
                         first.rows(), dots_.data());
    for (std::size_t i = 1; i < axes_.size(); ++i) {
      for (Index r = 0; r < rank; ++r) {
        double term = dots_(r);
        for (std::size_t j = 1; j < axes_.size(); ++j) {
          if (j != i) term *= factors_[axes_[j]](index_[j], r);
        }
        products[axes_[i]](index_[i], r) += term;
      }
    }
  });
}

Matrix khatri_rao(const Factors& factors, const Axes& axes) {
  if (axes.empty()) return Matrix::Ones(1, factors[0].cols());
  Index rows = 1;
  for (int axis : axes) rows *= factors[axis].rows();
  Matrix result(rows, factors[0].cols());
  KhatriRao(factors, axes).write<double>({0, rows}, {result.data(), rows, result.cols(), rows});
  return result;
}

}  // namespace lsfast
