#include "methods/tucker/directions.hpp"

#include "dense/large.hpp"
#include "dense/orthonormal.hpp"
#include "dense/tridiagonal.hpp"
#include "optimize/subspace_iteration.hpp"

namespace lsfast {
namespace {

// Eigenvalues err by epsilon times the first, so one of this relative size has five good digits.
constexpr double least_resolved = 1e-11;

}  // namespace

void step_towards_leading(Matrix& basis, const Stack& fibres, int axis, int n_steps, Team& team) {
  const auto times = [&](const Matrix& v) {
    return unfolding_product(fibres, mode_product(fibres, axis, v, team), axis, team);
  };
  iterate_subspace(basis, times, n_steps, team);
}

std::optional<double> solve_from_gram(Matrix& basis, const Matrix& gramian, Team& team) {
  const Index rank = basis.cols();
  const Spectrum spectrum = leading_spectrum(gramian, std::min(rank + 1, gramian.rows()), team);
  const double last = spectrum.values(rank - 1);
  if (!(last > least_resolved * spectrum.values(0))) return {};
  basis = spectrum.vectors.leftCols(rank);
  return rank < gramian.rows() ? spectrum.values(rank) / last : 0;
}

std::optional<double> solve_for_leading(Matrix& basis, const Stack& fibres, int axis, Team& team) {
  const Index rank = basis.cols(), n_fibres = fibres.values.size() / basis.rows();
  if (n_fibres < rank) return {};
  if (basis.rows() <= n_fibres) {
    return solve_from_gram(basis, unfolding_product(fibres, fibres, axis, team), team);
  }
  // Along the fastest or the slowest axis, the stack is Y or Y' as it stands.
  const bool fastest = axis == fibres.axes.front();
  const bool slowest = axis == fibres.axes.back() && fibres.width() == 1;
  const Matrix copy = fastest || slowest ? Matrix() : unfold(fibres, {axis});
  const Operand y(fastest || slowest ? fibres.values.data() : copy.data(), basis.rows(), n_fibres,
                  slowest ? n_fibres : basis.rows(), slowest);
  Matrix right(n_fibres, rank);
  const std::optional<double> ratio = solve_from_gram(right, gram(y, team), team);
  if (!ratio) return {};
  basis = product(y, right, team);
  orthonormalize(basis, team);
  return ratio;
}

// Adds `share` times the part of the basis that lies outside the earlier one.
Matrix overshoot(const Matrix& basis, const Matrix& earlier, double share, Team& team) {
  Matrix turned = product(earlier, cross_product(earlier, basis, team), team);
  turned = (1 + share) * basis - share * turned;
  orthonormalize(turned, team);
  return turned;
}

double step_work(const Matrix& basis, const Stack& fibres) {
  return 2.0 * (fibres.values.size() + basis.size()) * basis.cols();
}

double solving_work(const Matrix& basis, const Stack& fibres) {
  const Index n_cells = fibres.values.size();
  return gram_eigen_work(std::min(basis.rows(), n_cells / basis.rows()), n_cells);
}

// The reduction to tridiagonal form takes order^3 * 2/3 multiply-adds, at two thirds of the speed.
double gram_eigen_work(double order, double n_cells) {
  return n_cells * order / 2 + order * order * order;
}

}  // namespace lsfast
