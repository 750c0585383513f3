#include "parafac/explore.hpp"

#include "parafac/effort.hpp"
#include "parafac/noise.hpp"
#include "parafac/starts.hpp"
#include "parafac/tuning.hpp"

namespace lsfast {
namespace {

class Exploration {
 public:
  Exploration(const Problem& full, Index n_starts, Stopping stopping, Race& race, Random& random)
      : full_(full), n_starts_(n_starts), stopping_(stopping), race_(race), random_(random) {}

  Explored run() {
    open();
    add_starts();
    if (arena_->core() && !full_.criterion.uniform()) {
      leave_filled_cores();
    } else if (arena_->core() && in_doubt()) {
      leave_complete_cores();
    }
    judge_finalists();

    Minimum& winner = arena_->minima[0];
    const double loss = arena_->data_loss();
    const bool ambiguous = winner.ambiguous;
    Model model = std::move(finalists(1)[0].model);
    Flaw flaw = Flaw::none;
    if (const Core* core = arena_->core()) {
      flaw = release_on_core(model);
      model = core->expand(std::move(model));
    }
    return {std::move(model), loss, flaw, std::move(gaps_), ambiguous};
  }

 private:
  bool in_doubt() const { return arena_->standing >= Standing::in_doubt && !race_.stopped(); }

  Stopping until(double tol, Index max_iter) const {
    return stopping_.tol > 0 ? Stopping{tol, std::min(max_iter, stopping_.max_iter)} : stopping_;
  }
  Stopping exploring() const { return until(tuning.exploring_tol, tuning.exploring_iterations); }

  // A penalty that costs the best model about `share` of its loss in the arena. It vanishes for
  // exact data, and is never below the user's.
  double ridge_costing(double share) const {
    return std::max(share * arena_->unexplained(), full_.criterion.ridge);
  }

  // The width of a core within the workspace, or 0 if it would not be much smaller than the data.
  Index width(Index wanted) const {
    const Source& source = full_.criterion.source;
    const Index allowed = std::max(std::min(wanted, widest_link(source)), full_.rank);
    const bool pays = tuning.least_compression * cell_count(core_shape(full_, allowed)) < source.size();
    return pays ? allowed : 0;
  }
  Index narrow() const { return width(full_.rank + tuning.narrow_margin); }
  Index wide() const { return width(2 * full_.rank + tuning.wide_margin); }

  // Filled-in data have no known total, so the loss of their filling stands for what is left out.
  std::unique_ptr<Core> compressed(Index width, int n_passes, const Model* known, double loss) {
    TuckerModel tucker = compress_problem(full_, width, n_passes, known, random_);
    const double left_out = full_.criterion.total - tucker.core.values.squaredNorm();
    race_.trace("compressed to width ", width, " in ", n_passes, " passes");
    return std::make_unique<Core>(full_, std::move(tucker),
                                  full_.criterion.uniform() ? std::max(left_out, 0.0) : loss);
  }

  std::unique_ptr<Arena> arena_on(std::unique_ptr<Core> core, double ridge) {
    auto arena = std::make_unique<Arena>(full_, std::move(core), race_, random_);
    arena->ridge = ridge;
    return arena;
  }

  Entrant independent(Model start) {
    gaps_.push_back(0);
    return {std::move(start), {std::ssize(gaps_) - 1}, false};
  }

  // The first starts take a few iterations, which show how large a penalty the data bear.
  void open() {
    std::unique_ptr<Core> core;
    if (narrow() > 0 && full_.criterion.uniform()) {
      core = compressed(narrow(), tuning.narrow_passes, nullptr, 0);
    } else if (narrow() > 0) {
      const Model single = leading_component(full_);
      core = compressed(narrow(), tuning.narrow_passes, &single, 0);
    }
    const Factors directions = core ? core->leading_directions() : leading_directions(full_, random_);
    arena_ = arena_on(std::move(core), full_.criterion.ridge);
    if (!arena_->problem().criterion.uniform()) {
      arena_->ridge = std::max(arena_->ridge, tuning.opening_ridge);
    }
    const bool dear = tuning.first_starts * tuning.exploring_iterations * iteration_work(arena_->problem()) > 2 * budget();
    const Index count = n_starts_ > 0 ? n_starts_ : dear ? tuning.agreeing : tuning.first_starts;
    std::vector<Entrant> entrants;
    entrants.push_back(independent(rational_start(arena_->problem(), directions, random_)));
    while (std::ssize(entrants) < count) {
      entrants.push_back(independent(random_start(arena_->problem(), random_)));
    }
    arena_->compete(std::move(entrants), until(tuning.exploring_tol, tuning.opening_iterations));
    go_on(count, ridge_costing(tuning.exploring_ridge), exploring());
    lower_ridge();
  }

