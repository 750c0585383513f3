#include "parafac/explore.hpp"

#include "parafac/degeneracy.hpp"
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
    const bool patterned = full_.criterion.coverage && full_.criterion.coverage->pattern;
    if ((patterned || is_scarce(full_)) && iteration_work(full_) < T("direct", 2e7)) {
    } else if (narrow() > 0 && full_.criterion.uniform()) {
      core = compressed(narrow(), tuning.narrow_passes, nullptr, 0);
    } else if (narrow() > 0) {
      const Model single = leading_component(full_);
      core = compressed(narrow(), tuning.narrow_passes, &single, 0);
    }
    const Factors directions = core ? core->leading_directions() : leading_directions(full_, random_);
    arena_ = arena_on(std::move(core), full_.criterion.ridge);
    if (!arena_->problem().criterion.uniform()) {
      arena_->ridge = std::max(arena_->ridge, is_scarce(full_) ? T("scarce_ridge", 0.3) : tuning.opening_ridge);
    }
    const bool dear = iteration_work(arena_->problem()) > T("dear_start", 1.2e6);
    const Index count = n_starts_ > 0 ? n_starts_ : dear ? tuning.agreeing : tuning.first_starts;
    std::vector<Entrant> entrants;
    entrants.push_back(independent(rational_start(arena_->problem(), directions, random_)));
    while (std::ssize(entrants) < count) {
      entrants.push_back(independent(random_start(arena_->problem(), random_)));
    }
    arena_->compete(std::move(entrants), until(tuning.exploring_tol, is_scarce(full_) ? T("scarce_its", 40) : tuning.opening_iterations));
    for (int i = 0; i < T("anneal", 4) && !arena_->problem().criterion.uniform(); ++i) {
      const double next = arena_->ridge / T("anneal_by", 10);
      if (next < 3 * ridge_costing(tuning.exploring_ridge)) break;
      go_on(count, next, until(tuning.exploring_tol, T("anneal_its", 6)));
    }
    go_on(count, ridge_costing(tuning.exploring_ridge), exploring());
    lower_ridge();
  }

  // Takes the best minima out of the arena, and records how far behind the others ended.
  std::vector<Entrant> finalists(Index most) {
    std::vector<Entrant> entrants;
    const double best = arena_->best().loss();
    for (Minimum& minimum : arena_->minima) {
      if (std::ssize(entrants) < most) {
        entrants.push_back({std::move(minimum.fit->model), std::move(minimum.starts), true, minimum.n_arrivals});
        continue;
      }
      for (Index start : minimum.starts) if (start >= 0) gaps_[start] = arena_->to_data(minimum.fit->loss() - best);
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
    if (!in_doubt() || only_noise()) return 1;
    const double affordable = tuning.finalist_budget / (30 * iteration_work(problem));
    const Index within_reach = std::ranges::count_if(arena_->minima, [&](const Minimum& minimum) {
      return arena_->to_data(minimum.fit->loss() - arena_->best().loss()) <= arena_->residual_level();
    });
    return std::clamp<Index>(affordable, 1, std::clamp<Index>(within_reach, 1, tuning.finalists));
  }

  // Takes the finalists to another core, or with a null one to the data.
  std::vector<Entrant> carried(const Core* to, Index most = 99) {
    std::vector<Entrant> entrants = finalists(std::min(most, n_finalists(to ? to->problem : full_)));
    for (Entrant& entrant : entrants) {
      if (arena_->core()) entrant.model = arena_->core()->expand(std::move(entrant.model));
      if (to) entrant.model = to->reduce(entrant.model);
      entrant.n_arrivals = 1;
    }
    return entrants;
  }

  void move_to(std::unique_ptr<Core> core, Index its = tuning.exploring_iterations, Index most = 99) {
    std::vector<Entrant> entrants = carried(core.get(), most);
    arena_ = arena_on(std::move(core), arena_->ridge);
    arena_->compete(std::move(entrants), until(tuning.exploring_tol, its));
    if (its == tuning.exploring_iterations) lower_ridge();
  }

  // Which noise a model fits is worth a search only if the loss depends on it noticeably.
  bool noise_matters() const {
    // Any component gains one variance for each slice of the longest axis.
    const double certain = std::ranges::max(full_.criterion.source.shape) * noise_variance(full_.criterion, full_.rank, 1);
    return noise_gain(full_.criterion, full_.rank, 1) - certain > tuning.stakes;
  }

  bool only_noise() const { return arena_->standing == Standing::near_noise && !noise_matters(); }

  void leave_complete_cores() {
    const bool noisy = arena_->standing == Standing::near_noise;
    if (wide() > narrow() && (noisy || iteration_work(full_) > T("wide_from", 1e8))) {
      const Model known = arena_->core()->expand(arena_->best().model);
      move_to(compressed(wide(), noisy ? T("noisy_passes", 5) : tuning.wide_passes, &known, 0));
      if (noisy) {
        std::vector<Entrant> entrants;
        entrants.push_back(independent(rational_start(arena_->problem(), arena_->core()->leading_directions(), random_)));
        entrants.push_back({shaken_start(arena_->problem(), arena_->best().model, random_), {}, false});
        compete(std::move(entrants));
      }
    }
    const bool to_noise = arena_->standing == Standing::near_noise && noise_matters() && can_afford(full_, 0);
    if (!to_noise && n_finalists(full_) == 1) return;
    move_to(nullptr);
    if (to_noise) add_starts();
  }

  // Starts on one core share its filling, so only the data can confirm their minimum.
  void leave_filled_cores() {
    const bool was_in_doubt = in_doubt();
    move_to(nullptr, T("brief", 15), T("brief_n", 1));
    for (int round = 0; round < tuning.refills && (in_doubt() || (round == 0 && was_in_doubt)); ++round) {
      if (!refill()) break;
    }
    add_starts();
  }

  // Seeks a better minimum on a core that is filled from the best model. Says if there was one.
  bool refill() {
    const double before = arena_->best().plain_loss();
    const Model& known = arena_->best().model;
    auto core = compressed(T("refill_wide", 0) ? std::max(wide(), narrow()) : narrow(), tuning.narrow_passes, &known, before);
    std::vector<Entrant> incumbent{{core->reduce(known), {-1}, true}};
    std::unique_ptr<Arena> data = std::exchange(arena_, arena_on(std::move(core), arena_->ridge));
    for (int i = 0; i < T("refill_starts", 3); ++i) incumbent.push_back(independent(random_start(arena_->problem(), random_)));
    arena_->compete(std::move(incumbent), exploring());
    lower_ridge();
    add_starts();
    const double ridge = arena_->ridge;
    std::vector<Entrant> entrants = carried(nullptr);
    arena_ = std::move(data);
    const Index n_before = std::ssize(entrants);
    for (Entrant& known : finalists(1)) {
      // A newcomer that came from the incumbent stands for it.
      const auto heir = std::ranges::find_if(entrants, [](auto& e) { return std::ranges::count(e.starts, -1) > 0; });
      if (heir != entrants.end()) heir->starts.insert(heir->starts.end(), known.starts.begin(), known.starts.end());
      else entrants.push_back(std::move(known));
    }
    (void)n_before;
    for (Entrant& e : entrants) std::erase(e.starts, -1);
    arena_->ridge = ridge;
    arena_->n_entrants = 0;
    compete(std::move(entrants));
    return arena_->best().plain_loss() < T("refill_gain", 0.9) * before;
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

  // What one more start may be expected to gain, as a share of the loss. It finds a new best minimum
  // with a chance of about 1 / (starts + 1), or far less if several agree on the present one, and
  // then gains about as much as the other starts trail.
  double expected_gain() const {
    double trailing = 0, n_starts = 0;
    for (const Minimum& minimum : arena_->minima) {
      const double gap = arena_->to_data(minimum.fit->loss() - arena_->best().loss());
      trailing += minimum.n_arrivals * std::min(gap / arena_->data_loss(), T("widest_gap", 1));
      n_starts += minimum.n_arrivals;
    }
    const double n_agreeing = arena_->minima[0].n_arrivals;
    return trailing / n_starts / (n_starts + 1) / std::pow(n_agreeing, T("power", 2));
  }

  bool wants_starts() const {
    if (n_starts_ > 0 || race_.stopped() || arena_->standing == Standing::exact) return false;
    if (arena_->n_entrants >= T("most_starts", 64)) return false;
    const bool lone = std::ssize(arena_->minima[0].starts) < tuning.agreeing;
    if (arena_->standing == Standing::clear && lone && std::ssize(gaps_) < T("clear_starts", 8)) return true;
    if (!can_afford(arena_->problem(), arena_->work_spent)) return false;
    if (only_noise()) return false;
    if (arena_->standing == Standing::near_noise && !arena_->core()) {
      return arena_->n_entrants < T("noise_starts", 6) || expected_gain() > T("noise_worth", 5e-5);
    }
    const bool cheap = iteration_work(arena_->problem()) <= T("dear_start", 1.2e6);
    if (in_doubt() && (cheap || is_scarce(full_)) && arena_->n_entrants < T("cheap_starts", 8) && std::ssize(gaps_) < 2 * T("cheap_starts", 8) && arena_->n_entrants >= std::ssize(gaps_)) return true;
    return expected_gain() > T("worth", 2e-3);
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
    while (wants_starts()) {
      std::vector<Entrant> entrants;
      for (Index i = 0; i < tuning.batch; ++i) {
        if (i < tuning.shaken && arena_->minima.size() > 1) {
          entrants.push_back({shaken_start(arena_->problem(), arena_->best().model, random_), {}, false});
        } else {
          entrants.push_back(independent(random_start(arena_->problem(), random_)));
        }
      }
      if (is_scarce(arena_->problem())) {
        Fits fits;
        for (Entrant& e : entrants) fits.push_back(fastest_fit(full_.with_ridge(T("scarce_ridge", 0.3)), e.model, until(tuning.exploring_tol, T("scarce_its", 40)), random_.fork(), false));
        race_.run(fits, full_.parallel_work());
        for (std::size_t i = 0; i < fits.size(); ++i) entrants[i].model = fits[i]->model;
      }
      compete(std::move(entrants));
    }
  }

  // The exploring penalty favours small weights, and so may misjudge close rivals.
  void judge_finalists() {
    const Index count = n_finalists(arena_->problem());
    if (count == 1 && !(arena_->core() && in_doubt() && !only_noise())) return;
    const double ridge = std::min(ridge_costing(tuning.final_ridge), arena_->ridge);
    go_on(count, ridge, until(tuning.judging_tol, tuning.exploring_iterations));
  }

  // Iterations cost little here, and spare passes over the data. A model that diverges stays as it
  // was.
  Flaw release_on_core(Model& model) {
    const auto fit = fastest_fit(arena_->problem(), model,
                                 until(T("core_tol", 1e-7), T("core_its", 30)), random_.fork(), true);
    if (full_.criterion.ridge == 0) fit->stall = tuning.flaw_stall;
    race_.run({fit.get()}, 0);
    race_.trace("core, released: loss ", fit->loss(), " (", fit->history.size(), ")");
    const double ratio = most_cancelling(fit->model).ratio;
    race_.trace("ratio ", ratio);
    const bool unsettled = fit->stall > 0 && fit->ending == Ending::max_iter;
    if (unsettled && ratio > T("core_ratio", 2)) return Flaw::cancelling;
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
};

}  // namespace

Explored explore(const Problem& problem, Index n_starts, Stopping stopping, Race& race,
                 Random& random) {
  return Exploration(problem, n_starts, stopping, race, random).run();
}

}  // namespace lsfast
