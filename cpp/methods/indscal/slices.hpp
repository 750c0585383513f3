// Symmetric matrices X_k, one per subject, known by their products.
#pragma once

#include "source/array/source.hpp"

namespace lsfast {

class Slices {
 public:
  virtual ~Slices() = default;

  // Column h holds X_1 a_h, X_2 a_h, ... one below the other.
  virtual Matrix times(const Matrix& a) const = 0;

  Index n_subjects = 0, n_stimuli = 0;
  double total = 0;  // the sum of squares
};

// The user's array, read in place: scalar products, or distances D with X = -J (D * D) J / 2.
class SourceSlices final : public Slices {
 public:
  // Throws std::invalid_argument, naming `name`, unless the slices are finite. So does the first
  // product unless they are symmetric.
  SourceSlices(const Source& source, bool distances, const char* name, Team& team);

  Matrix times(const Matrix& a) const override;
  // Each |X_k - A diag(c_k) A'|^2, from the residuals themselves.
  Vector residual_squares(const Matrix& coordinates, const Matrix& saliences) const;

  // The slices are those of the data times this.
  double unit() const { return distances_ ? cells_.unit * cells_.unit : cells_.unit; }

 private:
  Matrix contract(const Matrix& a) const;
  void check_symmetry(const MatrixView& probes, const MatrixView& images) const;

  const Source& source_;
  const bool distances_;
  const char* const name_;
  mutable bool checked_ = false;
  Team& team_;
  Cells cells_;
};

// The slices V'X_k V, for an orthonormal V. `total` stays that of the X_k, so that losses compare.
class ProjectedSlices final : public Slices {
 public:
  ProjectedSlices(const Slices& full, const Matrix& basis);

  Matrix times(const Matrix& a) const override { return product(stacked_, a); }
  Matrix slice(Index k) const { return stacked_.middleRows(k * n_stimuli, n_stimuli); }

 private:
  Matrix stacked_;
};

// Some columns of times(), as a matrix with one column per subject and column.
inline Eigen::Map<const Matrix> by_subject(const Matrix& products, Index n_stimuli, Index first,
                                           Index count = 1) {
  return {&products(0, first), n_stimuli, products.rows() / n_stimuli * count};
}

// An orthonormal basis for the `width` directions in which the slices are largest, in that order.
Matrix leading_basis(const Slices& slices, Index width, std::uint64_t seed);

}  // namespace lsfast