  // Takes the best minima out of the arena, and records how far behind the others ended.
  std::vector<Entrant> finalists(Index most) {
    std::vector<Entrant> entrants;
    const double best = arena_->best().loss();
    for (Minimum& minimum : arena_->minima) {
      if (std::ssize(entrants) < most) {
        entrants.push_back({std::move(minimum.fit->model), std::move(minimum.starts), true});
        continue;
      }
      for (Index start : minimum.starts) gaps_[start] = arena_->to_data(minimum.fit->loss() - best);
    }
    arena_->minima.clear();
    return entrants;
  }

  // Lets the best minima go on under another penalty.
  void go_on(Index most, double ridge, Stopping stopping) {
    std::vector<Entrant> entrants = finalists(most);
    arena_->ridge = ridge;
    arena_->n_entrants -= std::ssize(entrants);
    arena_->compete(std::move(entrants), stopping);
  }

  void lower_ridge() {
    while (arena_->ridge > tuning.ridge_slack * ridge_costing(tuning.exploring_ridge) &&
           arena_->ridge > exact_share && !race_.stopped()) {
      go_on(std::ssize(arena_->minima), ridge_costing(tuning.exploring_ridge), exploring());
    }
  }

  // How many of the minima might still win in `problem`, and can be afforded there.
  Index n_finalists(const Problem& problem) const {
    if (!in_doubt()) return 1;
    const double affordable = tuning.finalist_budget / (30 * iteration_work(problem));
    const Index within_reach = std::ranges::count_if(arena_->minima, [&](const Minimum& minimum) {
      return arena_->to_data(minimum.fit->loss() - arena_->best().loss()) <= arena_->residual_level();
    });
    return std::clamp<Index>(affordable, 1, std::clamp<Index>(within_reach, 1, tuning.finalists));
  }

  // Takes the finalists to another core, or with a null one to the data.
  std::vector<Entrant> carried(const Core* to) {
    std::vector<Entrant> entrants = finalists(n_finalists(to ? to->problem : full_));
    for (Entrant& entrant : entrants) {
      if (arena_->core()) entrant.model = arena_->core()->expand(std::move(entrant.model));
      if (to) entrant.model = to->reduce(entrant.model);
    }
    return entrants;
  }

  void move_to(std::unique_ptr<Core> core) {
    std::vector<Entrant> entrants = carried(core.get());
    arena_ = arena_on(std::move(core), arena_->ridge);
    arena_->compete(std::move(entrants), exploring());
    lower_ridge();
  }

  // Which noise a model fits is worth a search only if the loss depends on it noticeably.
  bool noise_matters() const {
    return noise_gain(full_.criterion, full_.rank, 1) > tuning.stakes;
  }

  void leave_complete_cores() {
    const bool only_noise = arena_->standing == Standing::near_noise && !noise_matters();
    if (only_noise && !T("wide_noise", 0)) return;
    if (wide() > narrow()) {
      const Model known = arena_->core()->expand(arena_->best().model);
      move_to(compressed(wide(), tuning.wide_passes, &known, 0));
      add_starts();
    }
    const bool to_noise = arena_->standing == Standing::near_noise && noise_matters() && can_afford(full_, 0);
    if (!to_noise && n_finalists(full_) == 1) return;
    move_to(nullptr);
    if (to_noise) add_starts();
  }

  // Starts on one core share its filling, so only the data can confirm their minimum.
  void leave_filled_cores() {
    move_to(nullptr);
    for (int round = 0; round < tuning.refills && in_doubt() && !can_afford(full_, 0); ++round) {
      if (!refill()) break;
    }
    if (in_doubt()) {
      n_inherited_ = std::ssize(gaps_);
      add_starts();
    }
  }

  // Seeks a better minimum on a core that is filled from the best model. Says if there was one.
  bool refill() {
    const double before = arena_->best().loss();
    const Model& known = arena_->best().model;
    auto core = compressed(std::max(wide(), narrow()), tuning.narrow_passes, &known, before);
    std::vector<Entrant> incumbent{{core->reduce(known), {}, true}};
    std::unique_ptr<Arena> data = std::exchange(arena_, arena_on(std::move(core), arena_->ridge));
    arena_->compete(std::move(incumbent), exploring());
    add_starts();
    std::vector<Entrant> entrants = carried(nullptr);
    arena_ = std::move(data);
    compete(std::move(entrants));
    return arena_->best().loss() < 0.99 * before;
  }

