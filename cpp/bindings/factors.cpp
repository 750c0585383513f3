// Factor analysis, simultaneous components, INDSCAL and rotation.
#include "bindings/arrays.hpp"
#include "dense/decompositions.hpp"
#include "dense/eigenvalues.hpp"
#include "indscal/indscal.hpp"
#include "minres/minimum_rank.hpp"
#include "minres/minres.hpp"
#include "rotation/rotation.hpp"
#include "sca/sca.hpp"

namespace lsfast {
namespace {

template <class Work>
auto without_gil(const Work& work) {
  const py::gil_scoped_release release;
  return work();
}

// The keywords of Python's IterationOptions.
struct Run {
  explicit Run(const py::kwargs& options)
      : search{options["n_starts"].cast<Index>(),
               {options["tol"].cast<double>(), options["max_iter"].cast<Index>()},
               options["seed"].cast<std::uint64_t>()},
        callback(options["callback"]),
        team(make_team(options["n_threads"].cast<int>())),
        race(*team, to_callback(callback)) {}

  const Search search;
  const py::object callback;
  const std::unique_ptr<Team> team;
  Race race;
};

py::tuple minres(Matrix correlations, Index rank, const Matrix& init, bool bounded, bool textbook,
                 const py::kwargs& options) {
  Run run(options);
  FactorFit fit = without_gil([&] {
    const OffDiagonal problem(std::move(correlations), bounded, *run.team);
    return fit_minres(problem, rank, init, textbook, run.search, run.race);
  });
  return py::make_tuple(std::move(fit.loadings), to_python(fit.report));
}

py::tuple minimum_rank(const Matrix& correlations, Index rank, Index n_free, const Vector& init,
                       const py::kwargs& options) {
  Run run(options);
  MinimumRankFit fit = without_gil(
      [&] { return fit_minimum_rank(correlations, rank, n_free, init, run.search, run.race); });
  return py::make_tuple(std::move(fit.uniquenesses), to_python(fit.report));
}

using Symmetric = py::array_t<double, py::array::c_style | py::array::forcecast>;

Matrix group_eigenvalues(const std::vector<Symmetric>& matrices, Index count, int n_threads) {
  const auto team = make_team(n_threads);
  const Index n = matrices.at(0).shape(0), n_groups = std::ssize(matrices);
  return without_gil([&] {
    Matrix values(n_groups, count + 1);
    team->run(n_groups, n_groups * (n * n * n + 5e3 * n), [&](Index i) {
      values.row(i) = extreme_eigenvalues(Matrix::Map(matrices[i].data(), n, n), count);
    });
    return values;
  });
}

py::tuple sca(const std::vector<Symmetric>& covariances, Vector weights, Matrix whitening,
              const Matrix& first, double unit, bool textbook, const py::kwargs& options) {
  Run run(options);
  run.race.unit = unit;
  Groups groups{{}, std::move(weights), std::move(whitening)};
  for (const Symmetric& matrix : covariances) {
    groups.covariances.emplace_back(matrix.data(), matrix.shape(0), matrix.shape(1));
  }
  ScaFit fit = without_gil([&] { return fit_sca(groups, first, textbook, run.search, run.race); });
  return py::make_tuple(std::move(fit.weights), to_python(fit.report));
}

py::tuple indscal(py::handle data, Index rank, bool nonnegative, bool distances, const Matrix& init,
                  const py::kwargs& options) {
  Run run(options);
  const auto source = open_source(data, *run.team);
  IndscalFit fit = without_gil([&] {
    const SourceSlices slices(*source, distances, "S", *run.team);
    run.race.unit = slices.unit();
    return fit_indscal(slices, rank, nonnegative, init, run.search, run.race);
  });
  fit.saliences /= run.race.unit;
  return py::make_tuple(std::move(fit.coordinates), std::move(fit.saliences),
                        to_python(fit.report));
}

std::pair<Matrix, Vector> score_subjects(py::handle data, const Matrix& coordinates,
                                         bool nonnegative, bool distances, bool with_residuals,
                                         int n_threads) {
  const auto team = make_team(n_threads);
  const auto source = open_source(data, *team);
  return without_gil([&] {
    const SourceSlices slices(*source, distances, "new", *team);
    const double unit = slices.unit();
    const Matrix saliences = best_saliences(slices, coordinates, nonnegative);
    const Vector squares =
        with_residuals ? slices.residual_squares(coordinates, saliences) : Vector();
    return std::pair<Matrix, Vector>(saliences / unit, squares / unit / unit);
  });
}

py::tuple rotation(const Matrix& loadings, const std::string& method, const py::kwargs& options) {
  Run run(options);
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
  module.def("group_eigenvalues", &group_eigenvalues);
  module.def("symmetric_eigen", [](const Matrix& symmetric) {
    Spectrum spectrum = without_gil([&] { return symmetric_eigen(symmetric); });
    return std::pair(std::move(spectrum.values), std::move(spectrum.vectors));
  });
  module.def("fit_sca", &sca);
  module.def("fit_indscal", &indscal);
  module.def("score_subjects", &score_subjects);
  module.def("fit_rotation", &rotation);
}

}  // namespace lsfast
