#pragma once

// Patterns of one-sided access. All ranks work at once, each on the memory of the rank to its
// right, or all on one counter of the root's.

#include "pattern.hpp"

namespace bench::patterns {

/// Who allocates a window's memory.
enum class memory_of : std::uint8_t { library, program };

/// A window that starts as zeros, and a buffer of the same size.
class window_row {
public:
  static constexpr int operations = 1;

  explicit window_row(const trial& at) : window_row(at, at.size) {}
  window_row(const trial& at, std::size_t bytes, memory_of owner = memory_of::library)
      : memory_(2, bytes), local_(memory_[0]), me_(at.net.rank()), left_(left_of(at.net)),
        right_(right_of(at.net)), base_(memory_[1].data()) {
    if (owner == memory_of::library)
      MPI_Win_allocate(whole_pages(bytes), 1, MPI_INFO_NULL, MPI_COMM_WORLD, &base_, &window_);
    else
      MPI_Win_create(base_, count(local_), 1, MPI_INFO_NULL, MPI_COMM_WORLD, &window_);
    between_steps([&] { std::ranges::fill(exposed(), std::byte{}); });
  }
  ~window_row() { MPI_Win_free(&window_); }

protected:
  std::span<std::byte> exposed() const { return {base_, local_.size()}; }

  std::uint64_t word(std::size_t index) const {
    std::uint64_t value = 0;
    std::memcpy(&value, base_ + index * sizeof value, sizeof value);
    return value;
  }

  void put(int to) {
    MPI_Put(local_.data(), count(local_), MPI_BYTE, to, 0, count(local_), MPI_BYTE, window_);
  }
  void get(int from) {
    MPI_Get(local_.data(), count(local_), MPI_BYTE, from, 0, count(local_), MPI_BYTE, window_);
  }

  void locked(int kind, int rank, auto access) {
    MPI_Win_lock(kind, rank, 0, window_);
    access();
    MPI_Win_unlock(rank, window_);
  }

  /// Lets each rank touch its own part of the window while no other does. No epoch may be open.
  void between_steps(auto access) {
    MPI_Barrier(MPI_COMM_WORLD);
    locked(MPI_LOCK_EXCLUSIVE, me_, access);
    MPI_Barrier(MPI_COMM_WORLD);
  }

  buffers<> memory_;
  std::span<std::byte> local_;
  int me_, left_, right_;
  std::byte* base_;
  MPI_Win window_ = MPI_WIN_NULL;
};

template <memory_of Owner>
struct fence_put_row : window_row {
  explicit fence_put_row(const trial& at) : window_row(at, at.size, Owner) {}

  template <coverage Cover>
  void step(const mpi_backend& net, std::uint64_t serial) {
    write_message<Cover>(local_, stamp(net, serial, me_));
    MPI_Win_fence(0, window_);
    put(right_);
    MPI_Win_fence(0, window_);
    check_message<Cover>(exposed(), stamp(net, serial, left_));
  }
};

struct lock_put_row : window_row {
  using window_row::window_row;

  template <coverage Cover>
  void step(const mpi_backend& net, std::uint64_t serial) {
    write_message<Cover>(local_, stamp(net, serial, me_));
    locked(MPI_LOCK_EXCLUSIVE, right_, [&] { put(right_); });
    if constexpr (Cover == coverage::whole)
      between_steps([&] { check_message<Cover>(exposed(), stamp(net, serial, left_)); });
  }
};

struct lock_get_row : window_row {
  explicit lock_get_row(const trial& at) : window_row(at) {
    between_steps([&] { write_message<coverage::whole>(exposed(), me_); });
  }

  template <coverage Cover>
  void step(const mpi_backend&, std::uint64_t) {
    const auto checked =
        Cover == coverage::whole ? local_ : local_.first(std::min<std::size_t>(local_.size(), 8));
    write_message<Cover>(checked, me_);
    locked(MPI_LOCK_SHARED, right_, [&] { get(right_); });
    check_message<Cover>(checked, right_);
  }
};

/// Every rank adds 1 to the root's counter, by reading and writing it under an exclusive lock.
struct lock_counter_row : window_row {
  explicit lock_counter_row(const trial& at) : window_row(at, sizeof(std::uint64_t)) {}

