#include "methods/rotation/rotation.hpp"

#include <cmath>

#include "dense/decompositions.hpp"
#include "dense/orthonormal.hpp"
#include "kernels/solver_table.hpp"
#include "optimize/quasi_newton.hpp"

namespace lsfast {
namespace {

// A start joins the leader once the squared distance between them, but for order and signs, is
// less.
constexpr double joining_distance = 0.02;
// The smallest gain that a sweep can see, as a share of the criterion's bound.
constexpr double resolution = 1e-28;
// Factors have collapsed once their correlations' inverse has a larger mean diagonal.
constexpr double most_inflation = 1e9;
// The columns of U are scaled back once one is off by this factor.
constexpr double scale_drift = 2;
// An oblique criterion reads the loadings in bands of so many rows, which stay in the cache.
constexpr Index band = 120;
// A product of so many of geomin's softened squares is within the range of a double.
constexpr Index safe_factors = 12;
// A sweep over more cells than this answers interrupts as it goes.
constexpr Index large_size = 10'000;
// What an iteration costs beyond its products with the loadings, for each pair of factors.
constexpr double pair_work = 200;

// Beyond this many factors, oblique starts build on the best so far, and run so many at a time.
constexpr Index many_factors = 50;
constexpr Index round_size = 2;
// Each mixes about this share of the factors anew, and is judged by this loose rule.
constexpr double remixed_share = 0.2;
constexpr double remixing_tol = 1e-6;
constexpr Index remixing_iterations = 60;

struct Problem {
  Problem(const Matrix& loadings, const RotationCriterion& criterion, Team& team)
      : loadings(loadings),
        criterion(criterion),
        transposed(loadings.transpose()),
        products(gram(loadings)),
        bound(loadings.rowwise().squaredNorm().squaredNorm()),
        team(team) {}

  const Matrix& loadings;
  const RotationCriterion& criterion;
  const Matrix transposed, products;  // A' and A'A
  const double bound;                 // sum_i (sum_j s_ij)^2
  Team& team;
};

// Whether `relative`, which takes one rotation to another, does little but reorder and reflect.
bool nearly_permutes(const Matrix& relative) {
  const double matched = relative.cwiseAbs().colwise().maxCoeff().sum();
  return inner(relative, relative) - 2 * matched + relative.cols() < joining_distance;
}

// An iteration turns each pair of columns through its best angle (Kaiser, 1958). With
// z = (u + iv)^2 elementwise, that is arg(sum z^2) / 4, where varimax centres z first.
class PlanarRotations final : public Descent {
 public:
  PlanarRotations(const Problem& problem, const Matrix& start, bool centred, Stopping stopping)
      : Descent(stopping),
        problem_(problem),
        n_rows_(problem.loadings.rows()),
        centring_(centred ? 1.0 / n_rows_ : 0),
        stacked_(n_rows_ + start.rows(), start.cols()) {
    multiply(problem.loadings, start, stacked_.topRows(n_rows_));
    stacked_.bottomRows(start.rows()) = start;
  }

  MatrixView transformation() const { return stacked_.bottomRows(stacked_.cols()); }

 private:
  double iterate() override {
    double gain = 0, value = 0;
    for (Index j = 0; j < stacked_.cols(); ++j) {
      if (stacked_.size() > large_size) problem_.team.check_cancelled();
      for (Index l = 0; l < j; ++l) gain += turn(l, j);
    }
    for (Index j = 0; j < stacked_.cols(); ++j) {
      // With v = u, z is 2i times the squared loadings.
      const PlaneSums sums =
          kernels->solvers->plane_sums(n_rows_, &stacked_(0, j), &stacked_(0, j));
      value -= (sums.square_re + centring_ * sums.im * sums.im) / 4;
    }
    const double now = std::clamp(problem_.bound - value, 0.0, loss());
    if (stopping.negligible(gain, now, resolution * problem_.bound)) ending = Ending::converged;
    return now;
  }

