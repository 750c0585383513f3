// Rotation to simple structure.
#include "methods/rotation/rotation.hpp"

#include <map>

#include "bindings/run.hpp"

namespace lsfast {
namespace {

py::tuple rotation(const Matrix& loadings, const std::string& method, double softening,
                   const Matrix& target, const py::kwargs& options) {
  IterativeRun run(options);
  const std::map<std::string, Simplicity> kinds{{"varimax", Simplicity::varimax},
                                                {"quartimax", Simplicity::quartimax},
                                                {"oblimin", Simplicity::oblimin},
                                                {"geomin", Simplicity::geomin},
                                                {"oblique_target", Simplicity::target}};
  const RotationCriterion criterion{
      .kind = kinds.at(method), .softening = softening, .target = target};
  require_shape(criterion.kind != Simplicity::target ||
                (target.rows() == loadings.rows() && target.cols() == loadings.cols()));
  RotationFit fit =
      without_gil([&] { return fit_rotation(loadings, criterion, run.search, run.race); });
  return py::make_tuple(std::move(fit.transformation), fit.criterion, to_python(fit.report));
}

}  // namespace

void bind_rotation(py::module_& module) { module.def("fit_rotation", &rotation); }

}  // namespace lsfast
