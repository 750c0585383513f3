#include "methods/sca/sca.hpp"

#include "dense/decompositions.hpp"
#include "optimize/quasi_newton.hpp"

namespace lsfast {
namespace {

struct Problem {
  Groups groups;  // those that have weight
  Matrix whitening;
  Vector shares;    // of each group in the total variance
  double ordinary;  // the total variance without the dominant variables
  bool textbook;
  Team& team;
};

// The loss as a function of B alone, with each P_i at its best. Its gradient
// is -2 times the residual of the normal equations of the Kronecker regression (equation 91),
//
//   sum_i w_i C_i B P_i'P_i = sum_i w_i C_i P_i,
//
// and the Kronecker product of the two means preconditions both that system and the loss.
class ScaDescent final : public QuasiNewton {
 public:
  ScaDescent(const Problem& problem, Matrix start, Stopping stopping)
      : QuasiNewton(
            problem.groups.sizes.asDiagonal() * problem.groups.in_standard_form(std::move(start)),
            problem.ordinary, stopping),
        problem_(problem),
        groups_(problem.groups),
        grams_(groups_.size()) {}

  // x holds the weights times the groups' sizes.
  Matrix weights() const { return over_sizes(x); }

 private:
  Matrix over_sizes(const Matrix& m) const { return groups_.sizes.cwiseInverse().asDiagonal() * m; }
  void standardize() { x = groups_.sizes.asDiagonal() * groups_.in_standard_form(weights()); }

  // sum_i w_i C_i side(i), added in a fixed order.
  template <class Side>
  Matrix sum_over_groups(const Side& side) const {
    Factors terms(groups_.size());
    problem_.team.run(groups_.size(), 2 * groups_.work(x.cols()),
                      [&](Index i) { terms[i] = groups_.times(i, side(i)); });
    Matrix sum = Matrix::Zero(x.rows(), x.cols());
    for (Index i = 0; i < groups_.size(); ++i) add_scaled(sum, groups_.weights(i), terms[i]);
    return sum;
  }

  // The gradient is -2 sum_i w_i C_i (I - B P_i') P_i. Columns of B add nothing to the last
  // factor, so it may lose its dominant rows to them.
  double evaluate(const Matrix& sized, Matrix& gradient) override {
    const Matrix at = over_sizes(sized);
    const Components components(groups_, at);
    const Index q = groups_.n_dominant();
    const auto dominant_weights = components.ordinary.leftCols(q);
    Vector losses(groups_.size());
    gradient = sum_over_groups([&](Index i) {
      GroupRegression fit(groups_, i, components);
      losses(i) = fit.loss;
      Matrix side = std::move(fit.pattern), overlap = grams_[i] = gram(side);
      if (q > 0) {
        grams_[i] += gram(fit.dominant_rows);
        overlap -= product(cross_product(side, dominant_weights), fit.dominant_rows);
        multiply(dominant_weights, -fit.dominant_rows, side, true);
      }
      multiply(at, -overlap, side, true);
      return side;
    });
    gradient *= -2;
    // The loss depends on the span of B alone, so B' times the gradient is zero.
    const Matrix rows = -cross_product(dominant_weights, gradient);
    for (Index r = 0; r < q; ++r) gradient.row(groups_.dominant[r]) = rows.row(r);
    gradient = over_sizes(gradient);
    Matrix mean = Matrix::Zero(at.cols(), at.cols());
    for (Index i = 0; i < groups_.size(); ++i) add_scaled(mean, problem_.shares(i), grams_[i]);
    half_inverse_ = 0.5 * gramian_inverse(mean);
    return groups_.weights.dot(losses);
  }

  Matrix solve_mean_system(const Matrix& right) const {
    const Matrix& w = problem_.whitening;
    return product(w, product(cross_product(w, right), half_inverse_));
  }

  Matrix precondition(const Matrix& gradient) const override {
    Matrix step = gradient;
    groups_.clear_dominant_rows(step);
    step = solve_mean_system(step);
    groups_.clear_dominant_rows(step);
    return step;
  }

  bool recondition() override {
    const Index n = x.cols() - groups_.n_dominant();
    Matrix overlap = gram(x.rightCols(n));
    if (overlap.trace() <= 4.0 * n && cholesky(overlap, n, 0.1)) return false;
    standardize();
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
    if (!problem_.textbook) return QuasiNewton::iterate();
    if (history.empty()) evaluate(x, gradient_);
    regress_weights();
    standardize();
    const double now = std::clamp(evaluate(x, gradient_), 0.0, loss());
    if (stopping.negligible(loss() - now, now, 8 * epsilon * problem_.ordinary))
      ending = Ending::converged;
    return now;
  }

