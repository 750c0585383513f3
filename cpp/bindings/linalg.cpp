#include "bindings/arrays.hpp"
#include "dense/signs.hpp"
#include "linalg/trace.hpp"
#include "linalg/unit_regression.hpp"

namespace lsfast {
namespace {

py::tuple minimize(double constant, Matrix linear, Factors left, Factors right, Matrix curvature,
                   bool orthonormal, double unit, const Factors& starts, Index n_starts, double tol,
                   Index max_iter, std::uint64_t seed, int n_threads, py::handle callback) {
  const TraceProblem problem{constant,         std::move(linear),    std::move(left),
                             std::move(right), std::move(curvature), orthonormal};
  const auto team = make_team(n_threads);
  Race race(*team, to_callback(callback));
  race.unit = unit;
  TraceFit fit = [&] {
    const py::gil_scoped_release release;
    return minimize_trace(problem, starts, n_starts, {tol, max_iter}, seed, race);
  }();
  return py::make_tuple(std::move(fit.x), to_python(fit.report));
}

}  // namespace

void bind_linalg(py::module_& module) {
  module.def("minimize_trace", &minimize, "constant"_a, "linear"_a, "left"_a, "right"_a,
             "curvature"_a, py::kw_only(), "orthonormal"_a, "unit"_a, "starts"_a, "n_starts"_a,
             "tol"_a, "max_iter"_a, "seed"_a, "n_threads"_a, "callback"_a);
  module.def("column_signs", &column_signs);
  module.def("diagonal_unit_regression", &diagonal_unit_regression);
}

}  // namespace lsfast
