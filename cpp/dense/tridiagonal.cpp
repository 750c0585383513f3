#include "dense/tridiagonal.hpp"

#include <cmath>
#include <cstdint>

#include "dense/large.hpp"
#include "dense/orthonormal.hpp"
#include "dense/signs.hpp"
#include "kernels/solver_table.hpp"
#include "runtime/random.hpp"

namespace lsfast {
namespace {

// Above this order, each stage takes long enough to look for an interrupt.
constexpr Index watched_order = 200;
// The multiply-adds, per row, that finding one eigenvalue or eigenvector of T is worth.
constexpr double row_work = 300;

double* on_cache_line(double* start) {
  return start + -reinterpret_cast<std::uintptr_t>(start) % 64 / sizeof(double);
}

double dot(Index n, const double* a, const double* b) {
  double sum;
  kernels->column_dots(n, 1, a, 0, b, 0, &sum);
  return sum;
}

// to = scale * from, or to += that
void scaled(Index n, double scale, const double* from, double* to, bool accumulate) {
  kernels->f64.scale_columns(n, 1, from, 0, &scale, to, 0, accumulate);
}

// Gaussian elimination with row exchanges on T - shift I. A pivot counts as at least epsilon.
class ShiftedSystem {
 public:
  ShiftedSystem(const Vector& diagonal, const Vector& beside, double shift)
      : rows_(diagonal.size()) {
    const Index n = diagonal.size();
    const auto after = [&](Index i) { return i + 1 < n ? beside(i + 1) : 0.0; };
    double first = diagonal(0) - shift, second = after(0);
    for (Index i = 0; i < n; ++i) {
      if (std::abs(first) < epsilon) first = std::copysign(epsilon, first);
      const double below = after(i), next = i + 1 < n ? diagonal(i + 1) - shift : 0;
      if (std::abs(below) > std::abs(first)) {
        rows_[i] = {1 / below, next, after(i + 1), first / below, true};
        first = second - rows_[i].multiplier * next;
        second = -rows_[i].multiplier * after(i + 1);
      } else {
        rows_[i] = {1 / first, second, 0, below / first, false};
        first = next - rows_[i].multiplier * second;
        second = after(i + 1);
      }
    }
  }

  void solve(double* x) const {
    const Index n = std::ssize(rows_);
    for (Index i = 0; i + 1 < n; ++i) {
      if (rows_[i].exchanged) std::swap(x[i], x[i + 1]);
      x[i + 1] -= rows_[i].multiplier * x[i];
    }
    double next = 0, after_next = 0;
    for (Index i = n - 1; i >= 0; --i) {
      const Row& row = rows_[i];
      x[i] = (x[i] - row.third * after_next - row.second * next) * row.inverse_pivot;
      after_next = std::exchange(next, x[i]);
    }
  }

 private:
  struct Row {
    double inverse_pivot, second, third, multiplier;
    bool exchanged;
  };
  std::vector<Row> rows_;
};

// Applies the reflections I - v v' in turn, where v is a column of `reflections` above the
// diagonal. For a block V of them that is x -= V y, with (I + L) y = V'x and L the part of V'V
// below its diagonal.
void reflect_back(const MatrixView& reflections, Matrix& vectors, Team& team) {
  const Index n = vectors.rows(), width = vectors.cols();
  const Index block = width < 12 ? 1 : 16, group = 48;
  team.run(ceil_div(width, group), 1.0 * n * n * width, [&](Index task) {
    const Index n_own = std::min(group, width - task * group);
    Matrix storage(n, block), overlaps(block, block), y(n_own, block), negated(block, n_own);
    for (Index first = 1; first < n; first += block) {
      if (first > watched_order) team.check_cancelled();
      const Index count = std::min(block, n - first), n_rows = first + count - 1;
      auto v = storage.topLeftCorner(n_rows, count);
      v = reflections.block(0, first, n_rows, count);
      for (Index j = 0; j < count; ++j) v.col(j).tail(count - 1 - j).setZero();
      auto x = vectors.block(0, task * group, n_rows, n_own);
      cross_multiply(x, v, y.leftCols(count));
      if (count > 1) cross_multiply(v, v, overlaps.topLeftCorner(count, count));
      for (Index j = 0; j < count; ++j) {
        for (Index l = 0; l < j; ++l) y.col(j) -= overlaps(l, j) * y.col(l);
      }
      negated.topRows(count) = -y.leftCols(count).transpose();
      multiply(v, negated.topRows(count), x, true);
    }
  });
}

// The form Q T Q', with a tridiagonal T and Q a product of Householder reflections.
class Tridiagonal {
 public:
  Tridiagonal(const MatrixView& symmetric, Team& team);

