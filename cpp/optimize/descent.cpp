#include "optimize/descent.hpp"

namespace lsfast {
namespace {

// A start is dropped if it would still trail the best after this many more stretches like the last
// third of its history.
constexpr double patience = 30;
// Starts are first compared after this many iterations, and then after half as many again.
constexpr Index first_stretch = 12;

bool hopeless(const Descent& start, double best) {
  const Index n = std::ssize(start.history);
  const double recent_gain = start.history[n - 1 - n / 3] - start.loss();
  return start.stopping.tol > 0 && start.loss() - best > patience * recent_gain;
}

}  // namespace

void Descent::advance() {
  const double loss = iterate();
  history.push_back(loss);
  if (leader && loss >= leader->loss() && joins_leader()) {
    history.back() = leader->loss();
    ending = Ending::converged;
  }
  if (ending == Ending::running && std::ssize(history) >= stopping.max_iter) {
    ending = Ending::max_iter;
  }
}

void Race::run_until(Descent& start, Index iteration) {
  while (start.ending == Ending::running && std::ssize(start.history) < iteration) {
    team.check_cancelled();
    // Even a stopped race gives each start one iteration, so that it has a model and a loss.
    if (!stopped_ || start.history.empty()) start.advance();
    if (callback_ && !stopped_) stopped_ = callback_(++n_reported_, start.loss() / unit / unit);
    if (stopped_ && start.ending == Ending::running) start.ending = Ending::stopped;
  }
}

Report Race::report(const Descent& winner, double loss, double total,
                    std::vector<double> start_losses) const {
  Report report{.loss = loss / unit / unit,
                .explained = total > 0 ? 1 - loss / total : 1,
                .ending = winner.ending,
                .history = winner.history,
                .start_losses = std::move(start_losses)};
  for (auto* losses : {&report.history, &report.start_losses}) {
    for (double& entry : *losses) entry = entry / unit / unit;
  }
  return report;
}

// Starts are compared only at fixed iterations, so the outcome does not depend on timing.
void Race::run(std::vector<Descent*> starts, double work, double rival) {
  for (Index done = 0, until = first_stretch; !starts.empty(); done = until, until += until / 2) {
    const Index n = std::ssize(starts);
    team.run(n, callback_ ? 0 : work * n * (until - done), [&](Index i) {
      run_until(*starts[i], until);
      if (n > 1 || starts[i]->ending != Ending::running) starts[i]->rest();
    });
    for (const Descent* start : starts) rival = std::min(rival, start->loss());
    for (Descent* start : starts) {
      if (start->ending != Ending::running || !hopeless(*start, rival)) continue;
      start->ending = Ending::dropped;
      start->rest();
    }
    std::erase_if(starts, [](const Descent* start) { return start->ending != Ending::running; });
  }
}

}  // namespace lsfast
