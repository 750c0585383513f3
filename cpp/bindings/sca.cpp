// Simultaneous components.
#include "methods/sca/sca.hpp"

#include "bindings/run.hpp"
#include "dense/tridiagonal.hpp"

namespace lsfast {
namespace {

using Symmetric = py::array_t<double, py::array::c_style | py::array::forcecast>;

Groups groups_of(const std::vector<Symmetric>& matrices, Vector weights) {
  Groups groups{{}, std::move(weights), {}};
  for (const Symmetric& matrix : matrices) {
    groups.covariances.emplace_back(matrix.data(), matrix.shape(0), matrix.shape(1));
  }
  return groups;
}

// For each matrix: its trace, the sum of its `count` largest eigenvalues, and the smallest.
Matrix group_spectra(const std::vector<Symmetric>& matrices, Index count, int n_threads) {
  const Groups groups = groups_of(matrices, {});
  const double n = matrices.at(0).shape(0);
  return on_team(n_threads, [&](Team& team) {
    Matrix spectra(3, groups.size());
    team.run(groups.size(), groups.size() * (n * n * n + 5e3 * n), [&](Index i) {
      const Vector values = Tridiagonal(groups.covariances[i], team).extreme_values(count);
      spectra.col(i) << groups.covariances[i].trace(), values.head(count).sum(), values(count);
    });
    return spectra;
  });
}

py::array stacked(const Factors& matrices) {
  const Index rows = matrices[0].rows(), columns = matrices[0].cols();
  py::array_t<double> array({std::ssize(matrices), rows, columns});
  for (Index i = 0; i < std::ssize(matrices); ++i) {
    Matrix::Map(array.mutable_data() + i * rows * columns, columns, rows) = matrices[i].transpose();
  }
  return array;
}

py::tuple from_solution(ScaSolution solution) {
  return py::make_tuple(std::move(solution.weights), stacked(solution.patterns),
                        stacked(solution.phis), std::move(solution.losses));
}

py::tuple sca(const std::vector<Symmetric>& covariances, Vector weights, Index rank,
              const Matrix& init, double unit, const std::string& name, const py::kwargs& options) {
  IterativeRun run(options);
  run.race.unit = unit;
  const ScaMethod method = name == "pattern" ? ScaMethod::common_pattern
                           : name == "als"   ? ScaMethod::alternating
                                             : ScaMethod::quasi_newton;
  const Groups groups = groups_of(covariances, std::move(weights));
  ScaFit fit =
      without_gil([&] { return fit_sca(groups, rank, init, method, run.search, run.race); });
  return py::make_tuple(from_solution(std::move(fit.solution)), to_python(fit.report),
                        std::move(fit.variances), fit.ordinary_variance);
}

py::tuple regress_group(const Symmetric& covariances, const Matrix& weights) {
  const Groups group = groups_of({covariances}, Vector::Ones(1));
  return from_solution(on_team(1, [&](Team& team) { return solution_at(group, weights, team); }));
}

}  // namespace

void bind_sca(py::module_& module) {
  module.def("group_spectra", &group_spectra);
  module.def("regress_group", &regress_group);
  module.def("fit_sca", &sca);
}

}  // namespace lsfast
