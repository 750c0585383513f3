#include "parafac/search.hpp"

#include <ranges>

#include "parafac/arena.hpp"
#include "parafac/core.hpp"
#include "parafac/starts.hpp"

namespace lsfast {
namespace {

// Starts run side by side in groups that fit the workspace, and only the best model is kept.
SearchResult search_textbook(const Problem& problem, const SearchOptions& options, Race& race) {
  Random random(options.seed);
  const Index n_starts = options.n_starts > 0 ? options.n_starts : 10;
  const Index group = std::max<Index>(problem.source.workspace() / 4 / problem.n_parameters(), 1);
  SearchResult result;
  for (Index first = 0; first < n_starts; first += group) {
    Fits fits;
    for (Index i = first; i < std::min(first + group, n_starts); ++i) {
      Model start =
          i > 0 ? random_start(problem, random)
                : rational_start(problem,
                                 compress_problem(problem, problem.rank, 2, nullptr, random).bases,
                                 random);
      fits.push_back(alternating_fit(problem, std::move(start), options.stopping));
    }
    race.run(fits, problem.start_work(), result.winner ? result.winner->loss() : Race::no_rival);
    for (auto& fit : fits) {
      result.start_losses.push_back(fit->loss());
      if (!result.winner || fit->loss() < result.winner->loss()) result.winner = std::move(fit);
    }
  }
  return result;
}

// A core with the starts that have run on it.
struct Stage {
  Stage(const Problem& full, TuckerModel compressed, Race& race, double outside_filled = 0)
      : core(full, std::move(compressed), outside_filled),
        arena(core.problem, core.outside(), full.source.shape, race) {}
  const Core core;
  Arena arena;
};

// The default solver. Starts compete on a narrow core. Only if the outcome is in doubt do they go
// on to a wider core, where more join them. The best few are then refined on the data, where
// again more join if the doubt is about components as small as the noise, which no core holds.
class Search {
 public:
  Search(const Problem& full, const SearchOptions& options, Race& race)
      : full_(full),
        options_(options),
        race_(race),
        random_(options.seed),
        data_(full, 0, full.source.shape, race),
        narrow_(width(full.rank + 5)),
        wide_(width(2 * full.rank + 10)) {}

  SearchResult run() {
    if (compression_pays(narrow_)) {
      full_.cells.complete ? search_cores() : search_filled_cores();
    } else {
      run_first_starts(data_, compress_problem(full_, full_.rank, 2, nullptr, random_).bases);
    }
    if (!compression_pays(narrow_) || needs_starts_on_data()) {
      add_starts(data_, compression_pays(narrow_));
    }
    resume(2, options_.stopping);
    record_losses(data_, nullptr);
    return {std::move(data_.minima[0].fit), std::move(start_losses_)};
  }

 private:
  Index width(Index wanted) const {
    return std::max(std::min(wanted, widest_link(full_.source)), full_.rank);
  }

  bool compression_pays(Index width) const {
    return 2 * cell_count(core_shape(full_, width)) < full_.source.size();
  }

  // On the data a start is dear, and pays only for what a core cannot show: components as small as
  // the noise, and minima that the filling of missing cells hides.
  bool needs_starts_on_data() const {
    if (full_.cells.complete) return data_.near_noise();
    return data_.in_doubt() || (data_.uncertain() && full_.source.size() <= 1'000'000);
  }

  std::unique_ptr<Stage> first_stage(const Model* filling) {
    auto stage = std::make_unique<Stage>(
        full_, compress_problem(full_, narrow_, 3, filling, random_), race_);
    run_first_starts(stage->arena, stage->core.leading_directions());
    add_starts(stage->arena, false);
    return stage;
  }

  void search_cores() {
    std::unique_ptr<Stage> stage = first_stage(nullptr);
    if (stage->arena.in_doubt() && compression_pays(wide_) && !race_.stopped()) {
      const Model known = stage->core.expand(stage->arena.best().model);
      auto wider =
          std::make_unique<Stage>(full_, compress_problem(full_, wide_, 5, &known, random_), race_);
      carry(std::move(stage), wider->arena, &wider->core, exploring());
      stage = std::move(wider);
      add_starts(stage->arena, true);
    }
    // A lone finalist might as well run to the end.
    const Stopping stopping = stage->arena.in_doubt() ? exploring() : options_.stopping;
    carry(std::move(stage), data_, nullptr, stopping);
  }