  double budget() const {
    return tuning.start_budget + tuning.start_budget_iterations * iteration_work(full_);
  }

  // Whether one more batch of typical starts fits the budget.
  bool can_afford(const Problem& problem, double spent) const {
    const double batch = tuning.batch * 40 * iteration_work(problem);
    const bool noisy = arena_->standing == Standing::near_noise;
    return spent + batch <= budget() * (noisy && noise_matters() ? tuning.noise_budget : 1);
  }

  bool wants_starts(Index n_fruitless) const {
    if (n_starts_ > 0 || race_.stopped() || arena_->standing == Standing::exact) return false;
    const Index n_agreeing = std::ranges::count_if(
        arena_->minima[0].starts, [&](Index start) { return start >= n_inherited_; });
    if (arena_->standing == Standing::clear) {
      return n_agreeing < tuning.agreeing && n_fruitless < tuning.fruitless;
    }
    if (!can_afford(arena_->problem(), arena_->work_spent)) return false;
    if (arena_->standing == Standing::in_doubt) {
      return n_agreeing < tuning.agreeing_in_doubt && n_fruitless < tuning.fruitless;
    }
    if (arena_->core()) return n_agreeing < tuning.agreeing && n_fruitless < tuning.batch && noise_matters();
    return n_agreeing < tuning.agreeing_near_noise && n_fruitless < tuning.fruitless_near_noise;
  }

  // A shaken start that beats the best minimum continues one of the starts that found that.
  void compete(std::vector<Entrant> entrants) {
    arena_->compete(std::move(entrants), exploring());
    std::vector<Minimum>& minima = arena_->minima;
    const auto parent = std::ranges::find_if(minima, [](auto& each) { return !each.starts.empty(); });
    if (parent != minima.begin() && parent != minima.end()) {
      minima[0].starts.push_back(parent->starts.back());
      parent->starts.pop_back();
    }
    lower_ridge();
  }

  void add_starts() {
    for (Index n_fruitless = 0; wants_starts(n_fruitless);) {
      const double before = arena_->best().loss();
      std::vector<Entrant> entrants;
      for (Index i = 0; i < tuning.batch; ++i) {
        if (i < tuning.shaken && in_doubt() && arena_->minima.size() > 1) {
          entrants.push_back({shaken_start(arena_->problem(), arena_->best().model, random_), {}, false});
        } else {
          entrants.push_back(independent(random_start(arena_->problem(), random_)));
        }
      }
      compete(std::move(entrants));
      const bool improved = arena_->best().loss() < (1 - 10 * tuning.exploring_tol) * before;
      n_fruitless = improved ? 0 : n_fruitless + tuning.batch;
    }
  }

  // The exploring penalty favours small weights, and so may misjudge close rivals.
  void judge_finalists() {
    const Index count = n_finalists(arena_->problem());
    if (count == 1) return;
    const double ridge = std::min(ridge_costing(tuning.final_ridge), arena_->ridge);
    go_on(count, ridge, until(tuning.judging_tol, tuning.exploring_iterations));
  }

  // Iterations cost little here, and spare passes over the data. A model that diverges stays as it
  // was.
  Flaw release_on_core(Model& model) {
    const auto fit = fastest_fit(arena_->problem(), model,
                                 until(T("core_tol", 1e-7), tuning.exploring_iterations), random_.fork(), true);
    if (full_.criterion.ridge == 0) fit->stall = tuning.flaw_stall;
    race_.run({fit.get()}, 0);
    race_.trace("core, released: loss ", fit->loss(), " (", fit->history.size(), ")");
    if (fit->ending != Ending::diverging) model = std::move(fit->model);
    return fit->flaw;
  }

  const Problem& full_;
  const Index n_starts_;
  const Stopping stopping_;
  Race& race_;
  Random& random_;
  std::unique_ptr<Arena> arena_;
  std::vector<double> gaps_;
  // The starts that came before the present arena, and do not count as agreeing in it.
  Index n_inherited_ = 0;
};

}  // namespace

Explored explore(const Problem& problem, Index n_starts, Stopping stopping, Race& race,
                 Random& random) {
  return Exploration(problem, n_starts, stopping, race, random).run();
}

}  // namespace lsfast
