// One axis's least squares problem, and the constraints under which it can be solved.
// To add a constraint: implement Constraint in a file of its own and name it in constraint.cpp.
#pragma once

#include <memory>
#include <string>

#include "dense/rows.hpp"

namespace lsfast {

// Row b_i of the factor, weights included, minimises b_i' G_i b_i - 2 b_i' m_i.
struct NormalEquations {
  Matrix right;  // rows m_i
  // G_i for complete data. With missing cells it is an upper bound on every G_i.
  Matrix gram;
  // With missing cells, row i holds the lower triangle of G_i, column by column.
  Matrix row_grams = {};
  // If not empty, a unit vector that the offsets absorb: an orthogonal factor must avoid it.
  Vector absorbed = {};
  // Unless null, the threads that share the rows.
  Team* team = nullptr;
  // Whether better rows will do, where the best would take far longer.
  bool rough = false;

  bool shared() const { return row_grams.size() == 0; }
  // The column of row_grams that holds entry (r, s).
  Index entry(Index r, Index s) const;
  void gram_of_row(Index i, Matrix& out) const;
  // Calls solve(first row, number of rows) for bands that cover the rows.
  template <class Solve>
  void for_bands(const Solve& solve) const {
    if (!team) return solve(0, right.rows());
    for_row_bands(right.rows(), 1.0 * gram.size() * gram.rows(), *team, solve);
  }
  // Solves some rows with Gram matrices of their own. Those that are nearly singular get NaN.
  void solve_regular_rows(Index first, Index count, Matrix& rows) const;
  // The rows G_i b_i.
  Matrix apply(const Matrix& rows) const;
  // The sum of a_i' G_i b_i.
  double form(const Matrix& a, const Matrix& b) const;
};

class Constraint {
 public:
  virtual ~Constraint() = default;

  // Replaces `factor`, whose columns have unit length, and `weights` by feasible ones that are
  // no worse, or by good feasible ones if `factor` was infeasible.
  virtual void update(const NormalEquations& equations, Matrix& factor, Vector& weights) const = 0;

  // Whether a column may change sign.
  virtual bool frees_signs() const { return true; }

  // The feasible set as Gauss-Newton steps see it. They cannot serve `other`.
  enum class Region { everywhere, orthant, point, other };
  virtual Region region() const { return Region::other; }
  virtual const Matrix* fixed_factor() const { return nullptr; }
  // Where only some columns are given: which, and a factor with these put in.
  virtual std::vector<Index> fixed_columns() const { return {}; }
  virtual void impose(Matrix&) const {}
};

// A constraint that holds for any positive multiple of a column, so that the weights are solved
// along with the factor.
class ConeConstraint : public Constraint {
 public:
  // The best feasible rows, weights included, starting from `rows`.
  virtual Matrix solve(const NormalEquations& equations, Matrix rows) const = 0;

  void update(const NormalEquations& equations, Matrix& factor, Vector& weights) const final;
};

using Constraints = std::vector<std::shared_ptr<const Constraint>>;

std::shared_ptr<const ConeConstraint> unconstrained();
std::shared_ptr<const ConeConstraint> nonnegative();
std::shared_ptr<const Constraint> fixed(Matrix factor);
// The columns of zeros in `factor` are fitted, under the constraint `others`.
std::shared_ptr<const Constraint> partly_fixed(Matrix factor,
                                               std::shared_ptr<const Constraint> others);

std::vector<std::string> constraint_names();
std::shared_ptr<const Constraint> constraint_named(const std::string& name);

// Splits rows into unit columns and weights. A zero column keeps its old direction.
void split_weights(Matrix rows, Matrix& factor, Vector& weights);

// The best weights for a given factor.
Vector best_weights(const NormalEquations& equations, const Matrix& factor);

}  // namespace lsfast
