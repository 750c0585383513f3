// The passes over a table of categories. None forms the indicator matrix.
#include <cmath>
#include <cstdint>
#include <stdexcept>

#include "source/table/table_source.hpp"

namespace lsfast {
namespace {

constexpr Index block_cells = 8192;
constexpr Index most_tasks = 32;

// Looks up the codes of one column.
class CategoryOf {
 public:
  CategoryOf(const Coding& coding, Index column)
      : lowest_(coding.lowest[column]),
        n_codes_(coding.starts[column + 1] - coding.starts[column]),
        categories_(coding.categories.data() + coding.starts[column]) {}

  int operator()(double cell) const {
    const double code = cell - lowest_;
    if (code >= 0 && code < n_codes_) return categories_[static_cast<Index>(code)];
    if (std::isnan(code)) return -1;
    throw std::invalid_argument("a code is out of range");
  }

 private:
  const double lowest_, n_codes_;
  const int* const categories_;
};

double weight_of(const Matrix& row_weights, Index row) {
  return row_weights.cols() > 0 ? row_weights(row, 0) : 1;
}

// Two-way tables are counted so many rows at a time, which a cell of 16 bits can hold.
constexpr Index tallied_rows = 1 << 15;
// The table of two bundles with so many joint answers each stays in the first cache.
constexpr Index most_joint_answers = 144;
constexpr Index most_weighted_joint_answers = 64;

// Adjacent variables whose answers make one joint answer, with a digit for each. One table of two
// bundles holds the tables of all pairs between them, at one addition per row.
struct Bundle {
  // A variable's digit is 0 for a missing answer, and otherwise counts its categories from 1.
  void add(const std::vector<int>& own) {
    const Index before = size();
    for (const int category : own) {
      for (Index joint = 0; joint < before; ++joint) {
        members.push_back(members[joint]);
        members.back().push_back(std::ssize(categories));
      }
      categories.push_back(category);
    }
  }

  Index size() const { return std::ssize(members); }

  std::vector<int> categories;
  // For each joint answer, the places in `categories` of the answers that make it up.
  std::vector<std::vector<Index>> members{{}};
};

// The bundles of a table, and what each category adds to the joint answer of its bundle.
struct Bundling {
  Bundling(const Coding& coding, Index largest) : digits(coding.n_categories + 1) {
    for (Index j = 0; j < coding.lowest.size(); ++j) {
      std::vector<int> own(coding.categories.data() + coding.starts[j],
                           coding.categories.data() + coding.starts[j + 1]);
      std::erase_if(own, [](int category) { return category < 0; });
      std::ranges::sort(own);
      own.erase(std::unique(own.begin(), own.end()), own.end());
      if (own.size() > UINT8_MAX) throw std::invalid_argument("a variable has too many categories");
      if (bundles.empty() || bundles.back().size() * (1 + std::ssize(own)) > largest) {
        bundles.emplace_back();
      }
      for (Index digit = 1; digit <= std::ssize(own); ++digit) {
        digits[1 + own[digit - 1]] = static_cast<std::uint8_t>(digit * bundles.back().size());
      }
      bundles.back().add(own);
      owners.push_back(std::ssize(bundles) - 1);
    }
  }

