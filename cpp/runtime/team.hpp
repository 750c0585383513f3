// The threads of one call into the library, and its cancellation.
#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <exception>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

#include "kernels/table.hpp"

namespace lsfast {

// Threads start with the first job that is worth sharing and end with the team, so nothing is
// left for a fork to inherit.
class Team {
 public:
  // `poll` runs now and then on the creating thread, and cancels the work by throwing.
  Team(int n_threads, std::function<void()> poll);
  ~Team();

  // Calls task(0), ..., task(n_tasks - 1) and rethrows the first exception. `work`, in
  // multiply-adds, decides whether other threads help. A job within a shared job runs inline.
  template <class Task>
  void run(Index n_tasks, double work, const Task& task) {
    if (n_tasks > 1 && n_threads_ > 1 && !sharing_ && worth_sharing(work)) {
      return share(n_tasks, std::cref(task));
    }
    for (Index i = 0; i < n_tasks; ++i) {
      if (work > least_checked_work) check_cancelled();
      task(i);
    }
  }

  int size() const { return n_threads_; }

  // Throws if the call was interrupted or another task has failed.
  void check_cancelled();

 private:
  using Clock = std::chrono::steady_clock;
  static constexpr double least_checked_work = 1e5;

  bool worth_sharing(double work);
  void share(Index n_tasks, const std::function<void(Index)>& task);
  void take_tasks();
  void serve();
  template <class Action>
  void record_failure(Action action);
  template <class Condition>
  bool wait_briefly(Condition condition);
  void wake_all();

  const int n_threads_;
  const std::function<void()> poll_;
  const std::thread::id owner_ = std::this_thread::get_id();
  Clock::time_point next_poll_;
  std::vector<std::thread> workers_;

  double shareable_work_ = 0;
  bool sharing_ = false;
  const std::function<void(Index)>* task_ = nullptr;
  Index n_tasks_ = 0;
  // Tasks not yet claimed, and not yet finished. A worker that wakes late claims nothing, so a
  // job never waits for a thread that has no part in it.
  alignas(64) std::atomic<Index> unclaimed_ = 0;
  alignas(64) std::atomic<Index> unfinished_ = 0;
  alignas(64) std::atomic<bool> failed_ = false;
  std::atomic<bool> closing_ = false;
  std::exception_ptr failure_;
  std::mutex mutex_;
  std::condition_variable changed_;
};

// For work that is neither shared nor interrupted. Any thread may use it.
inline Team& no_team() {
  static Team alone(1, [] {});
  return alone;
}

}  // namespace lsfast
