#include "tables/homals.hpp"

#include "runtime/random.hpp"

namespace lsfast {
namespace {

class Homals final : public Descent {
 public:
  Homals(const TableSource& source, const Coding& coding, const Vector& counts,
         const HomalsOptions& options)
      : Descent(options.stopping),
        source_(source),
        coding_(coding),
        options_(options),
        roots_(counts.cwiseSqrt()),
        width_(options.rank + spare_dimensions),
        basis_(counts.size(), 0),
        images_(basis_),
        steps_(Random(options.seed).centred(counts.size(), width_)) {
    steps_.leftCols(options.init.cols()) = options.init;
    for (Index j = 0; j < width_; ++j) steps_.col(j).array() *= roots_.array();
  }

  Spectrum spectrum() const {
    return {values_.head(options_.rank), basis_.leftCols(options_.rank)};
  }

 private:
  Matrix over_roots(Matrix v) const {
    for (Index j = 0; j < v.cols(); ++j) v.col(j).array() /= roots_.array();
    return v;
  }

  double iterate() override {
    const Index n = roots_.size(), kept = basis_.cols(), size = kept + width_;
    Matrix all(n, 1 + size), images(n, size);
    all.col(0) = roots_;
    all.middleCols(1, kept) = basis_;
    all.rightCols(width_) = steps_;
    orthonormalize(all);
    const auto span = all.rightCols(size);
    images.leftCols(kept) = images_;
    images.rightCols(width_) =
        over_roots(source_.category_image(coding_, over_roots(all.rightCols(width_))));
    const Spectrum ritz = symmetric_eigen(cross_product(span, images));

    // Keep the best vectors and the last ones. Combining by an orthonormal matrix keeps their
    // images accurate without another pass.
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

    const Index rank = options_.rank;
    const double residual = std::sqrt(column_dots(steps_, steps_).head(rank).maxCoeff());
    if (stopping.negligible(residual, 1, 1000 * epsilon)) ending = Ending::converged;
    return std::min(options_.total * std::max(rank - values_.head(rank).sum(), 0.0), loss());
  }

  const TableSource& source_;
  const Coding& coding_;
  const HomalsOptions& options_;
  const Vector roots_;
  const Index width_;
  Matrix basis_, images_, steps_;
  Vector values_;
};

}  // namespace

HomalsFit fit_homals(const TableSource& source, const Coding& coding, const Vector& counts,
                     const HomalsOptions& options, Race& race) {
  std::vector<std::unique_ptr<Homals>> starts;
  const Homals& only =
      *starts.emplace_back(std::make_unique<Homals>(source, coding, counts, options));
  race.run(starts, 0);
  return {only.spectrum(),
          race.report(only, only.loss(), options.total * options.rank, {only.loss()})};
}

}  // namespace lsfast
