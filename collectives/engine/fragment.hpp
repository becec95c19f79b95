#pragma once

#include "collectives/engine/banks.hpp"
#include "collectives/engine/collective.hpp"

namespace tutti::detail {

class bank_step;
class pinned_actor;
struct call_route;
struct fragment;
struct route_step;

/// A lane is a sequence of calls, the same on all ranks, with its own banks and turns. Keyed calls
/// have their own lane, since ranks do not agree on their order among the other calls.
enum class lane : std::uint8_t { in_order, by_key };
inline constexpr std::size_t lane_count = 2;

/// A stage's counters. The stage sends copies of them to its communicator, which reports them.
struct stage_counts {
  /// Which of the communicator's stages has counted.
  std::size_t stage = 0;
  /// The fragments that the stage has passed on.
  std::uint64_t fragments = 0;
  /// What only this kind of stage counts, in the order of its `counter_names`.
  std::array<std::uint64_t, 4> own{};

  /// A wider load of counters that have just changed would wait for them to reach the cache.
  stage_counts copy_by_field() const {
    return {stage, fragments, {own[0], own[1], own[2], own[3]}};
  }
};

/// A process that holds up a fragment of a call.
struct awaited_peer {
  call_id call;
  process_id peer;

  friend auto operator<=>(const awaited_peer&, const awaited_peer&) = default;
};
using wait_list = std::vector<awaited_peer>;

/// The processes that hold up one call, or any call, in order. `waits` is sorted.
inline std::vector<process_id> awaited_by(const wait_list& waits, std::optional<call_id> name) {
  std::set<process_id> peers;
  for (const awaited_peer& each :
       name ? std::ranges::equal_range(waits, *name, {}, &awaited_peer::call)
            : std::ranges::subrange{waits})
    peers.insert(each.peer);
  return {peers.begin(), peers.end()};
}

/// The question whom the fragments wait for. It goes to one stage after the other.
struct wait_survey {
  std::size_t next_stage = 0;
  wait_list found;
};

/// A call with plain buffers, whose caller waits for the actors' handlers. If it is small and has
/// one step, a rank can often do all its share at once: it only writes, or the others have written.
/// The call then needs no operation and no fragment. Otherwise it goes on as an ordinary call, and
/// its stage keeps what it has written or sent.
struct call_attempt {
  call_arguments call;
  /// The size of the buffers together.
  std::uint64_t borrowed = 0;
  /// Null if the call may have to queue, or its route is not light.
  call_route* route = nullptr;
  // The communicator adds these two for the stage.
  const route_step* step;
  call_id name;
  /// Set by a message stage. It has given the endpoints work, and polling may end the call.
  bool by_messages = false;
  /// Set by the stage if the call is over. It lasts until the stage gets another message.
  const stage_counts* counts = nullptr;
  /// Set by the communicator if the call goes on. The caller owns the reference.
  collective* unfinished = nullptr;

  bool done() const { return counts != nullptr; }
};

/// An actor that does one part of the work on fragments.
class pipeline_stage {
public:
  virtual ~pipeline_stage() = default;

  // `take` and `abandon` post a message to the stage.
  virtual void take(fragment& work) = 0;
  virtual void take(wait_survey survey) = 0;

  /// Posts the attempt if the stage is idle, which handles it before this returns.
  virtual void try_at_once(call_attempt& /*attempt*/) {}

  /// Makes the stage hand back every fragment unfinished, as soon as nothing uses its memory.
  virtual void abandon() = 0;

  virtual pinned_actor& actor() = 0;
};

/// The ranks from `first` up to but not including `end`.
struct rank_range {
  int first = 0;
  int end = 0;
};

/// What one rank does in shared memory, worked out once for all fragments.
struct memory_role {
  /// How many parts each rank's buffer holds.
  std::uint64_t parts = 1;
  /// What it holds besides, whatever the fragment's size.
  std::uint64_t fixed_footprint = 0;
  /// Where parts vary and an `uneven_step` moves them: the longest that it takes. Else 0.
  std::uint64_t longest_part = 0;
  /// From this size on, a fragment is reduced in shares.
  std::uint64_t in_shares = ~std::uint64_t{0};
  /// The ranks whose data this rank needs.
  rank_range sources;
  /// Whether small fragments take the fast path, which reads and writes the caller's own buffers.
  bool simple = false;
  /// False if a reduction overwrites our input in place before it reads it. If it lasts, it is
  /// faster to read than our shared buffer, which the others have drawn into their caches.
  bool input_lasts = true;
  /// Whether data flows only one way, so that its writers can be many calls ahead of its readers.
  bool one_way = false;
  /// Whether no rank can get ahead of the others, so that the start of each bank is room enough.
  bool in_lockstep = false;
  /// Whether any rank waits for what this one writes.
  bool has_readers = true;

