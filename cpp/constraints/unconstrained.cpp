#include "constraints/constraint.hpp"
#include "dense/decompositions.hpp"

namespace lsfast {
namespace {

// Multiple regression (ten Berge, equations 122 and 123), by minimum norm where it is singular.
class Unconstrained final : public ConeConstraint {
 public:
  Region region() const override { return Region::everywhere; }

  Matrix solve(const NormalEquations& equations, Matrix rows) const override {
    equations.for_bands([&](Index first, Index count) {
      if (equations.shared()) {
        rows.middleRows(first, count) =
            solve_gramian(equations.gram, equations.right.middleRows(first, count));
      } else {
        solve_each(equations, first, count, rows);
      }
    });
    return rows;
  }

 private:
  static void solve_each(const NormalEquations& equations, Index first, Index count, Matrix& rows) {
    equations.solve_regular_rows(first, count, rows);
    Matrix system;
    for (Index i = first; i < first + count; ++i) {
      if (!std::isnan(rows(i, 0))) continue;
      equations.gram_of_row(i, system);
      if (system.isZero(0)) {
        rows.row(i).setZero();
      } else {
        rows.row(i) = solve_gramian(system, equations.right.row(i));
      }
    }
  }
};

}  // namespace

std::shared_ptr<const ConeConstraint> unconstrained() { return std::make_shared<Unconstrained>(); }

}  // namespace lsfast
