// The threads and options of one call. These need the GIL, and let go of it for the work.
#pragma once

#include "bindings/arrays.hpp"
#include "optimize/starts.hpp"

namespace lsfast {

template <class Work>
auto without_gil(const Work& work) {
  const py::gil_scoped_release release;
  return work();
}

// Runs work(team) without the GIL.
template <class Work>
auto on_team(int n_threads, const Work& work) {
  const auto team = make_team(n_threads);
  return without_gil([&] { return work(*team); });
}

// Runs work(source, team) on an array without the GIL.
template <class Work>
auto on_array(const py::handle& data, int n_threads, const Work& work) {
  const auto team = make_team(n_threads);
  const auto source = open_source(data, *team);
  return without_gil([&] { return work(*source, *team); });
}

// An iterative fit, from the keywords of Python's IterationOptions.
struct IterativeRun {
  explicit IterativeRun(const py::kwargs& options)
      : search{.n_starts = options["n_starts"].cast<Index>(),
               .stopping = {.tol = options["tol"].cast<double>(),
                            .max_iter = options["max_iter"].cast<Index>()},
               .seed = options["seed"].cast<std::uint64_t>()},
        callback(options["callback"]),
        team(make_team(options["n_threads"].cast<int>())),
        race(*team, to_callback(callback), debug_trace()) {}

  // Runs work(), which gives a solution and its Report, without the GIL.
  template <class Work>
  py::tuple solve(const Work& work) {
    auto [solution, report] = without_gil(work);
    return py::make_tuple(std::move(solution), to_python(report));
  }

  const Search search;
  const py::object callback;
  const std::unique_ptr<Team> team;
  Race race;
};

}  // namespace lsfast
