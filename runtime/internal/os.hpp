#pragma once

#include <tutti/error.hpp>

#include <cerrno>
#include <string>
#include <utility>

namespace tutti::detail {

/// Owns a file descriptor.
class unique_fd {
public:
  unique_fd() = default;
  explicit unique_fd(int fd) : fd_(fd) {}
  unique_fd(unique_fd&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
  unique_fd& operator=(unique_fd other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  ~unique_fd();

  int get() const { return fd_; }
  explicit operator bool() const { return fd_ >= 0; }

private:
  int fd_ = -1;
};

/// The system's words for an `errno` value.
std::string errno_text(int number = errno);

/// Whether an `errno` value says that this process or its host has run out of something.
bool is_shortage(int number);

/// A failed system call, for `return os_failure("open a socket");`.
tl::unexpected<error> os_failure(const char* operation, int number = errno);

/// Bytes from the kernel's generator, fit for secrets.
std::string random_bytes(std::size_t count);

std::string host_name();

/// Processes that have both of these in common are on one host.
std::string kernel_identity();
std::string network_identity();

} // namespace tutti::detail
