// The likelihood of a two-way table that is cut from a bivariate normal distribution, as a function
// of Fisher's z = atanh(correlation).
#pragma once

#include "dense/matrix.hpp"

namespace lsfast {

struct Item {
  Eigen::ArrayXd shares;      // of the categories
  Eigen::ArrayXd thresholds;  // between them
};

// By Plackett's identity, the probability below a corner (h, k) of the cells grows with z at the
// rate sech(z) exp(-a (1 + e^2z) - b (1 + e^-2z)) / 2 pi, where a = (h - k)^2 / 8 and
// b = (h + k)^2 / 8. That is smooth for all z, so the probabilities are carried along from z = 0 by
// quadrature, and a short step costs little.
class TableLikelihood {
 public:
  // The first two derivatives of the log-likelihood.
  struct Slopes {
    double first = 0, second = 0;
  };

  // Begins anew at z = 0.
  void reset(const Item& down, const Item& across);
  Slopes move_to(double z, const Matrix& counts);

 private:
  // A cell's probability and its first two derivatives, all times any one factor.
  struct Cell {
    double probability = 0, first = 0, second = 0;
  };

  // Calls visit(corner, sign) for the finite corners of a cell.
  template <class Visit>
  void for_each_corner(Index i, Index j, Visit visit) const;
  void set_rates(double z);
  Cell remote_cell(Index i, Index j) const;

  const Item *down_ = nullptr, *across_ = nullptr;
  double z_ = 0;
  // For each corner: a and b, the probability gained since z = 0, and its two derivatives.
  Eigen::ArrayXd apart_, together_, gained_, rates_, bends_;
};

}  // namespace lsfast