  // Missing cells are filled in, first from a single component and then from the best model so
  // far, until a core leads to no better one.
  void search_filled_cores() {
    const Model single = leading_component(full_);
    carry(first_stage(&single), data_, nullptr, options_.stopping.loosened(0, 20));
    for (int round = 0; round < 4 && !race_.stopped(); ++round) {
      if (data_.best().ending == Ending::converged && !data_.uncertain()) return;
      const double before = data_.best().loss();
      const Model& known = data_.best().model;
      auto stage = std::make_unique<Stage>(
          full_,
          compress_problem(full_, compression_pays(wide_) && data_.in_doubt() ? wide_ : narrow_, 3,
                           &known, random_),
          race_, before);
      std::vector<Minimum> incumbent;
      incumbent.push_back({fit_in(stage->arena, stage->core.reduce(known), exploring(), true),
                           data_.minima[0].starts, 0});
      stage->arena.compete(std::move(incumbent));
      add_starts(stage->arena, false);
      const bool settled = data_.best().ending != Ending::max_iter;
      carry(std::move(stage), data_, nullptr, exploring());
      if (settled && data_.best().loss() > 0.99 * before) break;
    }
    // Starts on one core share its filling, so their agreement proves little.
    for (Minimum& minimum : data_.minima) minimum.n_independent = 0;
  }

  Stopping exploring() const { return options_.stopping.loosened(1e-7, 200); }

  std::unique_ptr<Fit> fit_in(const Arena& arena, Model start, Stopping stopping, bool warm) {
    return fastest_fit(arena.problem, std::move(start), stopping, random_.fork(), warm);
  }

  // Takes the minima that might still win to another core, or to the data.
  void carry(std::unique_ptr<Stage> stage, Arena& to, const Core* core, Stopping stopping) {
    Stage& from = *stage;
    const double limit = from.arena.best().loss() + from.arena.residual_level();
    const bool dear = to.problem.iteration_work() > 2e7 && from.arena.near_noise();
    const std::size_t most = from.arena.in_doubt() && !dear ? 4 : 1;
    std::vector<Minimum> carried;
    for (Minimum& minimum : from.arena.minima) {
      if (carried.size() == most || minimum.fit->loss() > limit) break;
      Model model = from.core.expand(minimum.fit->model);
      if (core) model = core->reduce(model);
      carried.push_back({fit_in(to, std::move(model), stopping, true),
                         std::exchange(minimum.starts, {}), minimum.n_independent});
    }
    record_losses(from.arena, &from.core);
    stage.reset();
    to.compete(std::move(carried));
  }

  Minimum new_start(const Arena& arena, Model start, bool independent) {
    start_losses_.push_back(0);
    return {fit_in(arena, std::move(start), exploring(), false),
            {std::ssize(start_losses_) - 1},
            independent};
  }

  void run_first_starts(Arena& arena, const Factors& directions) {
    std::vector<Minimum> starts;
    starts.push_back(new_start(arena, rational_start(arena.problem, directions, random_), true));
    while (std::ssize(starts) < (options_.n_starts > 0 ? options_.n_starts : batch)) {
      starts.push_back(new_start(arena, random_start(arena.problem, random_), true));
    }
    arena.compete(std::move(starts));
  }

  // How many independent starts must agree, and how many in a row may fail to improve.
  struct Demand {
    Index agreeing, fruitless;
  };

  static Demand demand(const Arena& arena) {
    if (!arena.in_doubt()) return {arena.problem.cells.complete ? 2 : 3, 8};
    if (!arena.near_noise()) return {8, 12};
    // Which noise a core fits best says little about the data.
    return arena.problem.is_core ? Demand{8, 4} : Demand{16, 60};
  }

