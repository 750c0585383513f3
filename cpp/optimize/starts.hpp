// The search of a method whose starts all see the same data.
#pragma once

#include "optimize/descent.hpp"
#include "runtime/random.hpp"

namespace lsfast {

struct Search {
  Index n_starts;
  Stopping stopping;
  std::uint64_t seed;
};

template <class Start>
using Starts = std::vector<std::unique_ptr<Start>>;

// The loose rule under which starts are told apart.
inline constexpr double racing_tol = 1e-8;
inline constexpr Index racing_iterations = 2000;

// Whether two starts that ended under a loose rule have found one minimum.
inline bool same_minimum(double loss, double other, double total) {
  return std::abs(loss - other) <= 1e-6 * std::min(loss, other) + 1e-12 * total;
}

// The best start has been refined from the loss `before` to `after`. Those that agreed share that.
inline void share_refinement(std::vector<double>& losses, double before, double after,
                             double total) {
  for (double& loss : losses) {
    loss = loss == before || same_minimum(loss, before, total) ? after : std::max(loss, after);
  }
}

// Races the starts make(i, stream) until they can be told apart. `work` is that of an iteration.
// If `led`, the first runs ahead, so that the others can end as soon as they join it.
template <class Make>
auto race_starts(const Search& search, double work, Race& race, const Make& make,
                 bool led = false) {
  Random random(search.seed);
  std::vector<Random> streams;
  for (Index i = 0; i < search.n_starts; ++i) streams.push_back(random.fork());
  std::vector<decltype(make(0, random))> starts(search.n_starts);
  race.team.run(search.n_starts, work * search.n_starts, [&](Index i) {
    starts[i] = make(i, streams[i]);
    if (search.n_starts > 1)
      starts[i]->stopping = search.stopping.loosened(racing_tol, racing_iterations);
  });
  if (led && search.stopping.tol > 0) {
    race.run({starts[0].get()}, 0);
    if (starts[0]->is_global()) starts.resize(1);
    for (Index i = 1; i < std::ssize(starts) && starts[0]->ending == Ending::converged; ++i) {
      starts[i]->leader = starts[0].get();
    }
  }
  race.run(starts, work);
  return starts;
}

template <class Start>
std::vector<double> losses_of(const Starts<Start>& starts) {
  std::vector<double> losses;
  for (const auto& start : starts) losses.push_back(start->loss());
  return losses;
}

// Takes the best start on to the end, and reports on it. `total` is the loss of the zero model, and
// accurate(start) gives the final loss.
template <class Start, class Accurate>
std::pair<Start*, Report> finish_best(const Starts<Start>& starts, Stopping stopping, double total,
                                      Race& race, const Accurate& accurate) {
  std::vector<double> losses = losses_of(starts);
  Start& best = best_of(starts);
  const double before = best.loss();
  best.leader = nullptr;
  best.resume(stopping);
  race.run({&best}, 0);
  best.correct_loss(accurate(best));
  share_refinement(losses, before, best.loss(), total);
  return {&best, race.report(best, best.loss(), total, std::move(losses))};
}

template <class Start>
std::pair<Start*, Report> finish_best(const Starts<Start>& starts, Stopping stopping, double total,
                                      Race& race) {
  return finish_best(starts, stopping, total, race, [](const Start& best) { return best.loss(); });
}

}  // namespace lsfast
