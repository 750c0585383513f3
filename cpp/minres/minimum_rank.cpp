#include "minres/minimum_rank.hpp"

#include <cmath>

#include "dense/decompositions.hpp"

namespace lsfast {
namespace {

struct Problem {
  const Matrix& correlations;
  const Index rank, n_free;
  Team& team;

  Index n_rest() const { return correlations.rows() - rank; }

  Matrix reduced(const Vector& psi) const {
    Matrix matrix = correlations;
    matrix.diagonal().head(n_free) -= psi;
    return matrix;
  }
  // Minus the gradient of the loss: the squared rows of the discarded eigenvectors.
  Vector slopes(const Spectrum& spectrum) const {
    return spectrum.vectors.topRightCorner(n_free, n_rest()).rowwise().squaredNorm();
  }
};

// Follows the minima of loss - mu (log det(R - Psi) + sum log psi) as mu falls, by Newton steps.
// An iteration is one value of mu. Every point is feasible, and at most 2 p mu above its limit.
//
// The loss is concave. A start first descends on a linear loss -w'psi of its own, so that it meets
// the boundary at its own place; without w it follows the path from the centre.
class BarrierPath final : public Descent {
 public:
  BarrierPath(const Problem& problem, const Vector& interior, double scale, Vector w,
              Stopping stopping)
      : Descent(stopping), problem_(problem), psi_(interior), w_(std::move(w)), mu_(0.1 * scale) {}

  Vector best;

 private:
  double iterate() override {
    if (history.empty()) {
      merit(psi_);
      for (int stage = 0; stage < 4 && w_.size() > 0; ++stage) centre(stage == 0 ? 1 : 0.2);
      w_.resize(0);
      merit(psi_);
    }
    const double floor = 64 * epsilon * spectrum_.values(0);
    centre(history.empty() || mu_ < floor ? 1 : 0.1);
    const double now = spectrum_.values.tail(problem_.n_rest()).sum();
    if (now < loss()) best = psi_;
    const double gap = 2 * mu_ * problem_.n_free;
    if (stopping.negligible(gap, now, 2 * floor * problem_.n_free)) ending = Ending::converged;
    return std::min(now, loss());
  }

  // Infinite outside the feasible set. Leaves the decompositions for the next step.
  double merit(const Vector& psi) {
    problem_.team.check_cancelled();
    const Matrix reduced = problem_.reduced(psi);
    Matrix lower = reduced;
    if (!(psi.minCoeff() > 0 && cholesky(lower, lower.rows(), 0))) return Race::no_rival;
    barrier_ = -2 * lower.diagonal().array().log().sum() - psi.array().log().sum();
    inverse_ = inverse_from(lower);
    if (w_.size() == 0) spectrum_ = symmetric_eigen(reduced);
    value_ = w_.size() > 0 ? -w_.dot(psi) : spectrum_.values.tail(problem_.n_rest()).sum();
    return value_ + mu_ * barrier_;
  }

  Matrix inverse_from(const Matrix& lower) const {
    Matrix inverse = Matrix::Identity(lower.rows(), problem_.n_free);
    for (Index j = 0; j < inverse.cols(); ++j) cholesky_solve(lower, lower.rows(), &inverse(0, j));
    return inverse.topRows(problem_.n_free);
  }

  // Minus the Hessian of the loss: 2 sum_{a <= rank < b} v_ab v_ab' / (l_a - l_b), where v_ab is
  // the elementwise product of eigenvectors a and b.
  Matrix concavity() const {
    const Index n = problem_.n_free, n_rest = problem_.n_rest();
    Matrix sum = Matrix::Zero(n, n);
    for (Index a = 0; a < problem_.rank; ++a) {
      problem_.team.check_cancelled();
      const Eigen::ArrayXd gaps = spectrum_.values(a) - spectrum_.values.tail(n_rest).array();
      const Matrix terms = (2 / gaps.max(epsilon)).sqrt().matrix().asDiagonal() *
                           spectrum_.vectors.topRightCorner(n, n_rest).transpose() *
                           spectrum_.vectors.col(a).head(n).asDiagonal();
      cross_multiply(terms, terms, sum, true);
    }
    return sum;
  }

  void centre(double reduction) {
    const Index n = problem_.n_free;
    // With the old mu in the Hessian, the first step follows the path's tangent.
    double curvature = mu_;
    mu_ *= reduction;
    for (int step = 0; step < 50; ++step, curvature = mu_) {
      const bool linear = w_.size() > 0;
      const Vector descent = (linear ? w_ : problem_.slopes(spectrum_)) +
                             mu_ * (psi_.cwiseInverse() - inverse_.diagonal());
      Matrix convex = curvature * inverse_.cwiseAbs2(), hessian;
      convex.diagonal() += curvature * psi_.cwiseInverse().cwiseAbs2();
      const Matrix concave = linear ? Matrix::Zero(n, n) : concavity();
      // Leaving out some of the concave part keeps the Hessian positive definite.
      bool definite = false;
      for (double share : {1.0, 0.8, 0.5, 0.0}) {
        hessian = convex - share * concave;
        if ((definite = cholesky(hessian, n, 0))) break;
      }
      if (!definite) return;
      Vector direction = descent;
      cholesky_solve(hessian, n, direction.data());
      const double promised = descent.dot(direction);
      if (step > 0 && promised < 0.02 * mu_) return;
      if (!move(direction, promised)) return;
    }
  }

  bool move(const Vector& direction, double promised) {
    const double before = value_ + mu_ * barrier_;
    const double noise = epsilon * problem_.correlations.trace();
    for (double length = 1; length > 1e-6; length *= 0.5) {
      const Vector next = psi_ + length * direction;
      if (merit(next) <= before - 0.1 * length * promised + noise) {
        psi_ = next;
        return length * promised > noise;
      }
    }
    merit(psi_);
    return false;
  }

  const Problem& problem_;
  Vector psi_, w_;
  double mu_, value_ = 0, barrier_ = 0;
  Spectrum spectrum_;
  Matrix inverse_;
};

}  // namespace

MinimumRankFit fit_minimum_rank(const Matrix& correlations, Index rank, Index n_free,
                                const Vector& init, const Search& search, Race& race) {
  const Problem problem{correlations, rank, n_free, race.team};
  // No uniqueness exceeds its variable's residual variance, and 1 / p of that is feasible for all.
  const Vector limits = gramian_inverse(correlations).diagonal().head(n_free).cwiseInverse();
  Vector interior = 0.5 * limits;
  for (Matrix trial; !cholesky(trial = problem.reduced(2 * interior), correlations.rows(), 0);) {
    interior *= 0.5;
  }
  const double work = 200 * std::pow(correlations.rows(), 3) + 1e5;
  const auto starts = race_starts(search, work, race, [&](Index i, Random& random) {
    Vector w, guess = init;
    if (init.size() == 0 && i > 0) {
      guess = limits.unaryExpr([&](double limit) { return limit * random.uniform(); });
      // Local minima differ in the variables that have a factor nearly to themselves.
      for (Index left = random.below(3); left > 0; --left) guess(random.below(n_free)) = -1;
    }
    if (guess.size() > 0) w = problem.slopes(symmetric_eigen(problem.reduced(guess)));
    return std::make_unique<BarrierPath>(problem, interior, limits.mean(), std::move(w),
                                         search.stopping);
  });
  auto [best, report] = finish_best(starts, search.stopping, 1.0 * n_free, race);
  return {std::move(best->best), std::move(report)};
}

}  // namespace lsfast
