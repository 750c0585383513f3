#include "parafac/parafac.hpp"

#include "bindings/arrays.hpp"
#include "parafac/scores.hpp"

namespace lsfast {
namespace {

Constraints to_constraints(const py::sequence& list) {
  Constraints constraints;
  for (const py::handle entry : list) {
    constraints.push_back(entry.is_none() ? unconstrained()
                          : py::isinstance<py::str>(entry)
                              ? constraint_named(entry.cast<std::string>())
                              : fixed(entry.cast<Matrix>()));
  }
  return constraints;
}

py::dict fit(py::handle data, Index rank, const py::sequence& constraints, Axes center, Axes scale,
             double ridge, bool textbook, Factors init, Index n_starts, double tol, Index max_iter,
             std::uint64_t seed, int n_threads, py::handle callback) {
  const auto team = make_team(n_threads);
  const auto source = open_source(data, *team);
  ParafacOptions options{rank,
                         to_constraints(constraints),
                         std::move(center),
                         std::move(scale),
                         ridge,
                         {textbook, std::move(init), n_starts, {tol, max_iter}, seed}};
  Race race(*team, to_callback(callback), debug_trace());
  ParafacFit fit = [&] {
    const py::gil_scoped_release release;
    return fit_parafac(*source, std::move(options), race);
  }();
  return py::dict(
      "factors"_a = std::move(fit.model.factors), "weights"_a = std::move(fit.model.weights),
      "report"_a = to_python(fit.report), "unit"_a = fit.unit, "n_missing"_a = fit.n_missing,
      "offsets"_a = to_python(fit.offsets), "scales"_a = std::move(fit.scales),
      "scale_origin"_a = to_python(fit.scale_origin), "empty_slices"_a = fit.empty_slices,
      "opposed"_a = std::tuple(fit.opposed.first, fit.opposed.second, fit.opposed.congruence),
      "redundant"_a = fit.redundant, "all_zero"_a = fit.all_zero);
}

// The scorer stays in the core between calls, so that scoring one sample converts nothing.
py::capsule make_scorer(Factors factors, bool nonnegative, double ridge, double unit, Axes center,
                        Axes scale, py::handle offsets, py::handle scale_origin, Scales scales,
                        bool fits_offsets) {
  return {
      new Scorer(std::move(factors), nonnegative, ridge, unit, std::move(center), std::move(scale),
                 to_offsets(offsets), to_offsets(scale_origin), std::move(scales), fits_offsets),
      [](void* scorer) { delete static_cast<Scorer*>(scorer); }};
}

auto score_samples(py::handle data, const py::capsule& scorer, bool with_residuals, int n_threads) {
  const auto team = make_team(n_threads);
  const auto source = open_source(data, *team);
  const Scorer& model = *scorer.get_pointer<Scorer>();
  const py::gil_scoped_release release;
  Scores result = score(*source, model, with_residuals, *team);
  return std::pair(std::move(result.scores), std::move(result.residual_ss));
}

}  // namespace

void bind_parafac(py::module_& module) {
  module.attr("constraint_names") = constraint_names();
  module.def("fit_parafac", &fit, "data"_a, "rank"_a, py::kw_only(), "constraints"_a, "center"_a,
             "scale"_a, "ridge"_a, "textbook"_a, "init"_a, "n_starts"_a, "tol"_a, "max_iter"_a,
             "seed"_a, "n_threads"_a, "callback"_a);
  module.def("make_scorer", &make_scorer, "factors"_a, py::kw_only(), "nonnegative"_a, "ridge"_a,
             "unit"_a, "center"_a, "scale"_a, "offsets"_a, "scale_origin"_a, "scales"_a,
             "fits_offsets"_a);
  module.def("score", &score_samples);
}

}  // namespace lsfast
