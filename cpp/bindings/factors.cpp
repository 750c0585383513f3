// Factor analysis, simultaneous components, INDSCAL and rotation.
#include "bindings/run.hpp"
#include "dense/tridiagonal.hpp"
#include "methods/indscal/indscal.hpp"
#include "methods/minres/minimum_rank.hpp"
#include "methods/minres/minres.hpp"
#include "methods/rotation/rotation.hpp"
#include "methods/sca/sca.hpp"

namespace lsfast {
namespace {

py::tuple minres(const MatrixView& correlations, Index rank, const Matrix& init, bool bounded,
                 bool textbook, const py::kwargs& options) {
  IterativeRun run(options);
  FactorFit fit = without_gil([&] {
    const OffDiagonal problem(correlations, bounded, *run.team);
    return fit_minres(problem, rank, init, textbook, run.search, run.race);
  });
  return py::make_tuple(std::move(fit.loadings), to_python(fit.report));
}

py::tuple minimum_rank(const Matrix& correlations, Index rank, Index n_free, const Vector& init,
                       const py::kwargs& options) {
  IterativeRun run(options);
  MinimumRankFit fit = without_gil(
      [&] { return fit_minimum_rank(correlations, rank, n_free, init, run.search, run.race); });
  return py::make_tuple(std::move(fit.uniquenesses), to_python(fit.report));
}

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

// Without a `ridge`, the search chooses one.
py::dict indscal(py::handle data, Index rank, bool nonnegative, std::optional<double> ridge,
                 bool distances, const Matrix& init, const py::kwargs& options) {
  IterativeRun run(options);
  const auto source = open_source(data, *run.team);
  IndscalFit fit = without_gil([&] {
    const SourceSlices slices(*source, distances, "S", *run.team);
    run.race.unit = slices.unit();
    return fit_indscal(slices, {rank, nonnegative, ridge, init, run.search}, run.race);
  });
  fit.saliences /= run.race.unit;
  return py::dict("coordinates"_a = std::move(fit.coordinates),
                  "saliences"_a = std::move(fit.saliences), "report"_a = to_python(fit.report),
                  "ridge"_a = fit.ridge, "degenerate"_a = fit.degenerate,
                  "culprits"_a = fit.culprits);
}

std::pair<Matrix, Vector> score_subjects(py::handle data, const Matrix& coordinates,
                                         bool nonnegative, double ridge, bool distances,
                                         bool with_residuals, int n_threads) {
  const auto team = make_team(n_threads);
  const auto source = open_source(data, *team);
  return without_gil([&] {
    const SourceSlices slices(*source, distances, "new", *team);
    const double unit = slices.unit();
    const Matrix saliences = best_saliences(slices, coordinates, {nonnegative, ridge});
    const Vector squares =
        with_residuals ? slices.residual_squares(coordinates, saliences) : Vector();
    return std::pair<Matrix, Vector>(saliences / unit, squares / unit / unit);
  });
}

py::tuple rotation(const Matrix& loadings, const std::string& method, const py::kwargs& options) {
  IterativeRun run(options);
  const Simplicity criterion = method == "varimax"     ? Simplicity::varimax
                               : method == "quartimax" ? Simplicity::quartimax
                                                       : Simplicity::oblimin;
  RotationFit fit =
      without_gil([&] { return fit_rotation(loadings, criterion, run.search, run.race); });
  return py::make_tuple(std::move(fit.transformation), to_python(fit.report));
}

}  // namespace

void bind_factors(py::module_& module) {
  module.def("fit_minres", &minres);
  module.def("fit_minimum_rank", &minimum_rank);
  module.def("group_spectra", &group_spectra);
  module.def("regress_group", &regress_group);
  module.def("fit_sca", &sca);
  module.def("fit_indscal", &indscal);
  module.def("score_subjects", &score_subjects);
  module.def("fit_rotation", &rotation);
}

}  // namespace lsfast
