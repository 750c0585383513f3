#include "optimize/leading_eigen.hpp"

#include "dense/orthonormal.hpp"
#include "runtime/random.hpp"

namespace lsfast {
namespace {

// Of a residual whose image has been carried through many iterations.
constexpr double resolution = 200 * epsilon;

class EigenDescent final : public Descent {
 public:
  explicit EigenDescent(const EigenProblem& problem)
      : Descent(problem.stopping),
        problem_(problem),
        width_(problem.rank + spare_dimensions),
        basis_(problem.excluded.rows(), 0),
        images_(basis_),
        steps_(Random(problem.seed).centred(basis_.rows(), width_)) {
    steps_.leftCols(problem.init.cols()) = problem.init;
  }

  Spectrum spectrum() const {
    return {values_.head(problem_.rank), basis_.leftCols(problem_.rank)};
  }

 private:
  double iterate() override {
    const Index n = basis_.rows(), size = basis_.cols() + width_, rank = problem_.rank;
    Matrix all(n, problem_.excluded.cols() + size), images(n, size);
    all.leftCols(problem_.excluded.cols()) = problem_.excluded;
    auto span = all.rightCols(size);
    span.leftCols(basis_.cols()) = basis_;
    span.rightCols(width_) = steps_;
    orthonormalize(all);
    images.leftCols(basis_.cols()) = images_;
    images.rightCols(width_) = problem_.times(all.rightCols(width_));
    const Spectrum ritz = symmetric_eigen(cross_product(span, images));

    // Keep the best vectors and the last ones. Combining by an orthonormal matrix keeps their
    // images accurate without another product.
    Matrix keep(size, std::min(2 * width_, size));
    keep.leftCols(width_) = ritz.vectors.leftCols(width_);
    keep.rightCols(keep.cols() - width_).setIdentity();
    orthonormalize(keep);
    basis_ = product(span, keep);
    images_ = product(images, keep);
    values_ = ritz.values.head(width_);
    steps_ = basis_.leftCols(width_);
    scale_columns(steps_, -values_);
    steps_ += images_.leftCols(width_);

    const double residual = std::sqrt(column_dots(steps_, steps_).head(rank).maxCoeff());
    const double largest = ritz.values.cwiseAbs().maxCoeff();
    if (stopping.negligible(residual, largest, resolution * largest)) ending = Ending::converged;
    return std::min(problem_.total * std::max(rank - values_.head(rank).sum(), 0.0), loss());
  }

  const EigenProblem& problem_;
  const Index width_;
  Matrix basis_, images_, steps_;
  Vector values_;
};

}  // namespace

std::pair<Spectrum, Report> leading_eigen(const EigenProblem& problem, Race& race) {
  EigenDescent only(problem);
  race.run({&only}, 0);
  return {only.spectrum(),
          race.report(only, only.loss(), problem.total * problem.rank, {only.loss()})};
}

}  // namespace lsfast
