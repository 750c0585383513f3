// The threads and options of one call. These need the GIL, and let go of it for the work.
#pragma once

#include "bindings/arrays.hpp"
#include "optimize/starts.hpp"

namespace lsfast {

// Runs work(team) without the GIL.
template <class Work>
auto on_team(int n_threads, const Work& work) {
  const auto team = make_team(n_threads);
  const py::gil_scoped_release release;
  return work(*team);
}

// Runs work(source, team) on an array without the GIL.
template <class Work>
auto on_array(const py::handle& data, int n_threads, const Work& work) {
  const auto team = make_team(n_threads);
  const auto source = open_source(data, *team);
  const py::gil_scoped_release release;
  return work(*source, *team);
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

  const Search search;
  const py::object callback;
  const std::unique_ptr<Team> team;
  Race race;
};

template <class Work>
auto without_gil(const Work& work) {
  const py::gil_scoped_release release;
  return work();
}

}  // namespace lsfast
