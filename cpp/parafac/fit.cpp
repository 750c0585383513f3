#include "parafac/fit.hpp"

namespace lsfast {

double Fit::iterate() {
  const double criterion = step();
  const bool last = ending != Ending::running || std::ssize(history) + 1 >= stopping.max_iter;
  if (problem_.ridge == 0 && (history.size() % 4 == 0 || last) && diverges(criterion, last)) {
    ending = Ending::diverging;
  }
  return criterion;
}

// Two components diverge if they all but cancel and keep growing while the loss has stalled. In a
// swamp that will pass, growth still buys a fall in the loss, or the pair shrinks again.
bool Fit::diverges(double criterion, bool last) {
  constexpr double growth = 1.1;
  const Opposition pair = most_opposed(model);
  const double size =
      std::min(std::abs(model.weights(pair.first)), std::abs(model.weights(pair.second)));
  if (pair.congruence > -0.9 || size < marked_size_ / growth) {
    marked_size_ = 0;
    n_rises_ = 0;
    return false;
  }
  if (size > growth * marked_size_) {
    // A loss that falls to zero never stalls beside itself, only beside the data.
    const double stall =
        std::clamp(3e3 * stopping.tol, 3e-7, 1e-5) * (criterion + 1e-3 * problem_.total);
    n_rises_ += marked_size_ > 0;
    const bool stalled = marked_criterion_ - criterion < stall;
    marked_size_ = size;
    marked_criterion_ = criterion;
    marked_iteration_ = std::ssize(history);
    if (n_rises_ >= 2 && stalled && pair.congruence < -0.98 && stopping.tol > 0) return true;
  }
  // Slow iterations run out, or come to a crawl, while the pair is still on its way.
  const Index n = std::ssize(history);
  if (!last || n < 200) return false;
  if (ending != Ending::converged && pair.congruence < -0.999 && size * size > 100 * problem_.total)
    return true;
  if (history[n * 9 / 10] - criterion > 1e-4 * (criterion + 0.1 * problem_.total)) return false;
  if (ending != Ending::converged) return pair.congruence < -0.95 && size >= marked_size_;
  return pair.congruence < -0.999 && n_rises_ >= 2 && 3 * marked_iteration_ > n;
}

std::unique_ptr<Fit> fastest_fit(const Problem& problem, Model start, Stopping stopping,
                                 Random random, bool warm) {
  const auto is_other = [](const auto& c) { return c->region() == Constraint::Region::other; };
  const auto is_fixed = [](const auto& c) { return c->fixed_factor() != nullptr; };
  if (std::ranges::any_of(problem.constraints, is_other) ||
      std::ranges::count_if(problem.constraints, is_fixed) >= problem.n_axes() - 1) {
    return accelerated_fit(problem, std::move(start), stopping, random);
  }
  return gauss_newton_fit(problem, std::move(start), stopping, random, warm);
}

}  // namespace lsfast
