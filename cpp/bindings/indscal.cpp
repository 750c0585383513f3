// INDSCAL.
#include "methods/indscal/indscal.hpp"

#include "bindings/run.hpp"

namespace lsfast {
namespace {

// Without a `ridge`, the search chooses one.
py::dict indscal(py::handle data, Index rank, bool nonnegative, std::optional<double> ridge,
                 bool distances, const Matrix& init, const py::kwargs& options) {
  IterativeRun run(options);
  const auto source = open_source(data, *run.team);
  IndscalFit fit = without_gil([&] {
    const SourceSlices slices(*source, distances, "S", *run.team);
    run.race.unit = slices.unit();
    return fit_indscal(slices,
                       {.rank = rank,
                        .nonnegative = nonnegative,
                        .ridge = ridge,
                        .init = init,
                        .search = run.search},
                       run.race);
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
  return on_array(data, n_threads, [&](const Source& source, Team& team) {
    const SourceSlices slices(source, distances, "new", team);
    const double unit = slices.unit();
    const Matrix saliences =
        best_saliences(slices, coordinates, {.nonnegative = nonnegative, .ridge = ridge});
    const Vector squares =
        with_residuals ? slices.residual_squares(coordinates, saliences) : Vector();
    return std::pair<Matrix, Vector>(saliences / unit, squares / unit / unit);
  });
}

}  // namespace

void bind_indscal(py::module_& module) {
  module.def("fit_indscal", &indscal);
  module.def("score_subjects", &score_subjects);
}

}  // namespace lsfast
