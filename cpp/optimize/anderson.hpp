// Anderson acceleration (1965) of a fixed-point iteration. A Point is a Matrix or a list of them.
#pragma once

#include <deque>

#include "dense/decompositions.hpp"

namespace lsfast {

template <class Point>
class Anderson {
 public:
  // `depth` is the most iterations that an extrapolation combines. `ridge` bounds their shares
  // where the changes are nearly dependent.
  explicit Anderson(Index depth, double ridge = 1e-9)
      : depth_(depth), ridge_(ridge), overlaps_(Matrix::Zero(depth, depth)) {}

  bool can_extrapolate() const { return recent_.size() > 1; }

  // Forgets all but the latest `n_kept` iterations.
  void forget(Index n_kept = 0) {
    const Index n_dropped = std::ssize(recent_) - n_kept;
    if (n_dropped <= 0) return;
    recent_.erase(recent_.begin(), recent_.begin() + n_dropped);
    overlaps_.topLeftCorner(n_kept, n_kept) =
        overlaps_.block(n_dropped, n_dropped, n_kept, n_kept).eval();
  }

  // Notes that an iteration led from one point to another.
  void remember(const Point& from, Point to) {
    forget(depth_ - 1);
    Point change = to;
    add_scaled(change, -1, from);
    recent_.push_back({.result = std::move(to), .change = std::move(change)});
    const Index last = std::ssize(recent_) - 1;
    for (Index i = 0; i <= last; ++i) {
      overlaps_(i, last) = overlaps_(last, i) = inner(recent_[last].change, recent_[i].change);
    }
  }

  const Point& last() const { return recent_.back().result; }

  // The affine combination of the recent results whose changes come closest to cancelling.
  Point extrapolate() const {
    const Index n = std::ssize(recent_);
    Matrix overlaps = overlaps_.topLeftCorner(n, n);
    overlaps.diagonal() *= 1 + ridge_;
    Vector shares = gramian_inverse(overlaps).rowwise().sum();
    Point point = last();
    if (!(shares.sum() > 0)) return point;
    shares /= shares.sum();
    shares(n - 1) -= 1;
    for (Index i = 0; i < n; ++i) add_scaled(point, shares(i), recent_[i].result);
    return point;
  }

 private:
  struct Iteration {
    Point result, change;
  };

  const Index depth_;
  const double ridge_;
  std::deque<Iteration> recent_;
  Matrix overlaps_;  // the inner products of the changes
};

}  // namespace lsfast
