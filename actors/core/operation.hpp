#pragma once

#include "actors/core/block_cache.hpp"
#include "actors/core/match_index.hpp"
#include "actors/core/region.hpp"
#include "runtime/progress/poller.hpp"

#include <tutti/detail/request_base.hpp>

#include <boost/smart_ptr/intrusive_ptr.hpp>

#include <atomic>

namespace tutti::detail {

class node_context;
struct operation;

using operation_ref = boost::intrusive_ptr<operation>;

enum class operation_kind : std::uint8_t {
  send,
  synchronous_send,
  active_send,
  recall,
  flush,
  receive,
  probe,
  matched_probe,
  matched_receive,
  put,
  synchronous_put,
  get,
  // These are of classes of their own, and their `data.size` is 0 unless they borrow memory.
  collective,
  window_access,
};

/// In a user's message, the low half of `operation::word` is the sender's rank in the communicator.
/// An eager message also has a serial number in these bits, by which it can be recalled.
inline constexpr std::uint64_t serial_bits = ~std::uint64_t{0} << 32;

/// Why an operation is to end early. A cancel may be declined, and may wait for the peer's answer.
/// The others wait only for a peer that is copying into our memory.
enum class interruption : std::uint8_t { cancel, deadline, abandon, revoke };

/// Where an operation waits inside the actor that keeps it.
enum class operation_phase : std::uint8_t {
  queued,
  offered,
  awaiting_match,
  moving,
  in_channel,
  awaiting_answer
};

/// The cause of a failure, without the operation that it hits.
struct fault {
  errc code;
  std::string cause;

  static fault of(interruption why);
};

/// An actor that can have charge of operations. Both methods only post to its mailbox.
class operation_owner {
public:
  virtual ~operation_owner() = default;
  virtual void accept(operation& op) = 0;
  virtual void interrupt(operation_ref op, interruption why) = 0;
};

/// Hears that an operation has ended. It holds the reference that the request had.
class observer {
public:
  virtual ~observer() = default;
  virtual void on_ended(operation& op) = 0;
};

/// An observer that only frees the operation.
observer& discarding_observer();

/// The state of one call, to which its request points. The caller fills it in. From then until it
/// ends, only the holder of the progress lock touches it, and the request or its observer keeps it
/// alive; so the common path counts no references.
struct operation : block_cache::client, posted_entry, request_state {
  /// The parts that most operations do not need. `more` makes them on first use.
  struct extras : pooled {
    explicit extras(operation& of);

    layout shape;
    deadline limit;
    timer alarm;
    std::optional<error> failure;
  };

  operation(node_context& context, operation_kind what, traffic category, envelope where)
      : posted_entry(where), kind(what), traffic_class(category), node(&context) {}
  virtual ~operation() = default;

  /// Names the operation in an error, such as "send to rank 3 (host b)".
  virtual std::string describe() const;

  /// The error names the peer in `address`, unless that is a wildcard.
  error error_for(const fault& why) const;

  extras& more();

  /// Takes over a caller's buffer. If its layout does not fit, the operation ends.
  void take(untyped_buffer&& given) {
    data.base = given.bytes.data();
    data.size = given.bytes.size();
    owner.swap(given.owner);
    if (given.shape != nullptr) [[unlikely]]
      data = shaped_region(given, more().shape);
  }

  /// The region that `given` describes, with its layout kept in `store`.
  region shaped_region(const untyped_buffer& given, layout& store);

  /// Whether a message operation goes to an endpoint, and not to the receive pool.
  bool is_outgoing() const { return kind <= operation_kind::flush; }

  bool ended() const { return progress.load(std::memory_order_acquire) != phase::pending; }
  const error* failure() const { return rare && rare->failure ? &*rare->failure : nullptr; }

  // After any of these, another thread may free the operation.

  void succeed() { end(phase::succeeded); }

  [[gnu::cold]] void fail(const fault& why);
  [[gnu::cold]] void fail(errc code, const char* cause);
  void fail(const fault& why, std::optional<rank> culprit);
  void fail(error why);

  /// Ends a receive whose data is in place, with `truncated` if the message was too long.
  void end_receive() {
    if (found.size.value() <= data.size) [[likely]]
      succeed();
    else
      fail_truncated();
  }

  /// Passes an interruption to whichever actor has the operation now, if any has.
  void interrupt(interruption why) {
    if (owning_actor != nullptr)
      owning_actor->interrupt(this, why);
  }

  friend void intrusive_ptr_add_ref(operation* op) {
    op->references_.fetch_add(1, std::memory_order_relaxed);
  }

  friend void intrusive_ptr_release(operation* op) {
    // The usual operation has nothing to destroy, so its block can go straight back.
    if (usually(op->references_.load(std::memory_order_acquire) == 1) && usually(!op->owner) &&
        usually(!op->rare) && usually(op->kind < operation_kind::collective))
      block_cache::free(op, sizeof(operation));
    else
      op->release_slow();
  }

  operation_kind kind;
  traffic traffic_class;
  operation_phase at = operation_phase::queued;
  /// Whether it needs no other process. It never changes once the operation is posted.
  bool with_own_rank = false;

private:
  void end(phase how) {
    owning_actor = nullptr;
    if (rare || watcher != nullptr) [[unlikely]]
      end_slow(how);
    else
      progress.store(how, std::memory_order_release);
  }

  void end_slow(phase how);
  void fail_truncated();
  void release_slow() noexcept;

  std::atomic<std::uint32_t> references_{1};

public:
  node_context* node;
  operation_owner* owning_actor = nullptr;
  observer* watcher = nullptr;
  region data;
  /// Goes in the frame's header. In a matched probe and its receive, the ticket that joins them.
  std::uint64_t word = 0;
  union {
    /// Of a send or a flush.
    std::uint32_t flush_group = 0;
    /// Of a user's receive or probe: how many ranks a message may claim to be from.
    std::uint32_t sources;
  };
  /// For the observer's use.
  std::uint32_t cookie = 0;
  union {
    /// A backlogged send's entry in the index that forwarded receives search.
    waiting_entry* indexed = nullptr;
    /// Of a send `in_channel`: how many eager messages its endpoint had sent with it.
    std::uint64_t eager_so_far;
  };
  std::unique_ptr<holder> owner;
  std::unique_ptr<extras> rare;
};

/// A user's call that moves no data, such as `node::view`. Errors name it by `what`.
struct control_call : operation {
  // Its kind is `probe`, so that dropping the request cancels it. `more` makes `operation` destroy
  // it through the virtual destructor.
  control_call(node_context& context, operation_owner* actor, process_id peer, std::string text)
      : operation(context, operation_kind::probe, traffic::control, {.peer = peer}),
        what(std::move(text)) {
    owning_actor = actor;
    more();
  }

  std::string describe() const final { return what; }

  std::string what;
};

inline operation& operation_of(request_state* state) {
  return static_cast<operation&>(*state);
}

} // namespace tutti::detail