  // A budget of work applies where the starts are a second opinion, or only rearrange noise.
  void add_starts(Arena& arena, bool second_opinion) {
    Index n_fruitless = 0;
    for (int round = 0; round < 48 && options_.n_starts == 0; ++round) {
      const Demand enough = demand(arena);
      if (race_.stopped() || arena.is_exact() || n_fruitless >= enough.fruitless ||
          arena.minima[0].n_independent >= enough.agreeing) {
        return;
      }
      // The next batch, of about 100 iterations a start, counts tenfold to spare large arrays.
      const double work = arena.work_spent + 10 * batch * 100 * arena.problem.iteration_work();
      if ((second_opinion || arena.near_noise()) && work > 3e11) return;
      const double before = arena.best().loss();
      arena.compete(next_batch(arena));
      const bool improved = before - arena.best().loss() > 1e-3 * arena.residual_level();
      n_fruitless = improved ? 0 : n_fruitless + batch;
    }
  }

  // Where random starts scatter, some begin near the best minimum instead.
  std::vector<Minimum> next_batch(const Arena& arena) {
    const bool scattered = 2 * arena.minima[0].n_independent < arena.n_independent();
    const Index n_shaken = arena.near_noise() ? (arena.problem.cells.complete ? 3 : 2)
                           : scattered        ? 2
                                              : 0;
    std::vector<Model> models;
    for (Index i = 0; i < batch; ++i) {
      models.push_back(i < n_shaken ? shaken_start(arena.problem, arena.best().model, random_)
                                    : random_start(arena.problem, random_));
    }
    if (arena.near_noise()) temper(arena, models);
    std::vector<Minimum> starts;
    for (Index i = 0; i < batch; ++i)
      starts.push_back(new_start(arena, std::move(models[i]), i >= n_shaken));
    return starts;
  }

  // A few iterations under a ridge dissolve the cancelling pairs in which fits to noise get stuck.
  void temper(const Arena& arena, std::vector<Model>& models) {
    Problem ridged = arena.problem;
    const double size =
        arena.inflated() ? 0.2 * ridged.observed_share : arena.best().loss() / ridged.total;
    ridged.ridge += 0.5 * std::pow(0.02, random_.uniform()) * size;
    Fits fits;
    for (Model& model : models) {
      fits.push_back(fastest_fit(ridged, std::move(model), {1e-5, 30}, random_.fork(), false));
    }
    race_.team.run(batch, 30 * batch * ridged.start_work(), [&](Index i) {
      while (fits[i]->ending == Ending::running) race_.team.check_cancelled(), fits[i]->advance();
      fits[i]->rest();
      models[i] = std::move(fits[i]->model);
    });
  }

  // Lets the best few minima on the data go on under a stricter rule.
  void resume(std::size_t count, Stopping stopping) {
    const auto end = data_.minima.begin() + std::min(count, data_.minima.size());
    std::vector<Minimum> leaders(std::move_iterator(data_.minima.begin()), std::move_iterator(end));
    data_.minima.erase(data_.minima.begin(), end);
    for (Minimum& minimum : leaders) minimum.fit->resume(stopping);
    data_.compete(std::move(leaders));
  }

  void record_losses(const Arena& arena, const Core* core) {
    // A start that led to several minima counts with its best.
    for (const Minimum& minimum : arena.minima | std::views::reverse) {
      if (minimum.starts.empty()) continue;
      double loss = minimum.fit->loss();
      if (core && !full_.cells.complete) {  // A filled core only estimates the loss.
        Model model = core->expand(minimum.fit->model);
        loss = full_.residual_ss(model.absorbed(), model.offsets) +
               full_.ridge * model.weights.squaredNorm();
      }
      for (Index start : minimum.starts) start_losses_[start] = loss;
    }
  }

  static constexpr Index batch = 4;

  const Problem& full_;
  const SearchOptions& options_;
  Race& race_;
  Random random_;
  Arena data_;
  const Index narrow_, wide_;
  std::vector<double> start_losses_;
};

}  // namespace

SearchResult search(const Problem& problem, const SearchOptions& options, Race& race) {
  if (options.init.empty()) {
    if (!options.textbook) return Search(problem, options, race).run();
    return search_textbook(problem, options, race);
  }
  Model start = start_from(problem, options.init);
  auto fit = options.textbook ? alternating_fit(problem, std::move(start), options.stopping)
                              : fastest_fit(problem, std::move(start), options.stopping,
                                            Random(options.seed), false);
  race.run({fit.get()}, 0);
  const double loss = fit->loss();
  return {std::move(fit), {loss}};
}

}  // namespace lsfast
