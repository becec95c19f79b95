#pragma once

// The rows of one-sided access. Rank 0 works on memory that the library has allocated for rank 1.

#include "payload.hpp"

#include <concepts>

namespace bench {

/// A window of the library under test. All ranks make it together, with
/// `net.allocate_window(bytes)`, and destroy it together.
template <class T>
concept memory_window = requires(T& target, std::span<std::byte> bytes) {
  /// This rank's own memory.
  { target.memory() } -> std::same_as<std::span<std::byte>>;
  /// Both return once the data is at its destination.
  target.put(bytes);
  target.get(bytes);
  /// A barrier that also orders accesses to the memory.
  target.synchronise();
};

template <memory_window Window>
class put_row {
public:
  static constexpr int operations = 1;

  put_row(Window& target, std::size_t bytes) : target_(target), memory_(1, bytes) {}

  template <coverage Cover>
  void step(auto& net, std::uint64_t serial) {
    if (net.rank() == 0) {
      write_message<Cover>(memory_[0], serial);
      target_.put(memory_[0]);
    }
    if constexpr (Cover == coverage::whole) {
      target_.synchronise();
      if (net.rank() == 1)
        check_message<Cover>(target_.memory(), serial);
      target_.synchronise();
    }
  }

private:
  Window& target_;
  buffers<> memory_;
};

template <memory_window Window>
class get_row {
public:
  static constexpr int operations = 1;

  get_row(Window& target, std::size_t bytes) : target_(target), memory_(1, bytes) {}

  template <coverage Cover>
  void step(auto& net, std::uint64_t serial) {
    if constexpr (Cover == coverage::whole) {
      target_.synchronise();
      if (net.rank() == 1)
        write_message<Cover>(target_.memory(), serial);
      target_.synchronise();
      written_ = serial;
    }
    if (net.rank() != 0)
      return;
    const auto checked = Cover == coverage::whole
                             ? memory_[0]
                             : memory_[0].first(std::min<std::size_t>(memory_[0].size(), 8));
    write_message<Cover>(checked, written_ + 1);
    target_.get(memory_[0]);
    check_message<Cover>(checked, written_);
  }

private:
  Window& target_;
  buffers<> memory_;
  std::uint64_t written_ = 0;
};

} // namespace bench