  template <coverage Cover>
  void step(const mpi_backend& net, std::uint64_t serial) {
    std::uint64_t value = 0;
    locked(MPI_LOCK_EXCLUSIVE, root, [&] {
      MPI_Get(&value, 1, MPI_UINT64_T, root, 0, 1, MPI_UINT64_T, window_);
      MPI_Win_flush(root, window_);
      ++value;
      MPI_Put(&value, 1, MPI_UINT64_T, root, 0, 1, MPI_UINT64_T, window_);
    });
    if constexpr (Cover == coverage::whole)
      between_steps([&] {
        expect_equal(word(0), me_ == root ? (serial + 1) * net.size() : 0, "a locked counter");
      });
  }
};

/// A window in one epoch of `MPI_Win_lock_all`.
class atomic_row : public window_row {
public:
  atomic_row(const trial& at, std::size_t bytes) : window_row(at, bytes) {
    MPI_Win_lock_all(0, window_);
  }
  ~atomic_row() { MPI_Win_unlock_all(window_); }

protected:
  /// Completes an addition, after which each of this rank's own words must be `total`.
  template <coverage Cover>
  void finish(int target, std::uint64_t total) {
    MPI_Win_flush(target, window_);
    if constexpr (Cover == coverage::whole) {
      MPI_Win_unlock_all(window_);
      between_steps([&] {
        for (std::size_t i = 0; i < local_.size() / sizeof total; ++i)
          expect_equal(word(i), total, "a word that was added to");
      });
      MPI_Win_lock_all(0, window_);
    }
  }
};

struct fetch_add_row : atomic_row {
  explicit fetch_add_row(const trial& at) : atomic_row(at, sizeof(std::uint64_t)) {}

  template <coverage Cover>
  void step(const mpi_backend& net, std::uint64_t serial) {
    const std::uint64_t one = 1;
    std::uint64_t before = 0;
    MPI_Fetch_and_op(&one, &before, MPI_UINT64_T, root, 0, MPI_SUM, window_);
    finish<Cover>(root, me_ == root ? (serial + 1) * net.size() : 0);
    if (before < least_) [[unlikely]]
      fail("a counter has gone backwards");
    least_ = before + 1;
  }

private:
  std::uint64_t least_ = 0;
};

/// Swaps 4 bytes, since Open MPI 4.1.4 crashes on 8. Each swap returns what the last one wrote.
struct compare_swap_row : atomic_row {
  explicit compare_swap_row(const trial& at) : atomic_row(at, sizeof(std::uint32_t)) {}

  template <coverage>
  void step(const mpi_backend&, std::uint64_t serial) {
    const auto last = static_cast<std::uint32_t>(serial);
    const std::uint32_t next = last + 1;
    std::uint32_t before = next;
    MPI_Compare_and_swap(&next, &last, &before, MPI_UINT32_T, right_, 0, window_);
    MPI_Win_flush(right_, window_);
    expect_equal(before, last, "a swapped word");
  }
};

struct accumulate_row : atomic_row {
  explicit accumulate_row(const trial& at) : atomic_row(at, at.size), ones_(at.size / 8, 1) {}

  template <coverage Cover>
  void step(const mpi_backend&, std::uint64_t serial) {
    MPI_Accumulate(ones_.data(), count(ones_), MPI_UINT64_T, right_, 0, count(ones_), MPI_UINT64_T,
                   MPI_SUM, window_);
    finish<Cover>(right_, serial + 1);
  }

private:
  std::vector<std::uint64_t> ones_;
};

inline constexpr pattern window_patterns[] = {
    {"fence_put", suffix::bytes, time_row<fence_put_row<memory_of::library>>},
    {"fence_put_created", suffix::bytes, time_row<fence_put_row<memory_of::program>>},
    {"lock_put", suffix::bytes, time_row<lock_put_row>},
    {"lock_get", suffix::bytes, time_row<lock_get_row>},
    {"lock_counter", suffix::none, time_row<lock_counter_row>},
    {"fetch_add", suffix::none, time_row<fetch_add_row>},
    {"compare_swap", suffix::none, time_row<compare_swap_row>},
    {"accumulate", suffix::words, time_row<accumulate_row>},
};

} // namespace bench::patterns
