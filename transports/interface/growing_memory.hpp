#pragma once

#include "runtime/base/os.hpp"

#include <map>
#include <memory>

#include <sys/mman.h>

namespace tutti::detail {

/// Shared memory that starts as zeros and has no end. Each holder maps the pieces that it needs.
class growing_memory {
public:
  virtual ~growing_memory() = default;

  /// All holders must cut the memory into the same pieces, of whole pages.
  virtual result<std::shared_ptr<std::byte>> map(std::uint64_t offset, std::size_t size) = 0;
};

/// Growing memory whose holders are all in this process.
class growing_memory_in_process final : public growing_memory {
public:
  result<std::shared_ptr<std::byte>> map(std::uint64_t offset, std::size_t size) override {
    std::shared_ptr<std::byte>& piece = pieces_[offset];
    if (piece)
      return piece;
    void* start = ::mmap(nullptr, size, PROT_READ | PROT_WRITE,
                         MAP_SHARED | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (start == MAP_FAILED)
      return os_failure("map memory");
    piece.reset(static_cast<std::byte*>(start), [size](void* at) { ::munmap(at, size); });
    return piece;
  }

private:
  std::map<std::uint64_t, std::shared_ptr<std::byte>> pieces_;
};

} // namespace tutti::detail
