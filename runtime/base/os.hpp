#pragma once

#include <tutti/error.hpp>

#include <cerrno>
#include <cstdint>
#include <span>
#include <string>
#include <utility>

namespace tutti::detail {

/// Owns a file descriptor. Once the process has started a node, a child that it forks loses all of
/// these: see `forks.hpp`.
class unique_fd {
public:
  unique_fd() = default;

  /// Takes over `fd`, which may get another number: see `move_out_of_the_way`. If no number is
  /// left, the result is empty and `errno` says so.
  explicit unique_fd(int fd);

  unique_fd(unique_fd&& other) noexcept
      : fd_(std::exchange(other.fd_, -1)), generation_(other.generation_) {}
  unique_fd& operator=(unique_fd other) noexcept {
    std::swap(fd_, other.fd_);
    std::swap(generation_, other.generation_);
    return *this;
  }
  ~unique_fd();

  int get() const { return fd_; }
  explicit operator bool() const { return fd_ >= 0; }

private:
  int fd_ = -1;
  /// The `fork_generation` of the process that opened the descriptor.
  unsigned generation_ = 0;
};

/// The system's words for an `errno` value.
std::string errno_text(int number = errno);

/// Whether an `errno` value says that this process or its host has run out of something.
bool is_shortage(int number);

/// A failed system call, for `return os_failure("open a socket");`. A shortage is
/// `errc::out_of_resources`, and names the resource and the limit that governs it.
tl::unexpected<error> os_failure(const char* operation, int number = errno);

/// The same for a thread that could not be started, with the number from its `std::system_error`.
tl::unexpected<error> thread_failure(const char* operation, int number);

/// Frees the pages of a memory file that lie wholly within `mapped`. In every process they read as
/// zeros afterwards.
void release_shared_pages(std::span<std::byte> mapped);

/// Takes the page faults that writing to `mapped` would, in one call. Linux has that since 5.14.
void populate_pages(std::span<std::byte> mapped);

std::size_t page_size();

/// Bytes from the kernel's generator, fit for secrets.
std::string random_bytes(std::size_t count);
std::uint64_t random_number();

std::string host_name();

/// Name this boot of the kernel, and the network namespace. Processes that agree in both are on one
/// host.
std::string kernel_identity();
std::string network_identity();

} // namespace tutti::detail
