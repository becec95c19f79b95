#pragma once

#include "actors/core/operation.hpp"
#include "collectives/algorithms/schedule.hpp"
#include "collectives/engine/call_id.hpp"
#include "collectives/engine/rank_table.hpp"
#include "collectives/engine/signature.hpp"

#include <tutti/reducer.hpp>

#include <list>
#include <set>

namespace tutti::detail {

struct call_route;

/// Whether some ranks only give data, and need not wait for those that take it.
constexpr bool flows_one_way(collective_kind kind) {
  using enum collective_kind;
  return kind == broadcast || kind == scatter || kind == reduce || kind == gather ||
         is_scan(kind) || kind == scatterv || kind == gatherv;
}

/// Everything that the route of a call depends on.
struct call_shape {
  signature agreed;
  problem task;
  /// Whether the call skips providers and banks, and goes as messages, one fragment at a time.
  bool direct = false;
  /// Whether the algorithm must be one for which it does not matter which rank comes first.
  bool any_first = false;
  /// Whether the call is one of a communicator's first, which go as messages.
  bool early = false;

  friend bool operator==(const call_shape&, const call_shape&) = default;
};

/// A call's input or output.
struct buffer_parts {
  /// Part 0, if all parts are alike. The others follow it in memory.
  region first;
  const region* each = nullptr;

  region operator[](int part) const {
    return each != nullptr ? each[part] : first.slice(part * first.size, first.size);
  }
};

/// Memory for the regions of a buffer whose parts vary.
class part_regions {
public:
  part_regions() = default;
  part_regions(part_regions&& other) noexcept
      : first_(other.first_), bytes_(std::exchange(other.bytes_, 0)) {}
  ~part_regions() {
    if (bytes_ != 0)
      block_cache::free(first_, bytes_);
  }

  /// Call it once. The regions are left for the caller to fill.
  region* allocate(std::size_t count) {
    first_ = static_cast<region*>(block_cache::allocate(count * sizeof(region)));
    bytes_ = count * sizeof(region);
    return first_;
  }

private:
  region* first_ = nullptr;
  std::size_t bytes_ = 0;
};

/// A caller's arguments, once they have been checked.
struct call_arguments {
  call_shape shape;
  buffer_parts input;
  buffer_parts output;
  reduction how;
  /// Those of the input, and those of the output.
  std::array<part_regions, 2> parts;
};

/// One call of a collective. Its `data` has a size only if the call borrows memory.
struct collective : operation, call_arguments {
  /// What only a few calls need, kept apart so that a call stays small.
  struct extras : pooled {
    std::unique_ptr<holder> input_owner;
    std::list<layout> layouts;
    /// The ranks that take part, if they are not the communicator's.
    team members;
  };

  /// A keyed call that takes banks is first announced to rank 0, which gives it its turn.
  enum class phase : std::uint8_t { announcing, awaiting_turn, running };

  explicit collective(node_context& poller)
      : operation(poller, operation_kind::collective, traffic::collective,
                  {.peer = envelope::any_peer}) {}

  collective(node_context& poller, call_arguments&& checked)
      : operation(poller, operation_kind::collective, traffic::collective,
                  {.peer = envelope::any_peer}),
        call_arguments(std::move(checked)) {}

  std::string describe() const override { return std::string{name_of(shape.task.kind)}; }

  /// Ends the call, once all its fragments have come back.
  virtual void conclude() { succeed(); }

  /// Runs just before the call fails because the communicator's collectives have ended.
  virtual void give_up() {}

  extras& keep() {
    if (!kept)
      kept = std::make_unique_for_overwrite<extras>();
    return *kept;
  }

  bool keyed() const { return name.of() == call_id::series::by_key; }

  call_id name;
  std::unique_ptr<extras> kept;

  // Only the dispatcher uses these.
  call_route* route = nullptr;
  std::uint64_t dispatched = 0;
  std::uint32_t fragments_made = 0;
  std::uint32_t fragments_out = 0;
  phase now = phase::running;
};

static_assert(block_cache::class_of(sizeof(collective)) < block_cache::size_classes);

/// Why a communicator's collectives have ended for good.
struct collective_failure {
  fault why;
  process_id culprit;
};

collective_failure mismatch_with(node_context& node, process_id peer, signature theirs,
                                 signature ours);

/// The failure for an operation with `peer` that ended with `why`.
collective_failure loss_of(node_context& node, process_id peer, const error& why);

constexpr bool is_loss(errc code) {
  return code == errc::peer_died || code == errc::peer_left || code == errc::unreachable;
}

collective_failure deadline_passed(const node_context& node,
                                   const std::set<process_id>& waited_for);

/// The failure for what is pending when the node stops.
collective_failure stopped_during(const node_context& node, const char* what);

inline constexpr const char* contexts_used_up =
    "this process has made 2^32 communicators, and their numbers are never reused";

} // namespace tutti::detail
