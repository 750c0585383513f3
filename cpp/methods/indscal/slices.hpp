// Symmetric matrices X_k, one per subject, known by their products.
#pragma once

#include "constraints/constraint.hpp"
#include "source/array/survey.hpp"

namespace lsfast {

class Slices {
 public:
  virtual ~Slices() = default;

  // Column h holds X_1 a_h, X_2 a_h, ... one below the other.
  virtual Matrix times(const Matrix& a) const = 0;

  // The regression of each Vec(X_k) on the columns a_h (x) a_h, from products = times(a).
  virtual NormalEquations salience_equations(const Matrix& a, const Matrix& products) const;
  // With M_k = A diag(c_k) A', the sum of M_k A diag(c_k), where M_k is seen as the data are.
  virtual Matrix model_products(const Matrix& a, const Matrix& saliences) const;

  bool complete = true;
  // Whether the loss ignores a shift of the coordinates, which must then be kept centred.
  bool ignores_shifts = false;
  Index n_subjects = 0, n_stimuli = 0;
  double total = 0;  // the sum of squares
};

struct SliceOptions {
  // Whether the array holds distances D, with X = -J (D * D) J / 2, or else the X themselves.
  bool distances;
  bool scale;        // whether each X_k is divided by its norm
  const char* name;  // for errors
};

// The slices of the user's array.
class DataSlices : public Slices {
 public:
  // Each |X_k - A diag(c_k) A'|^2, from the residuals themselves.
  virtual Vector residual_squares(const Matrix& coordinates, const Matrix& saliences) const = 0;

  // The slices are those of the data times `unit`, and over `scales` unless that is empty.
  double unit = 1;
  Vector scales;
  Index n_missing = 0;
  // The subjects and the stimuli without any judgement.
  std::vector<Index> empty_subjects, empty_stimuli;

 protected:
  // Sets `scales` from the slices' sums of squares, and returns the multipliers for the slices.
  Vector equalize(const Vector& squares);
};

// Throws std::invalid_argument unless the observed cells are finite. So does it, or else the first
// product, unless they are symmetric.
std::unique_ptr<DataSlices> open_slices(const Source& source, const SliceOptions& options,
                                        Team& team);

// Asymmetry up to this share of a subject's matrix is rounding.
inline constexpr double symmetry_rounding = 2e-5;
[[noreturn]] void refuse_asymmetry(const char* name, Index subject);

// A complete array, read in place.
class SourceSlices final : public DataSlices {
 public:
  SourceSlices(const Source& source, const Survey& data, const SliceOptions& options, Team& team);

  Matrix times(const Matrix& a) const override;
  Vector residual_squares(const Matrix& coordinates, const Matrix& saliences) const override;

 private:
  double centred_total() const;
  Matrix contract(const Matrix& a) const;
  void check_symmetry(const MatrixView& probes, const MatrixView& images) const;

  const Source& source_;
  const bool distances_;
  const char* const name_;
  mutable bool checked_ = false;
  Team& team_;
  Cells cells_;
  Scales multipliers_;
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
