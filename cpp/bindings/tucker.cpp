#include "methods/tucker/tucker.hpp"

#include "bindings/run.hpp"

namespace lsfast {
namespace {

py::tuple fit(py::handle data, Shape ranks, Factors init, bool stop_in_tail,
              const py::kwargs& iteration) {
  IterativeRun run(iteration);
  const auto source = open_source(data, *run.team);
  const TuckerOptions options{.ranks = std::move(ranks),
                              .init = std::move(init),
                              .search = run.search,
                              .stop_in_tail = stop_in_tail};
  auto [model, report] = without_gil([&] { return fit_tucker(*source, options, run.race); });
  return py::make_tuple(std::move(model.bases), to_numpy(model.core).attr("squeeze")(-1),
                        to_python(report));
}

}  // namespace

void bind_tucker(py::module_& module) { module.def("fit_tucker", &fit); }

}  // namespace lsfast
