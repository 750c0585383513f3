// Rotation to simple structure.
#include "methods/rotation/rotation.hpp"

#include "bindings/run.hpp"

namespace lsfast {
namespace {

py::tuple rotation(const Matrix& loadings, const std::string& method, const py::kwargs& options) {
  IterativeRun run(options);
  const Simplicity criterion = method == "varimax"     ? Simplicity::varimax
                               : method == "quartimax" ? Simplicity::quartimax
                                                       : Simplicity::oblimin;
  RotationFit fit =
      without_gil([&] { return fit_rotation(loadings, criterion, run.search, run.race); });
  return py::make_tuple(std::move(fit.transformation), fit.criterion, to_python(fit.report));
}

}  // namespace

void bind_rotation(py::module_& module) { module.def("fit_rotation", &rotation); }

}  // namespace lsfast
