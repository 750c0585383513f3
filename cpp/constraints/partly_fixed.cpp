#include "constraints/constraint.hpp"

namespace lsfast {
namespace {

// The free columns are solved for, given the others and their weights. Those weights move with the
// other axes, on one of which each such component must be free.
class PartlyFixed final : public Constraint {
 public:
  PartlyFixed(Matrix factor, std::shared_ptr<const Constraint> others)
      : factor_(std::move(factor)), others_(std::move(others)) {
    for (Index r = 0; r < factor_.cols(); ++r) {
      (factor_.col(r).isZero(0) ? free_ : known_).push_back(r);
    }
  }

  void update(const NormalEquations& equations, Matrix& factor, Vector& weights) const override {
    const auto all = Eigen::indexing::all;
    const Matrix left = equations.right - equations.apply(factor_ * weights.asDiagonal());
    NormalEquations own{.right = left(all, free_), .gram = equations.gram(free_, free_)};
    own.team = equations.team;
    own.rough = equations.rough;
    if (!equations.shared()) {
      std::vector<Index> entries;
      for (auto s = free_.begin(); s != free_.end(); ++s) {
        for (auto r = s; r != free_.end(); ++r) entries.push_back(equations.entry(*r, *s));
      }
      own.row_grams = equations.row_grams(all, entries);
    }
    Matrix columns = factor(all, free_);
    Vector sizes = weights(free_);
    others_->update(own, columns, sizes);
    factor = factor_;
    factor(all, free_) = columns;
    weights(free_) = sizes;
  }

  bool frees_signs() const override { return others_->frees_signs(); }
  std::vector<Index> fixed_columns() const override { return known_; }
  void impose(Matrix& factor) const override {
    for (Index r : known_) factor.col(r) = factor_.col(r);
  }

 private:
  const Matrix factor_;
  const std::shared_ptr<const Constraint> others_;
  std::vector<Index> known_, free_;
};

}  // namespace

std::shared_ptr<const Constraint> partly_fixed(Matrix factor,
                                               std::shared_ptr<const Constraint> others) {
  return std::make_shared<PartlyFixed>(std::move(factor), std::move(others));
}

}  // namespace lsfast
