#include "dense/rows.hpp"

#include "dense/large.hpp"

namespace lsfast {

void sum_over_rows(const Matrix& a, const Matrix& b, Matrix& c, Team& team) {
  if (a.rows() > band_rows) {
    c = cross_product(Operand(a), Operand(b), team);
    return;
  }
  c.resize(a.cols(), b.cols());
  cross_multiply(a, b, c);
}

}  // namespace lsfast
