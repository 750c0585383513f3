#include "methods/tucker/tucker.hpp"

#include "bindings/run.hpp"

namespace lsfast {
namespace {

py::dict fit(py::handle data, Shape ranks, Factors init, bool stop_in_tail,
             const py::kwargs& iteration) {
  IterativeRun run(iteration);
  const auto source = open_source(data, *run.team);
  const TuckerOptions options{.ranks = std::move(ranks),
                              .init = std::move(init),
                              .search = run.search,
                              .stop_in_tail = stop_in_tail};
  TuckerFit fit = without_gil([&] { return fit_tucker(*source, options, run.race); });
  return py::dict("factors"_a = std::move(fit.model.bases),
                  "core"_a = to_numpy(fit.model.core).attr("squeeze")(-1),
                  "report"_a = to_python(fit.report));
}

}  // namespace

void bind_tucker(py::module_& module) {
  module.def("fit_tucker", &fit, "data"_a, "ranks"_a, py::kw_only(), "init"_a, "stop_in_tail"_a);
}

}  // namespace lsfast
