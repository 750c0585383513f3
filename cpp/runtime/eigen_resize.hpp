// Eigen's resize frees the old cells before it allocates the new. If that throws std::bad_alloc,
// the matrix keeps the freed pointer and its destructor frees it again. This overload is a better
// match than Eigen's own for those calls, and also clears the pointer. It has to be declared
// before Eigen, so the build puts it first in every file.
#pragma once

#include <cstddef>

namespace Eigen::internal {

template <class T, bool Align>
void conditional_aligned_delete_auto(T* cells, std::size_t size);

template <class T, bool Align>
void conditional_aligned_delete_auto(T*& cells, std::ptrdiff_t size) {
  conditional_aligned_delete_auto<T, Align>(cells, static_cast<std::size_t>(size));
  cells = nullptr;
}

}  // namespace Eigen::internal