  double smallest_value() const { return size_ * (radius_ * bisect(n_ - 1, 1)(0)); }
  double leading_sum(Index count) const { return size_ * (radius_ * bisect(0, count).sum()); }
  Spectrum leading(Index count) const;

 private:
  // The eigenvalues of T in descending order, from number `first` on.
  Vector bisect(Index first, Index count) const;
  // The eigenvectors of T for descending eigenvalues.
  Matrix inverse_iteration(const Vector& values) const;
  double typical_residual(const Vector& values, const Matrix& vectors) const;

  const Index n_, ld_;
  Team& team_;
  Vector storage_;
  // Column m holds, above its diagonal, the v of a reflection I - v v'.
  Eigen::Map<Matrix> reflections_;
  // T over size_ * radius_, whose eigenvalues lie within 1. beside_(i) joins rows i - 1 and i.
  Vector diagonal_, beside_;
  double size_, radius_;
};

// The block that remains is the leading one, which stays aligned. With H = I - v v',
// H A H = A - v w' - w v', and each such update shares its pass with the next product A v.
Tridiagonal::Tridiagonal(const MatrixView& symmetric, Team& team)
    : n_(symmetric.rows()),
      ld_(padded(n_)),
      team_(team),
      storage_(Vector::Zero(ld_ * (ld_ + 4) + 8)),
      reflections_(on_cache_line(storage_.data()), ld_, ld_ + 4),
      diagonal_(n_),
      beside_(Vector::Zero(n_)),
      size_(size_of(symmetric)) {
  auto& a = reflections_;
  for (Index j = 0; j < n_; ++j) {
    scaled(std::min(padded(j + 1), n_), 1 / size_, symmetric.col(j).data(), &a(0, j), false);
  }
  double *v = &a(0, ld_), *w = v + ld_, *next = w + ld_, *image = next + ld_;
  for (Index m = n_ - 1; m >= 0; --m) {
    if (m > watched_order) team.check_cancelled();
    double* column = &a(0, m);
    scaled(m + 1, -w[m], v, column, true);
    scaled(m + 1, -v[m], w, column, true);
    diagonal_(m) = column[m];
    if (m == 0) break;
    double scale = 0;
    if (const double squares = dot(m, column, column); squares > 1e-200) {
      const double shift = std::copysign(std::sqrt(squares), column[m - 1]);
      beside_(m) = -shift;
      column[m - 1] += shift;
      scale = 1 / std::sqrt(shift * column[m - 1]);
    }
    scaled(m, scale, column, next, false);
    std::copy_n(next, m, column);
    v[m] = w[m] = next[m] = 0;
    kernels->solvers->reflect({padded(m), a.data(), ld_, v, w, next, image});
    std::fill(image + m, image + padded(m), 0.0);
    scaled(m, -0.5 * dot(m, next, image), next, image, true);
    std::swap(v, next);
    std::swap(w, image);
  }
  const double bound = diagonal_.cwiseAbs().maxCoeff() + 2 * beside_.cwiseAbs().maxCoeff();
  radius_ = bound > 0 ? std::ldexp(2.0, std::ilogb(bound)) : 0;
  if (bound > 0) {
    diagonal_ /= radius_;
    beside_ /= radius_;
  }
}

// Lanes that would idle cut each interval in more places.
Vector Tridiagonal::bisect(Index first, Index count) const {
  const Index cuts = count <= 4 ? 7 : count <= 10 ? 3 : 1;
  const Vector squares = beside_.cwiseAbs2();
  Vector low = Vector::Constant(count, -1), shifts = Vector::Zero(padded(count * cuts));
  Vector counts(shifts.size());
  for (double step = 2.0 / (cuts + 1); step * (cuts + 1) > epsilon / 8; step /= cuts + 1) {
    if (n_ > watched_order) team_.check_cancelled();
    for (Index j = 0; j < count; ++j) {
      for (Index c = 0; c < cuts; ++c) shifts(j * cuts + c) = low(j) + (c + 1) * step;
    }
    kernels->solvers->count_below(n_, diagonal_.data(), squares.data(), shifts.size(),
                                  shifts.data(), counts.data());
    for (Index j = 0; j < count; ++j) {
      const Index n_below = n_ - 1 - (first + j);
      for (Index c = j * cuts; c < (j + 1) * cuts; ++c) {
        low(j) = counts(c) <= n_below ? shifts(c) : low(j);
      }
    }
  }
  return low;
}

// A vector errs towards another by epsilon over the distance of their eigenvalues. Only those of
// a cluster need therefore be kept apart while iterating, and one orthonormalisation does the rest.
Matrix Tridiagonal::inverse_iteration(const Vector& values) const {
  constexpr double cluster_width = 1e-10;
  const Index count = values.size();
  // A task takes 16 vectors, and more where that would split a cluster.
  std::vector<Index> bounds{0};
  for (Index j = 1; j < count; ++j) {
    if (j >= bounds.back() + 16 && values(j - 1) > values(j) + cluster_width) bounds.push_back(j);
  }
  bounds.push_back(count);
  Matrix vectors = Random(0).centred(n_, count);
  team_.run(std::ssize(bounds) - 1, row_work * n_ * count, [&](Index task) {
    Vector overlap(count);
    double shift = 2;
    for (Index j = bounds[task], first_close = j; j < bounds[task + 1]; ++j) {
      if (n_ > watched_order) team_.check_cancelled();
      // Equal shifts would favour one direction of a repeated eigenvalue.
      shift = std::min(values(j), shift - 4 * epsilon);
      while (values(first_close) > values(j) + cluster_width) ++first_close;
      const Index n_close = j - first_close;
      const auto close = vectors.middleCols(first_close, n_close);
      const ShiftedSystem system(diagonal_, beside_, shift);
      auto x = vectors.col(j);
      for (int step = 0; step < (n_close > 0 ? 3 : 2); ++step) {
        system.solve(x.data());
        for (int pass = 0; pass < 2 && n_close > 0; ++pass) {
          cross_multiply(close, x, overlap.head(n_close));
          overlap = -overlap;
          multiply(close, overlap.head(n_close), x, true);
        }
        x *= 1 / std::sqrt(dot(n_, x.data(), x.data()));
      }
    }
  });
  orthonormalize(vectors, team_);
  return vectors;
}

double Tridiagonal::typical_residual(const Vector& values, const Matrix& vectors) const {
  Matrix residuals = diagonal_.asDiagonal() * vectors - vectors * values.asDiagonal();
  residuals.topRows(n_ - 1) += beside_.tail(n_ - 1).asDiagonal() * vectors.bottomRows(n_ - 1);
  residuals.bottomRows(n_ - 1) += beside_.tail(n_ - 1).asDiagonal() * vectors.topRows(n_ - 1);
  return std::sqrt(inner(residuals, residuals) / values.size());
}

Spectrum Tridiagonal::leading(Index count) const {
  constexpr Index group = 32;
  Vector values(count);
  team_.run(ceil_div(count, group), row_work * n_ * count, [&](Index task) {
    const Index first = task * group, n_own = std::min(group, count - first);
    values.segment(first, n_own) = bisect(first, n_own);
  });
  // Groups bisect to different last digits, which must not upset the order.
  std::sort(values.begin(), values.end(), std::greater{});
  Matrix vectors = inverse_iteration(values);
  // Inverse iteration can fail within a large cluster of nearly equal eigenvalues.
  if (!(typical_residual(values, vectors) < 100 * epsilon)) {
    Matrix whole = diagonal_.asDiagonal();
    whole.diagonal(-1) = whole.diagonal(1) = beside_.tail(n_ - 1);
    vectors = symmetric_eigen(whole).vectors.leftCols(count);
  }
  reflect_back(reflections_.topLeftCorner(n_, n_), vectors, team_);
  scale_columns(vectors, column_signs(vectors));
  return {size_ * (radius_ * values), std::move(vectors)};
}

}  // namespace

std::pair<double, double> spectrum_ends(const MatrixView& symmetric, Index count, Team& team) {
  const Tridiagonal form(symmetric, team);
  return {form.leading_sum(count), form.smallest_value()};
}

// The whole spectrum of a small matrix comes sooner.
Spectrum leading_spectrum(const MatrixView& symmetric, Index count, Team& team) {
  if (symmetric.rows() > 12 + 2 * count || symmetric.rows() > 40) {
    return Tridiagonal(symmetric, team).leading(count);
  }
  const Spectrum all = symmetric_eigen(symmetric);
  return {all.values.head(count), all.vectors.leftCols(count)};
}

}  // namespace lsfast