  bool joins_leader() const override {
    const auto& other = *static_cast<const PlanarRotations*>(leader);
    return nearly_permutes(cross_product(other.transformation(), transformation()));
  }

  // Returns the gain.
  double turn(Index j, Index l) {
    double* u = &stacked_(0, j);
    double* v = &stacked_(0, l);
    const PlaneSums z = kernels->solvers->plane_sums(n_rows_, u, v);
    const double re = z.square_re - centring_ * (z.re * z.re - z.im * z.im);
    const double im = z.square_im - centring_ * 2 * z.re * z.im;
    const double size = std::sqrt(re * re + im * im);
    if (size <= 8 * epsilon * problem_.bound) return 0;
    // The angle is halved twice, each time from the larger of its cosine and sine.
    const double larger = std::sqrt(0.5 + 0.5 * std::abs(re) / size);
    const double smaller = std::abs(im) / (2 * size * larger);
    const double sine = std::copysign(re < 0 ? larger : smaller, im);
    const double c = std::sqrt(0.5 + 0.5 * (re < 0 ? smaller : larger));
    kernels->solvers->turn_plane(stacked_.rows(), u, v, c, sine / (2 * c));
    return 0.5 * size * sine * sine;
  }

  const Problem& problem_;
  const Index n_rows_;
  const double centring_;
  Matrix stacked_;  // A T above T
};

// An oblique criterion over free U: T = U D, where D^2 = diag (U'U)^-1 gives the factors unit
// variance.
class Oblique : public QuasiNewton {
 public:
  Oblique(const Problem& problem, Matrix start, Stopping stopping)
      : QuasiNewton(std::move(start), problem.bound, stopping), problem_(problem) {}

  const Matrix& transformation() const { return turn_; }

 protected:
  // The criterion's part from a band of A T that begins at row `first`. Overwrites the band with
  // half the gradient.
  virtual double slopes_of(Matrix& rotated, Index first) = 0;

  // Newton's E, roughly, for a step from T to T (I + E). E_lj adds column l of A T to column j, so
  // its curvature goes with the sum of squares of column l.
  virtual Matrix newton_step(const Matrix& slopes) const {
    const Vector squares = column_dots(turn_, product(problem_.products, turn_));
    return (0.5 / squares.array()).matrix().asDiagonal() * slopes;
  }

  const Problem& problem_;
  Vector stretches_;  // half the criterion's slope as each column of T is stretched

 private:
  double evaluate(const Matrix& u, Matrix& gradient) override {
    const Matrix& loadings = problem_.loadings;
    const Index k = u.cols();
    const Matrix overlap = gram(u);
    const Matrix root = inverse_root(overlap);
    gradient.setZero(k, k);
    inverse_ = product(root, root.transpose());
    const bool singular = root.rightCols(1).isZero(0);
    const double inflation = inverse_.diagonal().dot(overlap.diagonal()) / k;
    if (singular || !(inflation < most_inflation)) return Race::no_rival;
    scales_ = inverse_.diagonal().cwiseSqrt();
    turn_ = u * scales_.asDiagonal();
    // Half the gradient with respect to T.
    Matrix pull = Matrix::Zero(k, k);
    double value = 0;
    for (Index first = 0; first < loadings.rows(); first += band) {
      const Index rows = std::min(band, loadings.rows() - first);
      Matrix rotated = product(loadings.middleRows(first, rows), turn_);
      value += slopes_of(rotated, first);
      multiply(problem_.transposed.middleCols(first, rows), rotated, pull, true);
    }
    stretches_ = column_dots(turn_, pull);
    const Vector through_scales = stretches_.cwiseQuotient(inverse_.diagonal());
    gradient = 2 * (pull * scales_.asDiagonal() -
                    product(u, product(inverse_ * through_scales.asDiagonal(), inverse_)));
    return value;
  }