  std::vector<Bundle> bundles;
  std::vector<Index> owners;         // the bundle of each variable
  std::vector<std::uint8_t> digits;  // for a missing answer, and then for each category
};

// Adds the tables of the pairs between two bundles, from their joint answers in `count` rows.
template <class Weight>
void tally(const Bundle& down, const std::uint8_t* down_answers, const Bundle& across,
           const std::uint8_t* across_answers, Index count, Weight weight, Matrix& tables) {
  using Cell = decltype(weight(0));
  const Index height = down.size();
  Eigen::MatrixX<Cell> joint = Eigen::MatrixX<Cell>::Zero(height, across.size());
  Cell* const cells = joint.data();
#pragma GCC unroll 4
  for (Index i = 0; i < count; ++i)
    cells[down_answers[i] + height * across_answers[i]] += weight(i);
  // The joint answers are taken apart on one side, and then on the other.
  Eigen::MatrixX<Cell> by_category = Eigen::MatrixX<Cell>::Zero(height, across.categories.size());
  for (Index b = 0; b < across.size(); ++b) {
    for (const Index place : across.members[b]) {
      Cell* const sums = &by_category(0, place);
      for (Index a = 0; a < height; ++a) sums[a] += cells[a + height * b];
    }
  }
  for (Index place = 0; place < by_category.cols(); ++place) {
    double* const column = &tables(0, across.categories[place]);
    for (Index a = 0; a < height; ++a) {
      for (const Index other : down.members[a])
        column[down.categories[other]] += by_category(a, place);
    }
  }
}

// Points are worked on a few dimensions at a time, in registers.
using Piece = Eigen::Array4d;
constexpr Index piece = Piece::SizeAtCompileTime;

// A column for each row of y, padded to whole pieces.
Matrix as_points(const Matrix& y) {
  Matrix points = Matrix::Zero(ceil_div(y.cols(), piece) * piece, y.rows());
  points.topRows(y.cols()) = y.transpose();
  return points;
}

// The mean of some columns of `points`, from dimension `first` on; NaN if there are none.
Piece mean_of(const Matrix& points, Index first, const int* columns, Index count) {
  Piece sum = Piece::Zero();
  for (Index j = 0; j < count; ++j) sum += Piece::Map(&points(first, columns[j]));
  return sum / static_cast<double>(count);
}

}  // namespace

template <class Body>
void TableSource::for_each_answer(const Coding& coding, Index n_tasks, double row_work,
                                  Body body) const {
  const Partition blocks(n_rows, std::max<Index>(block_cells / n_columns, 16), 8);
  team_.run(n_tasks, 8 * row_work * n_rows, [&](Index task) {
    std::vector<int> categories(blocks.step * n_columns), n_answers(blocks.step);
    const Range mine = share_of(blocks.count(), task, n_tasks);
    for (Index b = mine.begin; b < mine.end; ++b) {
      team_.check_cancelled();
      const Matrix codes = rows(blocks[b].begin, 1, blocks[b].size());
      std::ranges::fill(n_answers, 0);
      for (Index j = 0; j < n_columns; ++j) {
        const CategoryOf category_of(coding, j);
        for (Index i = 0; i < codes.rows(); ++i) {
          const int category = category_of(codes(i, j));
          categories[i * n_columns + n_answers[i]] = category;
          n_answers[i] += category >= 0;
        }
      }
      for (Index i = 0; i < codes.rows(); ++i) {
        body(task, blocks[b].begin + i, &categories[i * n_columns], Index{n_answers[i]});
      }
    }
  });
}

// Calls body(sums, row, categories, n_answers) for each row, where `sums` has a column per
// category.
template <class Body>
Matrix TableSource::sum_over_answers(const Coding& coding, Index height, double row_work,
                                     Body body) const {
  // A task must do far more work than it takes to clear its sums and add them in.
  const double worthwhile = row_work * n_rows / (16.0 * height * coding.n_categories + 1e5);
  std::vector<Matrix> parts(static_cast<Index>(std::clamp<double>(worthwhile, 1, most_tasks / 4)));
  for (Matrix& part : parts) part.setZero(height, coding.n_categories);
  for_each_answer(coding, std::ssize(parts), row_work,
                  [&](Index task, Index row, const int* categories, Index count) {
                    body(parts[task], row, categories, count);
                  });
  return sum_in_order(parts);
}

Matrix TableSource::category_sums(const Coding& coding, const Matrix& x) const {
  const auto add = [&](Matrix& sums, Index row, const int* categories, Index count) {
    for (Index j = 0; j < count; ++j) ++sums(0, categories[j]);
    for (Index l = 0; l < x.cols(); ++l) {
      for (Index j = 0; j < count; ++j) sums(1 + l, categories[j]) += x(row, l);
    }
  };
  return sum_over_answers(coding, 1 + x.cols(), n_columns * (2.0 + x.cols()), add).transpose();
}

Matrix TableSource::shared_answers(const Coding& coding, const Matrix& weights) const {
  Scaling as_stored = Scaling::Zero(n_columns, 3);
  as_stored.col(unit_column).setOnes();
  const Partition blocks(n_columns, std::max<Index>(block_cells / n_rows, 8), 8);
  std::vector<Matrix> parts(std::min(blocks.count(), most_tasks / 4));
  team_.run(std::ssize(parts), 1.0 * n_rows * n_rows * n_columns, [&](Index task) {
    Matrix& half = parts[task] = Matrix::Zero(n_rows, n_rows);
    // The rows of a category form a chain, from its last row back.
    std::vector<int> last(coding.n_categories, -1), previous(n_rows);
    const Range mine = share_of(blocks.count(), task, std::ssize(parts));
    for (Index b = mine.begin; b < mine.end; ++b) {
      team_.check_cancelled();
      const Slab slab = read({as_stored}, {0, n_rows}, blocks[b], Slot::cells);
      for (Index j = 0; j < blocks[b].size(); ++j) {
        const CategoryOf category_of(coding, blocks[b].begin + j);
        for (int i = 0; i < n_rows; ++i) {
          const int category = category_of(slab.transposed ? slab.cells(j, i) : slab.cells(i, j));
          if (category < 0) continue;
          const double weight = weights(category);
          previous[i] = std::exchange(last[category], i);
          half(i, i) += weight / 2;
          for (int l = previous[i]; l >= 0; l = previous[l]) half(l, i) += weight;
        }
      }
    }
  });
  const Matrix half = sum_in_order(parts);
  return half + half.transpose();
}

Matrix TableSource::two_way_tables(const Coding& coding, const Matrix& row_weights) const {
  // Taking a joint table apart must cost less than counting it.
  const auto worthwhile = static_cast<Index>(1.1 * std::sqrt(n_rows));
  const bool weighted = row_weights.cols() > 0;
  const Bundling bundling(
      coding, std::min(worthwhile, weighted ? most_weighted_joint_answers : most_joint_answers));
  const std::vector<Bundle>& bundles = bundling.bundles;
  const Index n_bundles = std::ssize(bundles);
  Matrix tables = Matrix::Zero(coding.n_categories, coding.n_categories);
  Eigen::MatrixX<std::uint8_t> answers;
  for (Index first = 0; first < n_rows; first += tallied_rows) {
    const Index count = std::min(tallied_rows, n_rows - first);
    answers.setZero(count, n_bundles);
    const Partition blocks(count, std::max<Index>(block_cells / n_columns, 64), 64);
    team_.run(blocks.count(), 16.0 * count * n_columns, [&](Index b) {
      const Matrix codes = rows(first + blocks[b].begin, 1, blocks[b].size());
      const std::uint8_t* const digits = bundling.digits.data() + 1;
      for (Index j = 0; j < n_columns; ++j) {
        const CategoryOf category_of(coding, j);
        const double* const column = &codes(0, j);
        std::uint8_t* const joint = &answers(blocks[b].begin, bundling.owners[j]);
        for (Index i = 0, end = codes.rows(); i < end; ++i)
          joint[i] += digits[category_of(column[i])];
      }
    });
    // Each task fills the columns of one bundle's categories, from the diagonal down.
    team_.run(n_bundles, 8.0 * count * n_bundles * n_bundles, [&](Index b) {
      for (Index a = b; a < n_bundles; ++a) {
        const auto add = [&](auto weight) {
          tally(bundles[a], &answers(0, a), bundles[b], &answers(0, b), count, weight, tables);
        };
        if (weighted) {
          add([own = &row_weights(first, 0)](Index i) { return own[i]; });
        } else {
          add([](Index) { return std::uint16_t{1}; });
        }
      }
    });
  }
  // A pair from two bundles has been counted on one side only.
  return tables.cwiseMax(tables.transpose());
}

Matrix TableSource::pair_counts(const Coding& coding, const Matrix& row_weights) const {
  // Each pair is counted once, and each category with itself by half, before the mirror is added.
  const auto add = [&](Matrix& counts, Index row, const int* categories, Index count) {
    const double weight = weight_of(row_weights, row) / static_cast<double>(count);
    for (Index j = 0; j < count; ++j) {
      double* column = &counts(0, categories[j]);
      for (Index l = 0; l < j; ++l) column[categories[l]] += weight;
      column[categories[j]] += weight / 2;
    }
  };
  const Matrix half =
      sum_over_answers(coding, coding.n_categories, 0.5 * n_columns * (n_columns + 4), add);
  return half + half.transpose();
}

Matrix TableSource::category_means(const Coding& coding, const Matrix& y) const {
  const Matrix points = as_points(y);
  Matrix means(n_rows, y.cols());
  const auto write = [&](Index, Index row, const int* categories, Index count) {
    for (Index first = 0; first < y.cols(); first += piece) {
      const Piece mean = mean_of(points, first, categories, count);
      for (Index l = first; l < std::min(first + piece, y.cols()); ++l)
        means(row, l) = mean(l - first);
    }
  };
  for_each_answer(coding, most_tasks, 1.0 * n_columns * y.cols(), write);
  return means;
}

Matrix TableSource::category_image(const Coding& coding, const Matrix& y,
                                   const Matrix& row_weights) const {
  const Matrix points = as_points(y);
  const Index height = points.rows();
  const auto add = [&](Matrix& sums, Index row, const int* categories, Index count) {
    for (Index first = 0; first < height; first += piece) {
      const Piece mean = mean_of(points, first, categories, count) * weight_of(row_weights, row);
      double* const start = &sums(first, 0);
      for (Index j = 0; j < count; ++j) Piece::Map(start + categories[j] * height) += mean;
    }
  };
  return sum_over_answers(coding, height, 4.0 * n_columns * height, add)
      .topRows(y.cols())
      .transpose();
}

}  // namespace lsfast
