#pragma once

#include "runtime/settings/collective_rules.hpp"

#include <vector>

namespace tutti::detail {

/// One collective as one rank sees it. A schedule depends on nothing else.
struct problem {
  /// In a call between two groups, the root as its own group sees it.
  static constexpr int own_root = -2;
  static constexpr int bystander = -3;

  collective_kind kind{};
  bool in_place = false;
  int self = 0;
  int ranks = 1;
  /// The size of the other group, if there is one. Its ranks are numbered on from `ranks`.
  int remote = 0;
  int root = 0;
  /// The size of the data in bytes, or of the largest part if the data has parts.
  std::uint64_t size = 0;
  std::uint64_t element_size = 1;

  friend bool operator==(const problem&, const problem&) = default;
};

// A buffer in parts has one part for each rank. Any other buffer counts as its own part 0.

constexpr bool parts_vary(collective_kind kind) {
  return kind >= collective_kind::gatherv;
}

/// Whether parts vary, but every rank knows the sizes of all.
constexpr bool all_know_parts(collective_kind kind) {
  return kind == collective_kind::allgatherv || kind == collective_kind::reduce_scatterv;
}

constexpr bool is_scan(collective_kind kind) {
  return kind == collective_kind::scan || kind == collective_kind::exscan;
}

constexpr collective_kind with_varying_parts(collective_kind kind) {
  constexpr auto offset = index_of(collective_kind::gatherv) - index_of(collective_kind::gather);
  return parts_vary(kind) ? kind : static_cast<collective_kind>(index_of(kind) + offset);
}

constexpr bool input_has_parts(collective_kind kind) {
  using enum collective_kind;
  return kind == scatter || kind == alltoall || kind == reduce_scatter || kind == scatterv ||
         kind == alltoallv || kind == reduce_scatterv;
}

constexpr bool output_has_parts(collective_kind kind) {
  using enum collective_kind;
  return kind == gather || kind == allgather || kind == alltoall || kind == gatherv ||
         kind == allgatherv || kind == alltoallv;
}

/// The memory that a schedule can name.
enum class area : std::uint8_t {
  input,
  output,
  /// Lasts while one schedule runs.
  scratch,
  /// Passes data from one stage to the next.
  carry,
  /// For an output that is not wanted.
  none,
};

/// Some bytes, named without their address.
struct piece {
  struct origin {
    area in = area::scratch;
    int part = 0;

    friend bool operator==(origin, origin) = default;
  };

  /// The buffer and part that the bytes lie in.
  origin of;
  /// Where parts vary, `size` is only a bound, and the piece is as long as the part `gauge`.
  /// If that is scratch, the piece holds padded parts, and has its full size.
  origin gauge;
  std::uint64_t offset = 0;
  std::uint64_t size = 0;

  piece slice(std::uint64_t start, std::uint64_t length) const {
    return {of, gauge, offset + start, length};
  }

  piece as_long_as(const piece& other) const { return {of, other.gauge, offset, other.size}; }
};

/// One rank's work on one fragment, as a graph of tasks. It holds no address, so it can be reused.
struct schedule {
  enum class action : std::uint8_t { send, receive, reduce, copy };

  using task_id = std::uint32_t;

  struct task {
    action what;
    int peer = 0;
    /// The nth send to a peer meets that peer's nth receive from us.
    std::uint32_t ordinal = 0;
    std::uint32_t dependencies = 0;
    /// What is written, or what is sent.
    piece target;
    piece left;
    piece right;
    std::vector<task_id> successors;
  };

  std::vector<task> tasks;
  /// The tasks without dependencies.
  std::vector<task_id> roots;
  std::uint64_t scratch_size = 0;
};

} // namespace tutti::detail
