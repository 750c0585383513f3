#include "dense/cholesky.hpp"

#include <algorithm>
#include <limits>

#include "dense/decompositions.hpp"
#include "runtime/random.hpp"

namespace lsfast {
namespace {

constexpr Index panel = 24, band = 192;

// Subtracts from rows first to end of the panel at column j what the columns before it explain.
// With `upper`, those columns are known to be zero below the diagonal.
void eliminate(Matrix& x, const Matrix& lower, Index j, Index first, Index end, bool upper,
               Team& team) {
  const Index width = std::min(panel, x.cols() - j);
  const Matrix negated = -lower.block(j, 0, width, j).transpose();
  team.run(ceil_div(end - first, band), 1.0 * (end - first) * j * width, [&](Index task) {
    const Index i = first + task * band, rows = std::min(band, end - i), skipped = upper ? i : 0;
    multiply(x.block(i, skipped, rows, j - skipped), negated.bottomRows(j - skipped),
             x.block(i, j, rows, width), true);
  });
}

// Column by column, once the earlier panels have been eliminated.
bool factor_panel(MatrixSpan x) {
  Vector negated(x.cols());
  for (Index c = 0; c < x.cols(); ++c) {
    negated.head(c) = -x.row(c).head(c);
    const Index rows = x.rows() - c;
    multiply(x.block(c, 0, rows, c), negated.head(c), x.col(c).tail(rows), true);
    if (!(x(c, c) > 0)) return false;
    x.col(c).tail(rows) *= 1 / std::sqrt(x(c, c));
  }
  return true;
}

// x = x corner^-T, for a lower triangular corner.
void divide(MatrixSpan x, const MatrixView& corner) {
  const Matrix negated = -corner.transpose();
  for (Index c = 0; c < x.cols(); ++c) {
    multiply(x.leftCols(c), negated.col(c).head(c), x.middleCols(c, 1), true);
    x.col(c) *= 1 / corner(c, c);
  }
}

}  // namespace

bool cholesky_by_panels(Matrix& a, Team& team) {
  const Index n = a.rows();
  for (Index j = 0; j < n; j += panel) {
    const Index width = std::min(panel, n - j);
    if (j > 0) eliminate(a, a, j, j, n, false, team);
    if (!factor_panel(a.block(j, j, n - j, width))) return false;
  }
  a.triangularView<Eigen::StrictlyUpper>().setZero();
  return true;
}

double factor_by_panels(Matrix& a, Team& team) {
  if (!cholesky_by_panels(a, team)) return std::numeric_limits<double>::infinity();
  // Inverse iteration
  Matrix x = Random(0).centred(a.rows(), 1);
  for (int step = 0; step < 3; ++step) {
    x /= x.norm();
    cholesky_solve(a, a.rows(), x.data());
  }
  return x.norm();
}

Matrix transposed_inverse(const Matrix& lower, Team& team) {
  const Index n = lower.rows();
  Matrix x = Matrix::Identity(n, n);
  for (Index j = 0; j < n; j += panel) {
    const Index width = std::min(panel, n - j);
    if (j > 0) eliminate(x, lower, j, 0, j, true, team);
    divide(x.block(0, j, j + width, width), lower.block(j, j, width, width));
  }
  return x;
}

}  // namespace lsfast
