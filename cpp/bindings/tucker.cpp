#include "methods/tucker/tucker.hpp"

#include "bindings/arrays.hpp"

namespace lsfast {
namespace {

py::dict fit(py::handle data, Shape ranks, Factors init, Index n_starts, double tol, Index max_iter,
             bool stop_in_tail, std::uint64_t seed, int n_threads, py::handle callback) {
  const auto team = make_team(n_threads);
  const auto source = open_source(data, *team);
  const TuckerOptions options{.ranks = std::move(ranks),
                              .init = std::move(init),
                              .search = {n_starts, {tol, max_iter}, seed},
                              .stop_in_tail = stop_in_tail};
  Race race(*team, to_callback(callback), debug_trace());
  TuckerFit fit = [&] {
    const py::gil_scoped_release release;
    return fit_tucker(*source, options, race);
  }();
  return py::dict("factors"_a = std::move(fit.model.bases),
                  "core"_a = to_numpy(fit.model.core).attr("squeeze")(-1),
                  "report"_a = to_python(fit.report));
}

}  // namespace

void bind_tucker(py::module_& module) {
  module.def("fit_tucker", &fit, "data"_a, "ranks"_a, py::kw_only(), "init"_a, "n_starts"_a,
             "tol"_a, "max_iter"_a, "stop_in_tail"_a, "seed"_a, "n_threads"_a, "callback"_a);
}

}  // namespace lsfast
