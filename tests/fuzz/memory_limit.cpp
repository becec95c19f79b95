// A peer may announce a buffer of any legal size, and the receiver copes if it has no memory for
// that. A sanitizer would abort instead of throwing, so here arrays have a limit of their own.

#include <new>

namespace {

constexpr std::size_t largest_array = 32 << 20;

} // namespace

void* operator new[](std::size_t size) {
  return size <= largest_array ? ::operator new(size) : throw std::bad_alloc{};
}

void* operator new[](std::size_t size, const std::nothrow_t&) noexcept {
  return size <= largest_array ? ::operator new(size, std::nothrow) : nullptr;
}

void operator delete[](void* array) noexcept {
  ::operator delete(array);
}

void operator delete[](void* array, std::size_t) noexcept {
  ::operator delete(array);
}