  Matrix precondition(const Matrix& gradient) const override {
    const Vector unscale = scales_.cwiseInverse();
    Matrix step = newton_step(cross_product(turn_, gradient) * unscale.asDiagonal());
    step.diagonal().setZero();
    scale_columns(step, unscale);
    return product(turn_, step);
  }

  bool joins_leader() const override {
    const auto& other = *static_cast<const Oblique*>(leader);
    const Matrix relative = product(other.inverse_, cross_product(other.x, transformation()));
    return nearly_permutes(other.scales_.cwiseInverse().asDiagonal() * relative);
  }

  bool recondition() override {
    if (scales_.maxCoeff() < scale_drift && scales_.minCoeff() > 1 / scale_drift) return false;
    x = transformation();
    return true;
  }

  Matrix inverse_, turn_;  // (U'U)^-1 and T
  Vector scales_;
};

// Direct oblimin with gamma = 0 (Jennrich & Sampson, 1966).
class Oblimin final : public Oblique {
 public:
  using Oblique::Oblique;

 private:
  double slopes_of(Matrix& rotated, Index first) override {
    if (first == 0) fourth_powers_.setZero(rotated.cols());
    fourth_powers_ += rotated.cwiseAbs2().colwise().squaredNorm().transpose();
    return kernels->solvers->oblimin_slopes(rotated.rows(), rotated.cols(), rotated.data());
  }

  // With c_j = sum_i sum_{l != j} s_ij s_il, the Hessian nearly falls into a block for each E_lj
  // and E_jl:
  //
  //   2 [2 c_l + q_l, 2 sqrt(c_l c_j); 2 sqrt(c_l c_j), 2 c_j + q_j].
  //
  // Far from simple structure c dwarfs q, so that turning a pair costs far less than skewing it.
  Matrix newton_step(const Matrix& slopes) const override {
    const Matrix mirrored = slopes.transpose();
    const Eigen::ArrayXd c = stretches_.cwiseMax(0);
    const Eigen::ArrayXd q = fourth_powers_.array() + epsilon * problem_.bound;
    const Eigen::ArrayXd roots = c.sqrt();
    Matrix step(slopes.rows(), slopes.cols());
    for (Index j = 0; j < step.cols(); ++j) {
      const auto determinants = 2 * (c * q(j) + c(j) * q) + q * q(j);
      const auto own = (2 * c(j) + q(j)) * slopes.col(j).array();
      const auto coupled = 2 * roots(j) * roots * mirrored.col(j).array();
      step.col(j) = 0.5 * (own - coupled) / determinants;
    }
    return step;
  }

  Vector fourth_powers_;  // q_j = sum_i s_ij^2
};

// The rows' geometric means of the softened squares (Yates, 1987; Browne, 2001).
class Geomin final : public Oblique {
 public:
  using Oblique::Oblique;

 private:
  double slopes_of(Matrix& rotated, Index) override {
    const Index k = rotated.cols();
    const Eigen::ArrayXXd softened = rotated.array().square() + problem_.criterion.softening;
    // One logarithm serves as many columns as can be multiplied without leaving the range.
    Eigen::ArrayXd logs = Eigen::ArrayXd::Zero(rotated.rows());
    for (Index j = 0; j < k; j += safe_factors) {
      logs += softened.middleCols(j, std::min(safe_factors, k - j)).rowwise().prod().log();
    }
    const Eigen::ArrayXd means = (logs / k).exp();
    rotated.array() /= softened;
    rotated.array().colwise() *= (means / k).eval();
    return means.sum();
  }
};

// The distance of the pattern from a target that may leave entries free (Browne, 1972).
class ObliqueTarget final : public Oblique {
 public:
  using Oblique::Oblique;

