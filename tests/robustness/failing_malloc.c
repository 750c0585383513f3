// Preloaded in place of glibc's malloc, to refuse one allocation of the watched libraries.
#include <stddef.h>
#include <stdint.h>

void* __libc_malloc(size_t size);
void* __libc_realloc(void* block, size_t size);

// The number of allocations to grant before the refusal, and negative after it.
long countdown = -1;
// Where the code of each library starts and ends.
uintptr_t watched[2][2];

static int is_refused(void* caller) {
  for (int i = 0; i < 2 && countdown >= 0; ++i) {
    if (watched[i][0] <= (uintptr_t)caller && (uintptr_t)caller < watched[i][1]) {
      return countdown-- == 0;
    }
  }
  return 0;
}

void* malloc(size_t size) {
  return is_refused(__builtin_return_address(0)) ? NULL : __libc_malloc(size);
}

void* realloc(void* block, size_t size) {
  return is_refused(__builtin_return_address(0)) ? NULL : __libc_realloc(block, size);
}
