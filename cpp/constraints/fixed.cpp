#include "constraints/constraint.hpp"

namespace lsfast {
namespace {

class Fixed final : public Constraint {
 public:
  explicit Fixed(Matrix factor) : factor_(std::move(factor)) {}

  void update(const NormalEquations&, Matrix& factor, Vector&) const override { factor = factor_; }
  bool frees_signs() const override { return false; }
  Region region() const override { return Region::point; }
  const Matrix* fixed_factor() const override { return &factor_; }

 private:
  const Matrix factor_;
};

}  // namespace

std::shared_ptr<const Constraint> fixed(Matrix factor) {
  return std::make_shared<Fixed>(std::move(factor));
}

}  // namespace lsfast
