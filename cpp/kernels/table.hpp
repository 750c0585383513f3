// The inner loops as a table of plain functions. Each CPU level compiles its own table; the
// solvers compile once and call through the one chosen at import. Matrices are column-major.
#pragma once

#include <cstddef>

namespace lsfast {

using Index = std::ptrdiff_t;

// Memory that the caller reads next: `runs` stretches of `bytes`, `stride` bytes apart.
// A product prefetches it at an even pace, so that loading overlaps arithmetic.
struct Ahead {
  const char* start = nullptr;
  Index bytes = 0;
  Index runs = 0;
  Index stride = 0;

  // From begin / whole to end / whole of it, for several products to share the work.
  Ahead part(Index begin, Index end, Index whole) const {
    Ahead piece = *this;
    Index& count = runs > 1 ? piece.runs : piece.bytes;
    const Index first = count * begin / whole;
    piece.start += first * (runs > 1 ? stride : 1);
    count = count * end / whole - first;
    return piece;
  }
};

// Arguments of a product whose result c is m x n, with inner dimension k.
template <class T, class A = T>
struct Product {
  Index m, n, k;
  const A* a;
  Index lda;
  const T* b;
  Index ldb;
  T* c;
  Index ldc;
  bool accumulate = false;
  Ahead ahead = {};
};

template <class T>
struct ProductKernels {
  void (*a_b)(const Product<T>&);   // c = a b,  in vectors along m
  void (*a_bt)(const Product<T>&);  // c = a b', in vectors along m
  void (*at_b)(const Product<T>&);  // c = a' b, in vectors along k
  // to = from, or to += from
  void (*widen)(Index m, Index n, const T* from, Index ld_from, double* to, Index ld_to,
                bool accumulate);
  // to = from diag(scales), or to += that; null scales are ones.
  void (*scale_columns)(Index m, Index n, const double* from, Index ld_from, const double* scales,
                        T* to, Index ld_to, bool accumulate);
};

enum class Scalar { b1, i1, u1, i2, u2, i4, u4, i8, u8, f2, f4, f8, long_double };

// A stretch of a block's rows whose cells lie at one stride in the array.
struct Run {
  Index offset, row, length;
};

// Where a block lies in a strided array, in bytes: row `run.row + i` of column j is at
// base + columns[j] + run.offset + i * stride.
struct Gather {
  const char* base;
  const Index* columns;
  Index n_columns;
  const Run* runs;
  Index n_runs;
  Index stride;
};

// What a pass sees in a cell with value z and model value m.
enum class Reading {
  values,     // z, or 0 if missing
  observed,   // 1, or 0 if missing
  residuals,  // z - m, or 0 if missing
  imputed,    // m + gain (z - m), or m if missing
};

struct Scan {
  double sum_squares = 0;
  double max_abs = 0;
  Index n_missing = 0;

  Scan& operator+=(const Scan& part) {
    sum_squares += part.sum_squares;
    max_abs = max_abs < part.max_abs ? part.max_abs : max_abs;
    n_missing += part.n_missing;
    return *this;
  }
};

// In the imputed reading, a cell is trusted wholly if its weight is at least this share of the
// mean. A larger weight would only magnify the model's error there.
inline constexpr double trusted_weight = 0.03;

// An m x n block of values with their weights. Its reading is written over the model in `out`.
struct WeightedBlock {
  Reading reading;
  bool squared;
  double gain;
  Index m, n;
  const double* values;
  Index ld_values;
  const double* weights;
  Index ld_weights;
  double weight_unit;
  double* out;
  Index ld;
};

// to = (from - shift) * unit + offset on an m x n block, with one of each per variable. Unless
// null, `sums` and `squares` gain each variable's sum and sum of squares.
struct Standardize {
  Index m, n;
  const double* from;
  Index ld_from;
  double* to;
  Index ld_to;
  bool variables_in_rows;
  const double *shift, *unit, *offset;
  double *sums, *squares;
};

struct BatchKernels;
struct SolverKernels;
struct SparseKernels;

struct Kernels {
  ProductKernels<float> f32;
  ProductKernels<double> f64;
  // In float64, with `a` stored as float32.
  void (*mixed_a_b)(const Product<double, float>&);
  void (*mixed_at_b)(const Product<double, float>&);
  // out[j] = a_j' b_j
  void (*column_dots)(Index m, Index n, const double* a, Index lda, const double* b, Index ldb,
                      double* out);

  // Blocks of doubles, in which NaN marks a missing cell.
  void (*load)(const Gather&, Scalar, bool byte_swapped, double unit, double* block, Index ld);
  void (*subtract)(const Gather&, double* block, Index ld);
  void (*multiply)(const Gather&, double* block, Index ld);
  void (*hide)(const Gather&, bool where, double* block, Index ld);
  void (*scan)(Index m, Index n, const double* block, Index ld, Scan&);
  // Writes the reading of `block` over `model`, and returns the sum of its squares.
  double (*read_as)(Reading, double gain, Index m, Index n, const double* block, Index ld,
                    double* model, Index ld_model);
  // Adds to the scan. Returns false if an observed cell has a negative or non-finite weight.
  bool (*read_weighted)(const WeightedBlock&, Scan&);
  void (*standardize)(const Standardize&);

  const SolverKernels* solvers;
  const BatchKernels* batches;
  const SparseKernels* sparse;
};

// The table in use. Set once, at import.
inline const Kernels* kernels = nullptr;

}  // namespace lsfast
