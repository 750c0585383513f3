// What every iterative method shares: the stopping rule, and the race between starts.
#pragma once

#include <algorithm>
#include <cmath>
#include <limits>
#include <memory>
#include <sstream>

#include "dense/matrix.hpp"
#include "runtime/team.hpp"

namespace lsfast {

struct Stopping {
  // Converged once an iteration gains less than tol * loss. tol = 0 turns off every early stop.
  double tol;
  Index max_iter;

  // `resolution` is the smallest gain that rounding lets the method see.
  bool negligible(double gain, double loss, double resolution) const {
    return tol > 0 && (gain < tol * loss || gain <= resolution);
  }
  // A rule that ends no later, for starts that only need to be told apart.
  Stopping loosened(double coarser_tol, Index fewer) const {
    return tol > 0
               ? Stopping{.tol = std::max(tol, coarser_tol), .max_iter = std::min(max_iter, fewer)}
               : *this;
  }
};

// The rounding error of a sum of `n_cells` squared residuals, for data and a model whose own sums
// of squares add up to `total`.
inline double residual_rounding(double loss, double total, Index n_cells) {
  const double per_model = 16 * epsilon * std::sqrt(total);
  return per_model * (per_model + std::sqrt(loss / n_cells)) + 8 * epsilon * loss;
}

enum class Ending { running, converged, diverging, max_iter, dropped, stopped };

// One start of a method that never raises its loss.
class Descent {
 public:
  explicit Descent(Stopping stopping) : stopping(stopping) {}
  virtual ~Descent() = default;

  void advance();
  // Lets a start that ended under a looser rule go on.
  void resume(Stopping stricter) {
    const bool settled = ending == Ending::converged || ending == Ending::diverging;
    const bool done = ending == Ending::stopped || (settled && stopping.tol <= stricter.tol);
    stopping = stricter;
    if (done) return;
    if (std::ssize(history) < stopping.max_iter) ending = Ending::running;
    if (ending == Ending::dropped) ending = Ending::max_iter;
  }
  // Frees what is kept only to speed up the next iteration.
  virtual void rest() {}
  // Whether it has provably reached the global minimum, so that no other start is needed.
  virtual bool is_global() const { return false; }

  // Shifts the history so that it ends at a loss that was computed more accurately.
  void correct_loss(double accurate) {
    const double shift = accurate - history.back();
    for (double& entry : history) entry = std::max(entry + shift, accurate);
    history.back() = accurate;
  }

  double loss() const {
    return history.empty() ? std::numeric_limits<double>::infinity() : history.back();
  }

  Stopping stopping;
  std::vector<double> history;
  Ending ending = Ending::running;
  // Unless null, a start of the same kind that has converged. This one ends where it joins that.
  const Descent* leader = nullptr;

 protected:
  // Does one iteration, sets `ending` if it was the last, and returns the loss.
  virtual double iterate() = 0;
  // Whether this start has come so close to the leader that it is bound for the same minimum.
  virtual bool joins_leader() const { return false; }
};

// How a fit went, for its winning start.
struct Report {
  double loss, explained;
  Ending ending;
  std::vector<double> history, start_losses;
};

// Runs starts side by side, and reports their iterations.
class Race {
 public:
  // Gets the count of iterations so far and the loss of the last; true stops the race.
  using Callback = std::function<bool(Index, double)>;

  // Takes a line about a decision of the search.
  using Trace = std::function<void(const std::string&)>;

  static constexpr double no_rival = std::numeric_limits<double>::infinity();

  Race(Team& team, Callback callback, Trace trace = {})
      : team(team), callback_(std::move(callback)), trace_(std::move(trace)) {}

  // Joins the parts into a line of the trace, if anyone listens. Not for use within a task.
  void trace(const auto&... parts) const {
    if (!trace_) return;
    std::ostringstream line;
    (line << ... << parts);
    trace_(line.str());
  }

  // Runs each start until it ends or is hopeless beside the others and `rival`, a loss already in
  // hand. `work` is that of one iteration if starts may run on different threads, else 0.
  void run(std::vector<Descent*> starts, double work, double rival = no_rival);

  template <class Start>
  void run(const std::vector<std::unique_ptr<Start>>& starts, double work,
           double rival = no_rival) {
    std::vector<Descent*> descents;
    for (const auto& start : starts) descents.push_back(start.get());
    run(std::move(descents), work, rival);
  }

  bool stopped() const { return stopped_; }

  // `loss` leaves out any penalty, and `total` is the loss of the zero model.
  Report report(const Descent& winner, double loss, double total,
                std::vector<double> start_losses) const;

  Team& team;
  // Losses are found for the data times this, and reported for the data.
  double unit = 1;

 private:
  void run_until(Descent& start, Index iteration);

  const Callback callback_;
  const Trace trace_;
  Index n_reported_ = 0;
  bool stopped_ = false;
};

// The first of the starts with the lowest loss.
template <class Start>
Start& best_of(const std::vector<std::unique_ptr<Start>>& starts) {
  return **std::ranges::min_element(starts, {}, [](const auto& start) { return start->loss(); });
}

}  // namespace lsfast
