#include "methods/rotation/rotation.hpp"

#include <cmath>

#include "dense/decompositions.hpp"
#include "kernels/solver_table.hpp"
#include "optimize/quasi_newton.hpp"

namespace lsfast {
namespace {

struct Problem {
  Problem(const Matrix& loadings, Team& team)
      : loadings(loadings), transposed(loadings.transpose()), team(team) {
    const Vector squares = loadings.rowwise().squaredNorm();
    bound = squares.squaredNorm();
    half_inverse = 0.5 * gramian_inverse(cross_product(loadings, squares.asDiagonal() * loadings));
  }

  const Matrix& loadings;
  const Matrix transposed;
  Team& team;
  double bound;  // sum_i (sum_j s_ij)^2
  // Near simple structure, oblimin's Hessian is about 2 A' diag(sum_j s_ij) A for each column.
  Matrix half_inverse;
};

// Whether `relative`, which takes one rotation to another, does little but reorder and reflect.
bool nearly_permutes(const Matrix& relative) {
  const double matched = relative.cwiseAbs().colwise().maxCoeff().sum();
  return inner(relative, relative) - 2 * matched + relative.cols() < 0.02;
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
      if (stacked_.size() > 10'000) problem_.team.check_cancelled();
      for (Index l = 0; l < j; ++l) gain += turn(l, j);
    }
    for (Index j = 0; j < stacked_.cols(); ++j) {
      // With v = u, z is 2i times the squared loadings.
      const PlaneSums sums =
          kernels->solvers->plane_sums(n_rows_, &stacked_(0, j), &stacked_(0, j));
      value -= (sums.square_re + centring_ * sums.im * sums.im) / 4;
    }
    const double now = std::clamp(problem_.bound - value, 0.0, loss());
    if (stopping.negligible(gain, now, 1e-28 * problem_.bound)) ending = Ending::converged;
    return now;
  }

  bool joins_leader() const override {
    const auto& other = *static_cast<const PlanarRotations*>(leader);
    return nearly_permutes(cross_product(other.transformation(), transformation()));
  }

  // Returns the gain.
  double turn(Index j, Index l) {
    double *u = &stacked_(0, j), *v = &stacked_(0, l);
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

// Direct oblimin with gamma = 0 (Jennrich & Sampson, 1966), over free U: T = U D, where
// D^2 = diag (U'U)^-1 gives the factors unit variance.
class Oblimin final : public QuasiNewton {
 public:
  Oblimin(const Problem& problem, Matrix start, Stopping stopping)
      : QuasiNewton(std::move(start), problem.bound, stopping), problem_(problem) {}

  Matrix transformation() const { return x * scales_.asDiagonal(); }

 private:
  double evaluate(const Matrix& u, Matrix& gradient) override {
    constexpr Index band = 120;
    const Matrix& loadings = problem_.loadings;
    const Index k = u.cols();
    const Matrix overlap = gram(u);
    gradient.setZero(k, k);
    const Matrix root = inverse_root(overlap);
    if (root.rightCols(1).isZero(0)) return Race::no_rival;
    inverse_ = product(root, root.transpose());
    // So nearly dependent, the factors have collapsed.
    if (!(inverse_.diagonal().dot(overlap.diagonal()) < 1e9 * k)) return Race::no_rival;
    scales_ = inverse_.diagonal().cwiseSqrt();
    const Matrix turn = u * scales_.asDiagonal();
    Matrix pull = Matrix::Zero(k, k), slopes;
    double value = 0;
    for (Index first = 0; first < loadings.rows(); first += band) {
      const auto rows = loadings.middleRows(first, std::min(band, loadings.rows() - first));
      slopes.resize(rows.rows(), k);
      multiply(rows, turn, slopes);
      value += kernels->solvers->oblimin_slopes(slopes.rows(), k, slopes.data());
      multiply(problem_.transposed.middleCols(first, rows.rows()), slopes, pull, true);
    }
    const Vector through_scales = column_dots(u, pull).cwiseQuotient(scales_);
    gradient = 2 * (pull * scales_.asDiagonal() -
                    product(u, product(inverse_ * through_scales.asDiagonal(), inverse_)));
    return value;
  }

  Matrix precondition(const Matrix& gradient) const override {
    return product(problem_.half_inverse, gradient);
  }

  bool joins_leader() const override {
    const auto& other = *static_cast<const Oblimin*>(leader);
    const Matrix relative = product(other.inverse_, cross_product(other.x, transformation()));
    return nearly_permutes(other.scales_.cwiseInverse().asDiagonal() * relative);
  }

  bool recondition() override {
    if (scales_.maxCoeff() < 2 && scales_.minCoeff() > 0.5) return false;
    x = transformation();
    return true;
  }

  const Problem& problem_;
  Matrix inverse_;
  Vector scales_;
};

}  // namespace

RotationFit fit_rotation(const Matrix& loadings, Simplicity criterion, const Search& search,
                         Race& race) {
  const Problem problem(loadings, race.team);
  const Index k = loadings.cols();
  const double work = 2.0 * loadings.size() * k + 200.0 * k * k;
  const auto planar = [&](Index i, Random& random) {
    Matrix start = i == 0 ? Matrix::Identity(k, k) : random.centred(k, k);
    orthonormalize(start);
    return std::make_unique<PlanarRotations>(problem, start, criterion != Simplicity::quartimax,
                                             search.stopping);
  };
  const auto oblique = [&](Index i, Random& random) {
    const auto orthogonal = planar(i, random);
    // Half of the starts come from near a varimax solution.
    for (int sweep = 0; sweep < 2 && i % 2 == 0; ++sweep) orthogonal->advance();
    return std::make_unique<Oblimin>(problem, orthogonal->transformation(), search.stopping);
  };
  const auto best_from = [&](const auto& make) -> RotationFit {
    const auto starts = race_starts(search, work, race, make, true);
    auto [best, report] = finish_best(starts, search.stopping, problem.bound, race);
    return {best->transformation(), std::move(report)};
  };
  return criterion == Simplicity::oblimin ? best_from(oblique) : best_from(planar);
}

}  // namespace lsfast