 private:
  double slopes_of(Matrix& rotated, Index first) override {
    const auto target = problem_.criterion.target.middleRows(first, rotated.rows());
    rotated = target.array().isNaN().select(0, rotated - target);
    return rotated.squaredNorm();
  }
};

std::unique_ptr<Oblique> oblique_descent(const Problem& problem, Matrix start, Stopping stopping) {
  switch (problem.criterion.kind) {
    case Simplicity::geomin:
      return std::make_unique<Geomin>(problem, std::move(start), stopping);
    case Simplicity::target:
      return std::make_unique<ObliqueTarget>(problem, std::move(start), stopping);
    default:
      return std::make_unique<Oblimin>(problem, std::move(start), stopping);
  }
}

// A random orthogonal mixture of some of the columns.
Matrix remixed(Matrix turn, Random& random) {
  const Index count = std::lround(remixed_share * turn.cols());
  for (Index j = 0; j < count; ++j) turn.col(j).swap(turn.col(j + random.below(turn.cols() - j)));
  Matrix mixing = random.centred(count, count);
  orthonormalize(mixing);
  turn.leftCols(count) = product(turn.leftCols(count), mixing);
  return turn;
}

// Many factors have countless minima, and each fresh start crawls to another. Improving the best
// one part by part gets as low in a third of the iterations. Returns the round with the best start.
template <class Make>
Starts<Oblique> race_in_rounds(const Problem& problem, const Search& search, double work,
                               Race& race, const Make& make_fresh) {
  Search round{.n_starts = round_size,
               .stopping = search.stopping.loosened(remixing_tol, racing_iterations),
               .seed = search.seed};
  Starts<Oblique> held = race_starts(round, work, race, make_fresh);
  round.stopping = round.stopping.loosened(remixing_tol, remixing_iterations);
  for (Index done = round_size; done < search.n_starts && !race.stopped(); done += round_size) {
    const Oblique& best = best_of(held);
    ++round.seed;
    Starts<Oblique> next = race_starts(round, work, race, [&](Index, Random& random) {
      return oblique_descent(problem, remixed(best.transformation(), random), round.stopping);
    });
    if (best_of(next).loss() < best.loss()) held = std::move(next);
  }
  return held;
}

}  // namespace

RotationFit fit_rotation(const Matrix& loadings, const RotationCriterion& criterion,
                         const Search& search, Race& race) {
  const Problem problem(loadings, criterion, race.team);
  const Simplicity kind = criterion.kind;
  // A target tells the columns apart, so a start must keep their order.
  const bool any_order = kind != Simplicity::target;
  const Index k = loadings.cols();
  const double work = 2.0 * loadings.size() * k + pair_work * k * k;
  const auto planar = [&](Index i, Random& random) {
    Matrix start = i == 0 ? Matrix::Identity(k, k) : random.centred(k, k);
    orthonormalize(start);
    return std::make_unique<PlanarRotations>(problem, start, kind != Simplicity::quartimax,
                                             search.stopping);
  };
  const auto oblique = [&](Index i, Random& random) {
    const auto orthogonal = planar(i, random);
    // Half of the starts come from near a varimax solution.
    for (int sweep = 0; sweep < 2 && i % 2 == 0 && any_order; ++sweep) orthogonal->advance();
    return oblique_descent(problem, orthogonal->transformation(), search.stopping);
  };
  if (kind == Simplicity::varimax || kind == Simplicity::quartimax) {
    const auto starts = race_starts(search, work, race, planar, true);
    const auto [best, report] = finish_best(starts, search.stopping, problem.bound, race);
    return {.transformation = best->transformation(),
            .criterion = std::max(problem.bound - report.loss, 0.0),
            .report = report};
  }
  const bool in_rounds = k > many_factors && search.n_starts > round_size;
  const auto starts = in_rounds ? race_in_rounds(problem, search, work, race, oblique)
                                : race_starts(search, work, race, oblique, any_order);
  const auto [best, report] = finish_best(starts, search.stopping, problem.bound, race);
  return {.transformation = best->transformation(), .criterion = report.loss, .report = report};
}

}  // namespace lsfast
