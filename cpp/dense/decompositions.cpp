#include "dense/decompositions.hpp"

#include <Eigen/Eigenvalues>
#include <Eigen/SVD>
#include <cmath>
#include <stdexcept>

#include "dense/signs.hpp"
#include "runtime/random.hpp"

namespace lsfast {

Spectrum symmetric_eigen(const Matrix& symmetric) {
  const Eigen::SelfAdjointEigenSolver<Matrix> solver(symmetric);
  Spectrum spectrum{solver.eigenvalues().reverse(), solver.eigenvectors().rowwise().reverse()};
  scale_columns(spectrum.vectors, column_signs(spectrum.vectors));
  return spectrum;
}

// Written out because it runs per row on matrices of order 3 to 30, in place and on a varying
// leading block, where Eigen's LLT spends most of its time on set-up.
bool cholesky(Matrix& gramian, Index n, double tolerance) {
  for (Index j = 0; j < n; ++j) {
    double* column = &gramian(0, j);
    const double floor = tolerance * column[j];
    for (Index l = 0; l < j; ++l) {
      const double* earlier = &gramian(0, l);
      const double weight = earlier[j];
      for (Index i = j; i < n; ++i) column[i] -= weight * earlier[i];
    }
    if (!(column[j] > floor && column[j] > 0)) return false;
    const double scale = 1 / std::sqrt(column[j]);
    for (Index i = j; i < n; ++i) column[i] *= scale;
  }
  return true;
}

void cholesky_solve(const Matrix& lower, Index n, double* x) {
  for (Index j = 0; j < n; ++j) {
    const double* column = &lower(0, j);
    const double value = x[j] /= column[j];
    for (Index i = j + 1; i < n; ++i) x[i] -= value * column[i];
  }
  for (Index j = n - 1; j >= 0; --j) {
    const double* column = &lower(0, j);
    double value = x[j];
    for (Index i = j + 1; i < n; ++i) value -= column[i] * x[i];
    x[j] = value / column[j];
  }
}

Matrix inverse_root(const Matrix& gramian) {
  const Index n = gramian.rows();
  Matrix lower = gramian;
  if (cholesky(lower, n, 1e-10)) {
    Matrix root = Matrix::Identity(n, n);  // becomes L^-T, column by column
    for (Index j = 0; j < n; ++j) {
      double* column = &root(0, j);
      for (Index l = 0; l < j; ++l) {
        const double weight = lower(j, l);
        for (Index i = 0; i <= l; ++i) column[i] -= weight * root(i, l);
      }
      root.col(j).head(j + 1) /= lower(j, j);
    }
    return root;
  }
  Spectrum spectrum = symmetric_eigen(gramian);
  const double cutoff = 8 * epsilon * static_cast<double>(n) * spectrum.values(0);
  scale_columns(spectrum.vectors, spectrum.values.unaryExpr([cutoff](double value) {
    return value > cutoff && value > 0 ? 1 / std::sqrt(value) : 0.0;
  }));
  return spectrum.vectors;
}

Matrix gramian_inverse(const Matrix& gramian) { return gram(inverse_root(gramian).transpose()); }

// Applying W and W' in turn loses half as many digits as applying their product.
Matrix solve_gramian(const Matrix& gramian, Matrix right) {
  const Matrix root = inverse_root(gramian);
  return product_in_place(product_in_place(std::move(right), root), root.transpose());
}

void orthonormalize(Matrix& columns) {
  Matrix overlap(columns.cols(), 1);
  if (columns.cols() > columns.rows()) throw std::logic_error("more columns than directions");
  Random random(0);
  for (Index j = 0; j < columns.cols(); ++j) {
    auto column = columns.middleCols(j, 1);
    const auto length = [&] { return std::sqrt(column_dots(column, column)(0)); };
    for (double before = length(), original = before;;) {
      cross_multiply(columns.leftCols(j), column, overlap.topRows(j));
      overlap.topRows(j) *= -1;
      multiply(columns.leftCols(j), overlap.topRows(j), column, true);
      const double after = length();
      if (!(after > 64 * epsilon * original)) {
        column = random.centred(columns.rows(), 1);
        before = original = length();
      } else if (after < 0.5 * before) {
        before = after;  // Cancellation leaves a trace of the earlier columns: go again.
      } else {
        column *= 1 / after;
        break;
      }
    }
  }
}

Matrix polar(const Matrix& m) {
  Matrix basis = m;
  orthonormalize(basis);
  const Eigen::JacobiSVD<Matrix, Eigen::NoQRPreconditioner> svd(
      cross_product(basis, m), Eigen::ComputeFullU | Eigen::ComputeFullV);
  return product(basis, product(svd.matrixU(), svd.matrixV().transpose()));
}

}  // namespace lsfast