  /// Whether the input has to be copied to shared memory.
  bool needs_own_buffer() const { return has_readers || !input_lasts; }
};

/// One step of a route: a collective of its own, which one stage runs among some of the ranks.
struct route_step {
  pipeline_stage* stage = nullptr;
  problem task;
  /// What stands for that collective's input and output.
  area from = area::input;
  area to = area::output;
  /// For a message stage: the schedules of a whole fragment, and of a shorter last one.
  std::shared_ptr<const schedule> whole;
  std::shared_ptr<const schedule> last;
  /// For a stage in shared memory.
  memory_role role;
  /// If not null, this moves the data, and not the code for the kind of `task`.
  std::shared_ptr<const bank_step> custom;
  /// How many fragments the dispatcher has routed through `stage`, in each lane. This count gives a
  /// fragment its turn, so that the stage can take fragments in the same order on all ranks.
  std::array<std::uint64_t, lane_count>* turns_given = nullptr;
};

/// The stages that a call's fragments pass on this rank. All calls of one shape share a route.
struct call_route {
  static constexpr std::size_t most_steps = 17;

  call_shape shape;
  std::vector<route_step> steps;
  std::uint64_t fragment_size = 0;
  /// A fragment's staging memory is its carry (data passed between steps), and then scratch.
  std::uint64_t carry_size = 0;
  std::uint64_t scratch_size = 0;
  /// Where parts vary, those below this size go through shared memory. If this rank has longer ones
  /// too, a call's first fragment is empty, and takes the short parts through the first
  /// `steps_for_short_parts`. Meanwhile the others take the last step, as messages.
  std::uint64_t short_parts_below = 0;
  std::size_t steps_for_short_parts = 0;
  /// Whether no rank can finish before all have called, although each waits for only a few. It is
  /// the same on all ranks.
  bool needs_all = false;
  /// Whether a call is one small fragment that needs little staging, and so no private bank.
  bool light = false;
  /// Whether it is a single step that is worth a `call_attempt`.
  bool may_end_at_once = false;
  /// The counter of the provider that planned the route.
  std::uint64_t* served = nullptr;
  /// How many pending calls use the route.
  std::uint32_t calls = 0;
};

/// The same stretch of every part of a call's buffers, on its way along a route.
struct fragment : list_member {
  /// Null while the fragment is spare.
  collective* call = nullptr;
  const call_route* route = nullptr;
  /// The step that the fragment is at.
  const route_step* step = nullptr;
  /// One past its last step.
  const route_step* end_step = nullptr;
  std::uint64_t offset = 0;
  std::uint64_t size = 0;
  std::uint32_t index = 0;
  /// The tag of its first message.
  std::uint64_t tag = 0;
  std::byte* staging = nullptr;

  // These belong to the communicator's actor.
  banks::buffer bank_buffer{};
  bool has_bank_buffer = false;
  std::vector<std::byte> own_staging;
  std::optional<time_point> seen_since;

  // These belong to the memory stage that has the fragment.
  std::uint8_t progress = 0;
  int next_peer = 0;
  banks::buffer shared{};

  /// Its turn at each step.
  std::array<std::uint64_t, call_route::most_steps> turns{};

  const route_step* first_step() const {
    return route->steps.data() + (index == 0 ? 0 : route->steps_for_short_parts);
  }

  lane in_lane() const { return call->keyed() ? lane::by_key : lane::in_order; }
  std::uint64_t turn() const { return turns[step - route->steps.data()]; }

  /// A whole part of the present step's input or output.
  region part(piece::origin of) const {
    const area in = of.in == area::input ? step->from : step->to;
    if (in == area::carry)
      return {staging, size};
    return (in == area::input ? call->input : call->output)[of.part];
  }

  /// This fragment's stretch of that part, or all of the scratch or the carry.
  region memory(piece::origin of) const {
    if (of.in == area::scratch)
      return {staging + route->carry_size, route->scratch_size};
    if (of.in == area::carry)
      return {staging, route->carry_size};
    const region whole = part(of);
    if ((of.in == area::input ? step->from : step->to) == area::carry)
      return whole;
    return offset < whole.size ? whole.slice(offset, std::min(size, whole.size - offset))
                               : region{};
  }

  region input(int part = 0) const { return memory({area::input, part}); }
  region output(int part = 0) const { return memory({area::output, part}); }
};

} // namespace tutti::detail