  // Solves the Kronecker regression to rounding by conjugate gradients, each of which gains.
  void regress_weights() {
    Matrix residual = -gradient_, direction = solve_mean_system(residual);
    double size = inner(residual, direction);
    const double enough = std::max(1e-24 * size, 1e-29 * problem_.ordinary);
    for (Index step = 0; step < 4 * x.size() && size > enough; ++step) {
      const Matrix step_in_weights = over_sizes(direction);
      const Matrix image =
          over_sizes(sum_over_groups([&](Index i) { return product(step_in_weights, grams_[i]); }));
      const double curvature = 2 * inner(direction, image);
      if (!(curvature > 1e-13 * size)) return;
      add_scaled(x, size / curvature, direction);
      add_scaled(residual, -2 * size / curvature, image);
      const Matrix next = solve_mean_system(residual);
      const double before = std::exchange(size, inner(residual, next));
      direction = next + size / before * direction;
    }
  }

  const Problem& problem_;
  const Groups& groups_;
  Factors grams_;  // P_i'P_i
  Matrix half_inverse_, gradient_;
};

// Local minima favour some groups over others, so a start leans towards the components of one group
// or of a few.
Matrix random_start(const Groups& groups, Index rank, bool one_group, Random& random) {
  const Index p = groups.covariances[0].rows();
  Index favoured = random.below(groups.size());
  Matrix weights = random.centred(p, rank);
  for (int step = 0;; ++step) {
    groups.clear_dominant_rows(weights);
    for (Index r = 0; r < groups.n_dominant(); ++r) {
      weights.col(r) = Vector::Unit(p, groups.dominant[r]);
    }
    if (step == 3) return weights;
    if (!one_group) favoured = random.below(groups.size());
    orthonormalize(weights);
    weights =
        groups.times(favoured, weights) + 1e-3 * groups.ordinary_variance(favoured) / p * weights;
  }
}

Groups with_weight(const Groups& all) {
  Groups groups{{}, Vector((all.weights.array() > 0).count()), all.dominant, all.sizes};
  for (Index i = 0; i < all.size(); ++i) {
    if (all.weights(i) == 0) continue;
    groups.weights(groups.size()) = all.weights(i);
    groups.covariances.push_back(all.covariances[i]);
  }
  return groups;
}

std::pair<Matrix, Report> search_weights(const Groups& groups, const Pooled& pooled,
                                         const Matrix& first, double ordinary, bool textbook,
                                         const Search& search, Race& race) {
  Vector shares = groups.weights / pooled.covariances.trace();
  for (Index i = 0; i < groups.size(); ++i) shares(i) *= groups.covariances[i].trace();
  const Problem problem{groups,   groups.sizes.asDiagonal() * pooled.whitening(),
                        shares,   ordinary,
                        textbook, race.team};
  const Index rank = first.cols();
  const auto make = [&](Index i, Random& random) {
    return std::make_unique<ScaDescent>(
        problem,
        i == 0 ? first : pooled.within_span(random_start(groups, rank, i % 2 == 1, random)),
        search.stopping);
  };
  const auto starts = race_starts(search, 2 * groups.work(rank), race, make, true);
  auto [best, report] = finish_best(starts, search.stopping, ordinary, race);
  report.explained = 1 - best->loss() / pooled.covariances.trace();
  return {pooled.within_span(best->weights()), std::move(report)};
}

}  // namespace

ScaFit fit_sca(Groups groups, Index rank, const Matrix& init, ScaMethod method,
               const Search& search, Race& race) {
  const Pooled pooled(groups, rank, race.team);
  groups.dominant = pooled.dominant, groups.sizes = pooled.sizes;
  ScaFit fit{{}, {}, 0, pooled.covariances.diagonal()};
  for (Index i = 0; i < groups.size(); ++i) {
    fit.ordinary_variance += groups.weights(i) * groups.ordinary_variance(i);
  }
  const bool common = method == ScaMethod::common_pattern, exact = rank >= pooled.span();
  Matrix basis = common || exact || init.size() == 0 ? pooled.axes() : init;
  if (!common && !exact) {
    std::tie(basis, fit.report) =
        search_weights(with_weight(groups), pooled, basis, fit.ordinary_variance,
                       method == ScaMethod::alternating, search, race);
  }
  fit.solution = solution_in_span(groups, pooled, std::move(basis), common, race.team);
  const double loss = exact ? 0 : groups.weights.dot(fit.solution.losses);
  const double reported = loss / race.unit / race.unit, explained = 1 - loss / fit.variances.sum();
  if (common || exact) {
    fit.report = {reported, explained, Ending::converged, {reported}, {reported}};
  } else if (loss > fit.report.loss * race.unit * race.unit + 1e-9 * fit.ordinary_variance) {
    // Where a component all but cancels in a group, the last change of basis can tip it over.
    fit.report.loss = reported, fit.report.explained = explained;
    for (auto* losses : {&fit.report.history, &fit.report.start_losses}) {
      for (double& entry : *losses) entry = std::max(entry, reported);
    }
  }
  return fit;
}

}  // namespace lsfast
