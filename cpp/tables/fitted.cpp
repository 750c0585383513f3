#include "tables/fitted.hpp"

#include <algorithm>

#include "source/contraction.hpp"

namespace lsfast {

void fitted_table(const MatrixView& scores, const Matrix& loadings, const Vector& mean,
                  const Vector& scale, MatrixSpan transposed, Team& team) {
  const Index n = scores.rows(), p = loadings.rows(), k = scores.cols();
  // The means are the loadings of one more component, whose scores are ones.
  Matrix pattern(p, k + 1);
  pattern << scale.asDiagonal() * loadings, mean;
  // A task fills whole huge pages, so that threads do not wait for each other's page faults.
  const Partition tasks(n, std::max<Index>((1 << 19) / p, 8), 8);
  const Index band = std::clamp<Index>(4096 / p, 8, 256);
  team.run(tasks.count(), 1.0 * n * p * (k + 8), [&](Index task) {
    Matrix own = Matrix::Ones(std::min(band, n), k + 1);
    for (Index i = tasks[task].begin; i < tasks[task].end; i += band) {
      const Index rows = std::min(band, tasks[task].end - i);
      own.topLeftCorner(rows, k) = scores.middleRows(i, rows);
      kernels->f64.a_bt({p, rows, k + 1, pattern.data(), p, own.data(), own.rows(),
                         &transposed(0, i), transposed.outerStride()});
    }
  });
}

}  // namespace lsfast
