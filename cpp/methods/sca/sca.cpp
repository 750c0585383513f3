#include "methods/sca/sca.hpp"

#include "dense/decompositions.hpp"
#include "dense/orthonormal.hpp"
#include "optimize/conjugate_gradients.hpp"
#include "optimize/quasi_newton.hpp"
#include "optimize/subspace_iteration.hpp"

namespace lsfast {
namespace {

// The basis is made orthonormal again once its mean squared length passes the first of these, or
// a column has no more than the second share of its squares outside the earlier ones.
constexpr double most_squared_length = 4;
constexpr double least_new_share = 0.1;
// Two spans are bound for one minimum if the squared sines of their angles sum to less than this.
constexpr double joining_distance = 0.02;
// A random start takes so many power steps, shifted by this share of a group's mean variance.
constexpr int power_steps = 3;
constexpr double power_shift = 1e-3;

// The loss as a function of B alone, with each P_i at its best. Its gradient
// is -2 times the residual of the normal equations of the Kronecker regression (equation 91),
//
//   sum_i w_i C_i B P_i'P_i = sum_i w_i C_i P_i,
//
// and the Kronecker product of the two means preconditions both that system and the loss.
// A slight variable can serve a component through a huge weight, so x is B times the spreads.
class ScaDescent final : public QuasiNewton {
 public:
  // `variances` holds w_i tr C_i.
  ScaDescent(const ScaProblem& problem, const Vector& variances, const Matrix& start,
             Stopping stopping, Team& team)
      : QuasiNewton(problem.spreads.asDiagonal() * start, variances.sum(), stopping),
        problem_(problem),
        groups_(problem.groups),
        variances_(variances),
        team_(team),
        grams_(groups_.size()) {
    orthonormalize(x);
  }

  Matrix weights() const { return over_spreads(x); }

 private:
  Matrix over_spreads(const Matrix& m) const {
    return problem_.spreads.cwiseInverse().asDiagonal() * m;
  }

  // sum_i w_i C_i side(i) over the spreads, added in a fixed order.
  template <class Side>
  Matrix sum_over_groups(const Side& side) const {
    Factors terms(groups_.size());
    team_.run(groups_.size(), 2 * groups_.work(x.cols()),
              [&](Index i) { terms[i] = groups_.times(i, side(i)); });
    Matrix sum = Matrix::Zero(x.rows(), x.cols());
    for (Index i = 0; i < groups_.size(); ++i) add_scaled(sum, groups_.weights(i), terms[i]);
    return over_spreads(sum);
  }

  // The gradient is -2 sum_i w_i C_i (P_i - B P_i'P_i).
  double evaluate(const Matrix& at, Matrix& gradient) override {
    const Matrix b = over_spreads(at);
    Vector losses(groups_.size());
    gradient = -2 * sum_over_groups([&](Index i) {
      auto [pattern, loss] = regress_group(groups_, i, b);
      losses(i) = loss;
      grams_[i] = gram(pattern);
      multiply(b, -grams_[i], pattern, true);
      return std::move(pattern);
    });
    Matrix mean = Matrix::Zero(b.cols(), b.cols());
    for (Index i = 0; i < groups_.size(); ++i) add_scaled(mean, variances_(i), grams_[i]);
    half_inverse_ = 0.5 * variances_.sum() * gramian_inverse(mean);
    return groups_.weights.dot(losses);
  }

  Matrix precondition(const Matrix& gradient) const override {
    return product(cross_product(problem_.inverse_correlations, gradient), half_inverse_);
  }

  bool recondition() override {
    Matrix overlap = gram(x);
    const bool bounded = overlap.trace() <= most_squared_length * x.cols();
    if (bounded && cholesky(overlap, x.cols(), least_new_share)) return false;
    orthonormalize(x);
    return true;
  }

  bool joins_leader() const override {
    const Matrix& other = static_cast<const ScaDescent*>(leader)->x;
    const Matrix cosines = cross_product(
        inverse_root(gram(x)), product(cross_product(x, other), inverse_root(gram(other))));
    return x.cols() - cosines.squaredNorm() < joining_distance;
  }

  double iterate() override {
    if (!problem_.alternating) return QuasiNewton::iterate();
    if (history.empty()) evaluate(x, gradient_);
    regress_weights();
    orthonormalize(x);
    const double now = std::clamp(evaluate(x, gradient_), 0.0, loss());
    const double resolution = 8 * epsilon * variances_.sum();
    if (stopping.negligible(loss() - now, now, resolution)) ending = Ending::converged;
    return now;
  }

  // Solves the Kronecker regression to rounding by conjugate gradients, each of which gains.
  void regress_weights() {
    const auto times = [&](const Matrix& direction, Matrix& image) {
      const Matrix b = 2 * over_spreads(direction);
      image = sum_over_groups([&](Index i) { return product(b, grams_[i]); });
    };
    const auto solve_mean = [&](const Matrix& right, Matrix& out) { out = precondition(right); };
    const ConjugateLimits to_rounding{.max_steps = 4 * x.size(),
                                      .accuracy = 1e-12,
                                      .floor = 1e-29 * variances_.sum(),
                                      .flat = 1e-13};
    x += conjugate_gradients(Matrix(-gradient_), times, solve_mean, to_rounding).x;
  }

  const ScaProblem& problem_;
  const Groups& groups_;
  const Vector& variances_;
  Team& team_;
  Factors grams_;  // P_i'P_i
  Matrix half_inverse_, gradient_;
};

// Local minima favour some groups over others, so a start leans towards the components of one group
// or of a few.
Matrix random_start(const Groups& groups, Index rank, bool one_group, Random& random) {
  const Index p = groups.covariances[0].rows();
  Index favoured = random.below(groups.size());
  Matrix weights = random.centred(p, rank);
  const auto times = [&](const Matrix& v) -> Matrix {
    if (!one_group) favoured = random.below(groups.size());
    const double shift = power_shift * groups.covariances[favoured].trace() / p;
    return groups.times(favoured, v) + shift * v;
  };
  iterate_subspace(weights, times, power_steps);
  return weights;
}

}  // namespace

std::pair<Matrix, Report> fit_sca(const ScaProblem& problem, const Matrix& first,
                                  const Search& search, Race& race) {
  const Groups& groups = problem.groups;
  const Index rank = first.cols();
  Vector variances = groups.weights;
  for (Index i = 0; i < groups.size(); ++i) variances(i) *= groups.covariances[i].trace();
  const auto make = [&](Index i, Random& random) {
    const Matrix start = i == 0 ? first : random_start(groups, rank, i % 2 == 1, random);
    return std::make_unique<ScaDescent>(problem, variances, start, search.stopping, race.team);
  };
  const auto starts = race_starts(search, 2 * groups.work(rank), race, make, true);
  auto [best, report] = finish_best(starts, search.stopping, variances.sum(), race);
  return {best->weights(), std::move(report)};
}

}  // namespace lsfast
