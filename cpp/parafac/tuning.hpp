// The numbers that steer the search.
#pragma once

#include <cstdlib>

#include "dense/matrix.hpp"

namespace lsfast {

inline double T(const char* name, double value) { return getenv(name) ? atof(getenv(name)) : value; }

struct Tuning {
  Index narrow_margin = T("narrow_margin", 5);
  Index wide_margin = T("wide_margin", 10);
  int narrow_passes = T("narrow_passes", 3);
  int wide_passes = T("wide_passes", 3);
  double least_compression = T("least_compression", 2);
  Index opening_iterations = T("opening_iterations", 8);
  double opening_ridge = T("opening_ridge", 1e-2);
  double exploring_ridge = T("exploring_ridge", 1e-2);
  double ridge_slack = T("ridge_slack", 5);
  double exploring_tol = T("exploring_tol", 1e-4);
  Index exploring_iterations = T("exploring_iterations", 100);
  double judging_tol = T("judging_tol", 1e-5);
  Index batch = T("batch", 2);
  Index first_starts = T("first_starts", 4);
  double doubt = T("doubt", 10);
  double structure = T("structure", 4);
  double near_noise = T("near_noise", 3);
  double scarce = T("scarce", 10);
  Index agreeing = T("agreeing", 2);
  Index agreeing_in_doubt = T("agreeing_in_doubt", 4);
  Index agreeing_near_noise = T("agreeing_near_noise", 6);
  Index fruitless = T("fruitless", 8);
  Index fruitless_near_noise = T("fruitless_near_noise", 24);
  double stakes = T("stakes", 2.5e-3);
  double start_budget = T("start_budget", 1.5e9);
  double start_budget_iterations = T("start_budget_iterations", 30);
  double noise_budget = T("noise_budget", 4);
  Index finalists = T("finalists", 3);
  double finalist_budget = T("finalist_budget", 1e9);
  int refills = T("refills", 4);
  Index shaken = T("shaken", 1);
  double final_ridge = T("final_ridge", 1e-3);
  double verdict_tol = T("verdict_tol", 1e-9);
  double flaw_stall = T("flaw_stall", 1e-2);
  double plain_stall = T("plain_stall", 3e-7);
  double noise_tol = T("noise_tol", 1e-5);
  double noise_gain = T("noise_gain", 1e-2);
  double polish_budget = T("polish_budget", 5e7);
  double penalised_tol = T("penalised_tol", 1e-9);
};

inline const Tuning tuning;

}  // namespace lsfast
