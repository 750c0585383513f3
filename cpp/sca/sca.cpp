#include "sca/sca.hpp"

#include "dense/decompositions.hpp"
#include "runtime/quasi_newton.hpp"

namespace lsfast {
namespace {

double total_of(const Groups& groups) {
  double total = 0;
  for (Index i = 0; i < groups.weights.size(); ++i) {
    total += groups.weights(i) * groups.covariances[i].trace();
  }
  return total;
}

double product_work(const Groups& groups, Index rank) {
  return groups.weights.size() * (1.0 * groups.covariances[0].size() * rank + 2e4);
}

// The loss as a function of B alone, with each P_i = C_i B (B'C_i B)^-1 (equation 89). Its gradient
// is -2 times the residual of the normal equations of the Kronecker regression (equation 91),
//
//   sum_i w_i C_i B P_i'P_i = sum_i w_i C_i P_i,
//
// and the Kronecker product of the two means preconditions both that system and the loss.
class ScaDescent final : public QuasiNewton {
 public:
  ScaDescent(const Groups& groups, Matrix start, bool textbook, Stopping stopping, Team& team)
      : QuasiNewton(std::move(start), total_of(groups), stopping),
        groups_(groups),
        total_(total_of(groups)),
        textbook_(textbook),
        team_(team),
        grams_(groups.weights.size()) {
    orthonormalize(x);
  }

 private:
  // sum_i w_i C_i side(i), added in a fixed order.
  template <class Side>
  Matrix sum_over_groups(const Side& side) const {
    Factors terms(grams_.size());
    team_.run(std::ssize(terms), product_work(groups_, x.cols()),
              [&](Index i) { terms[i] = times(i, side(i)); });
    Matrix sum = Matrix::Zero(x.rows(), x.cols());
    for (Index i = 0; i < std::ssize(terms); ++i) add_scaled(sum, groups_.weights(i), terms[i]);
    return sum;
  }

  // C_i is symmetric, and a large matrix is best read down its columns.
  Matrix times(Index i, const Matrix& side) const {
    const auto& covariances = groups_.covariances[i];
    return side.rows() > 128 ? cross_product(covariances, side) : product(covariances, side);
  }

  double evaluate(const Matrix& at, Matrix& gradient) override {
    Vector explained(grams_.size());
    gradient = sum_over_groups([&](Index i) {
      const Matrix structure = times(i, at), root = inverse_root(cross_product(at, structure));
      const Matrix loadings = product(structure, root);
      Matrix pattern = product(loadings, root.transpose());
      explained(i) = inner(loadings, loadings);
      grams_[i] = gram(pattern);
      multiply(at, -grams_[i], pattern, true);
      return pattern;
    });
    gradient *= -2;
    Matrix mean = Matrix::Zero(at.cols(), at.cols());
    for (Index i = 0; i < explained.size(); ++i) {
      add_scaled(mean, groups_.weights(i) * groups_.covariances[i].trace() / total_, grams_[i]);
    }
    half_inverse_ = 0.5 * gramian_inverse(mean);
    return total_ - groups_.weights.dot(explained);
  }

  Matrix precondition(const Matrix& gradient) const override {
    const Matrix& w = groups_.whitening;
    return product(w, product(cross_product(w, gradient), half_inverse_));
  }

  bool recondition() override {
    Matrix overlap = gram(x);
    if (overlap.trace() < 4.0 * x.cols() && cholesky(overlap, x.cols(), 0.1)) return false;
    orthonormalize(x);
    return true;
  }

  // The squared sines of the angles between the two subspaces are small.
  bool joins_leader() const override {
    const Matrix& other = static_cast<const ScaDescent*>(leader)->x;
    const Matrix cosines = cross_product(
        inverse_root(gram(x)), product(cross_product(x, other), inverse_root(gram(other))));
    return x.cols() - cosines.squaredNorm() < 0.02;
  }

  double iterate() override {
    if (!textbook_) return QuasiNewton::iterate();
    if (history.empty()) evaluate(x, gradient_);
    regress_weights();
    orthonormalize(x);
    const double now = std::clamp(evaluate(x, gradient_), 0.0, loss());
    if (stopping.negligible(loss() - now, now, 8 * epsilon * total_)) ending = Ending::converged;
    return now;
  }

  // Solves the Kronecker regression to rounding by conjugate gradients, each of which gains.
  void regress_weights() {
    Matrix residual = -gradient_, direction = precondition(residual);
    double size = inner(residual, direction);
    const double enough = std::max(1e-24 * size, 1e-29 * total_);
    for (Index step = 0; step < 4 * x.size() && size > enough; ++step) {
      const Matrix image = sum_over_groups([&](Index i) { return product(direction, grams_[i]); });
      const double curvature = 2 * inner(direction, image);
      if (!(curvature > 1e-13 * size)) return;
      add_scaled(x, size / curvature, direction);
      add_scaled(residual, -2 * size / curvature, image);
      const Matrix next = precondition(residual);
      const double before = std::exchange(size, inner(residual, next));
      direction = next + size / before * direction;
    }
  }

  const Groups& groups_;
  const double total_;
  const bool textbook_;
  Team& team_;
  Factors grams_;  // P_i'P_i
  Matrix half_inverse_, gradient_;
};

// Local minima favour some groups over others, so a start leans towards one group's components.
Matrix random_start(const Groups& groups, Index rank, Index number, Random& random) {
  const Index n_groups = groups.weights.size();
  const auto& favoured = groups.covariances[random.below(n_groups)];
  Matrix weights = random.centred(favoured.rows(), rank);
  for (int step = 0; step < (number % 2 == 1 ? 3 : 0); ++step) {
    orthonormalize(weights);
    weights = cross_product(favoured, weights) + 1e-3 * favoured.diagonal().mean() * weights;
  }
  return weights;
}

}  // namespace

ScaFit fit_sca(const Groups& groups, const Matrix& first, bool textbook, const Search& search,
               Race& race) {
  const Index rank = first.cols();
  const auto make = [&](Index i, Random& random) {
    return std::make_unique<ScaDescent>(groups,
                                        i == 0 ? first : random_start(groups, rank, i, random),
                                        textbook, search.stopping, race.team);
  };
  const auto starts = race_starts(search, 2 * product_work(groups, rank), race, make, true);
  auto [best, report] = finish_best(starts, search.stopping, total_of(groups), race);
  orthonormalize(best->x);
  return {std::move(best->x), std::move(report)};
}

}  // namespace lsfast
