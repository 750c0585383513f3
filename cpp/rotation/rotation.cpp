#include "rotation/rotation.hpp"

#include <cmath>

#include "dense/decompositions.hpp"
#include "runtime/quasi_newton.hpp"

namespace lsfast {
namespace {

double bound_of(const Matrix& loadings) { return loadings.rowwise().squaredNorm().squaredNorm(); }

// An iteration turns each pair of columns through its best angle (Kaiser, 1958). With
// z = (u + iv)^2 elementwise, that is arg(sum z^2) / 4, where varimax centres z first.
class PlanarRotations final : public Descent {
 public:
  PlanarRotations(const Matrix& loadings, Matrix start, bool centred, Stopping stopping, Team& team)
      : Descent(stopping),
        x(std::move(start)),
        rotated_(product(loadings, x)),
        centring_(centred ? 1.0 / loadings.rows() : 0),
        bound_(bound_of(loadings)),
        team_(team) {}

  Matrix x;

 private:
  double iterate() override {
    double gain = 0;
    for (Index j = 0; j < x.cols(); ++j) {
      if (rotated_.size() > 10'000) team_.check_cancelled();
      for (Index l = 0; l < j; ++l) gain += turn(l, j);
    }
    const Matrix squares = rotated_.cwiseAbs2();
    const double value = squares.squaredNorm() - centring_ * squares.colwise().sum().squaredNorm();
    const double now = std::clamp(bound_ - value, 0.0, loss());
    if (stopping.negligible(gain, now, 1e-28 * bound_)) ending = Ending::converged;
    return now;
  }

  double turn(Index j, Index l) {
    // Two rows at a time fill a vector register on any CPU.
    using Pair = Eigen::Array2d;
    const Index n = rotated_.rows();
    const double *u = &rotated_(0, j), *v = &rotated_(0, l);
    Pair sum_re = Pair::Zero(), sum_im = sum_re, square_re = sum_re, square_im = sum_re;
    const auto add = [&](const Pair& a, const Pair& b) {
      const Pair re = a * a - b * b, im = 2 * a * b;
      sum_re += re, sum_im += im, square_re += re * re - im * im, square_im += re * im;
    };
    for (Index i = 0; i + 1 < n; i += 2) add(Pair::Map(u + i), Pair::Map(v + i));
    if (n % 2 == 1) add({u[n - 1], 0.0}, {v[n - 1], 0.0});
    const double a = sum_re.sum(), b = sum_im.sum();
    const double re = square_re.sum() - centring_ * (a * a - b * b);
    const double im = 2 * (square_im.sum() - centring_ * a * b);
    const double size = std::hypot(re, im), angle = std::atan2(im, re) / 4;
    if (size <= 8 * epsilon * bound_) return 0;
    const double c = std::cos(angle), s = std::sin(angle);
    for (Matrix* matrix : {&rotated_, &x}) {
      double *first = &(*matrix)(0, j), *second = &(*matrix)(0, l);
      for (Index i = 0; i < matrix->rows(); ++i) {
        const double old = first[i];
        first[i] = c * old + s * second[i], second[i] = c * second[i] - s * old;
      }
    }
    return 0.5 * size * std::pow(std::sin(2 * angle), 2);
  }

  Matrix rotated_;
  const double centring_, bound_;
  Team& team_;
};

// Direct oblimin with gamma = 0 (Jennrich & Sampson, 1966), over free U: T = U D, where
// D^2 = diag (U'U)^-1 gives the factors unit variance.
class Oblimin final : public QuasiNewton {
 public:
  Oblimin(const Matrix& loadings, Matrix start, Stopping stopping)
      : QuasiNewton(std::move(start), bound_of(loadings), stopping),
        loadings_(loadings),
        step_(0.5 * loadings.cols() / bound_of(loadings)) {}

  Matrix transformation() const { return x * scales_.asDiagonal(); }

 private:
  double evaluate(const Matrix& u, Matrix& gradient) override {
    Matrix overlap = gram(u), lower = overlap;
    gradient.setZero(u.rows(), u.cols());
    if (!cholesky(lower, u.cols(), 1e-9)) return Race::no_rival;
    const Matrix inverse = gramian_inverse(overlap);
    scales_ = inverse.diagonal().cwiseSqrt();
    const Matrix rotated = product(loadings_, u * scales_.asDiagonal());
    const Vector sums = rotated.rowwise().squaredNorm();
    const Matrix slopes = rotated.cwiseProduct((-rotated.cwiseAbs2()).colwise() + sums);
    const Matrix pull = 2 * cross_product(loadings_, slopes);
    const Vector through_scales = column_dots(u, pull).cwiseQuotient(scales_);
    gradient = pull * scales_.asDiagonal() -
               product(u, product(inverse * through_scales.asDiagonal(), inverse));
    return 0.5 * inner(rotated, slopes);
  }

  Matrix precondition(const Matrix& gradient) const override { return step_ * gradient; }

  bool recondition() override {
    if (scales_.maxCoeff() < 2 && scales_.minCoeff() > 0.5) return false;
    x = transformation();
    return true;
  }

  const Matrix& loadings_;
  const double step_;
  Vector scales_;
};

}  // namespace

RotationFit fit_rotation(const Matrix& loadings, Simplicity criterion, const Search& search,
                         Race& race) {
  const Index k = loadings.cols();
  const double work = 10.0 * loadings.size() * k + 1000.0 * k * k, bound = bound_of(loadings);
  const auto planar = [&](Index i, Random& random) {
    Matrix start = i == 0 ? Matrix::Identity(k, k) : random.centred(k, k);
    orthonormalize(start);
    return std::make_unique<PlanarRotations>(
        loadings, std::move(start), criterion != Simplicity::quartimax, search.stopping, race.team);
  };
  if (criterion != Simplicity::oblimin) {
    const auto starts = race_starts(search, work, race, planar);
    auto [best, report] = finish_best(starts, search.stopping, bound, race);
    return {std::move(best->x), std::move(report)};
  }
  const auto starts = race_starts(search, work, race, [&](Index i, Random& random) {
    const auto orthogonal = planar(i, random);
    // Half of the starts come from near a varimax solution.
    for (int sweep = 0; sweep < 2 && i % 2 == 0; ++sweep) orthogonal->advance();
    return std::make_unique<Oblimin>(loadings, std::move(orthogonal->x), search.stopping);
  });
  auto [best, report] = finish_best(starts, search.stopping, bound, race);
  return {best->transformation(), std::move(report)};
}

}  // namespace lsfast
