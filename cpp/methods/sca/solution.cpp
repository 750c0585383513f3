#include "methods/sca/solution.hpp"

#include "dense/decompositions.hpp"
#include "dense/signs.hpp"
#include "dense/svd.hpp"

namespace lsfast {
namespace {

Matrix whole_pattern(const Groups& groups, GroupRegression& fit) {
  for (Index r = 0; r < groups.n_dominant(); ++r) {
    fit.pattern.row(groups.dominant[r]) = fit.dominant_rows.row(r);
  }
  return std::move(fit.pattern);
}

// Of all patterns that fit alike where the components are dependent, the shortest.
Matrix shortest(const Matrix& pattern, const Matrix& phi, Index n_null) {
  const Matrix kept = symmetric_eigen(phi).vectors.leftCols(phi.rows() - n_null);
  return product(product(pattern, kept), kept.transpose());
}

// The regressions on `basis`, expressed for the weights basis * change. `back` is the transpose of
// the inverse of `change`, and `common`, unless empty, the pattern that all groups must have.
ScaSolution regress(const Groups& groups, const Matrix& basis, const Matrix& change,
                    const Matrix& back, const Matrix& common, Team& team) {
  const Index m = groups.size();
  const Components components(groups, basis);
  ScaSolution solution{product(basis, change), Factors(m), Factors(m), Vector(m)};
  team.run(m, groups.work(basis.cols()), [&](Index i) {
    GroupRegression fit(groups, i, components);
    const Matrix own = whole_pattern(groups, fit);
    const Matrix phi = cross_product(change, product(fit.covariances, change));
    solution.phis[i] = (phi + phi.transpose()) / 2;
    solution.patterns[i] = product(common.size() > 0 ? common : own, back);
    if (common.size() > 0) {
      fit.loss += inner(gram(common - own), fit.covariances);
    } else if (fit.n_null > 0) {
      solution.patterns[i] = shortest(solution.patterns[i], solution.phis[i], fit.n_null);
    }
    solution.losses(i) = std::max(fit.loss, 0.0);
  });
  return solution;
}

}  // namespace

ScaSolution solution_in_span(const Groups& groups, const Pooled& pooled, Matrix basis,
                             bool common_pattern, Team& team) {
  const Index p = basis.rows();
  basis = groups.in_standard_form(std::move(basis));
  const Groups one{{{pooled.covariances.data(), p, p}}, Vector::Ones(1), groups.dominant};
  GroupRegression fit(one, 0, Components(one, basis));
  const Matrix pattern = whole_pattern(one, fit);
  // With B'C B = L L', the weights B L^-T have orthonormal components and the pattern P L.
  const Matrix lower = product(fit.covariances, fit.root);
  Svd axes = jacobi_svd(product(pattern, lower), team);
  scale_columns(axes.right, column_signs(axes.left));
  return regress(groups, basis, product(fit.root, axes.right), product(lower, axes.right),
                 common_pattern ? pattern : Matrix(), team);
}

ScaSolution solution_at(const Groups& groups, const Matrix& weights, Team& team) {
  const Matrix same = Matrix::Identity(weights.cols(), weights.cols());
  return regress(groups, weights, same, same, {}, team);
}

}  // namespace lsfast
