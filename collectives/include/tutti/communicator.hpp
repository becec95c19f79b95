#pragma once

#include <tutti/agreement.hpp>
#include <tutti/call_options.hpp>
#include <tutti/detail/collective_kind.hpp>
#include <tutti/detail/operand.hpp>
#include <tutti/matched_message.hpp>
#include <tutti/node.hpp>
#include <tutti/reducer.hpp>
#include <tutti/request.hpp>

namespace tutti {

class communicator;

namespace detail {
class communicator_actor;
struct communicator_state;
struct creation;
class working_set;

/// What a collective with that output yields.
template <class Output>
using request_for = request<handed_back_t<unparted_t<Output>>>;

/// `communicator::send` for a caller that will never `recall` the message, which saves some work.
request_base send_without_recall(const communicator& within, rank to, tag label,
                                 std::span<std::byte> data);

/// Yields the CPU if others are likely to want it, for a caller that polls in a loop.
void note_poll_in_vain(const communicator& within);
} // namespace detail

/// Names a communicator. See `communicator::id`.
enum class communicator_id : std::uint64_t {};

/// The ranks that one rank has edges with in a graph. A rank may be named more than once.
struct neighbours {
  /// The ranks that it receives from.
  std::vector<rank> sources;
  /// The ranks that it sends to.
  std::vector<rank> destinations;
};

/// A group of ranks that exchange tagged messages and take part in collectives. It is a handle:
/// copies mean the same communicator, and any thread or actor may use it. No method blocks.
/// `buffers.hpp` lists the forms that a buffer can take.
///
/// Dropping the last copy frees the communicator once its work has ended. Errors name processes by
/// their ranks in the job.
class communicator {
public:
  /// The processes that started the job. On one that joined later, every operation fails.
  static communicator world(const node& of);

  /// The processes `members`, in that order. Each of them calls it with the same list and key, and
  /// they need no communicator in common.
  static request<communicator> of(const node& ours, std::span<const process> members,
                                  tutti::key name, deadline limit = {});

  /// The caller's rank in its group, from 0 to `size() - 1`.
  tutti::rank rank() const { return rank_; }
  /// The number of ranks in the caller's group.
  int size() const { return size_; }

  /// The size of the other group if there are two, else 0. Messages and roots then name its ranks.
  int remote_size() const;

  /// The ranks that its members have in the job: those of our group, and then of the other.
  std::vector<tutti::rank> job_ranks() const;

  /// The same on all its ranks, and unlike that of any other communicator in the job.
  communicator_id id() const;

  /// The poller that does its work: 0, unless it comes from a `duplicate` on another.
  poller_id poller() const;

  // -- Messages. Of two from one sender that fit a receive, it gets the one sent first. ----------

  /// Sends `data` to rank `to`. The request ends when `data` may be reused.
  template <detail::readable Buffer>
  request<detail::handed_back_t<Buffer>> send(tutti::rank to, tag label, Buffer&& data,
                                              deadline limit = {}) const {
    return request<detail::handed_back_t<Buffer>>{
        start_send(to, label, detail::untyped(std::forward<Buffer>(data)), false, limit)};
  }

  /// Like `send`, but does not end before a receive has matched the message.
  template <detail::readable Buffer>
  request<detail::handed_back_t<Buffer>> send_synchronous(tutti::rank to, tag label, Buffer&& data,
                                                          deadline limit = {}) const {
    return request<detail::handed_back_t<Buffer>>{
        start_send(to, label, detail::untyped(std::forward<Buffer>(data)), true, limit)};
  }

  /// Receives a message that fits both filters. Yields a `status`, or a `received` with the
  /// container if that was moved in.
  template <detail::writable Buffer>
  request<detail::received_t<Buffer>> receive(source_filter from, tag_filter label, Buffer&& into,
                                              deadline limit = {}) const {
    return request<detail::received_t<Buffer>>{
        start_receive(from, label, detail::untyped(std::forward<Buffer>(into)), limit)};
  }

  /// Sends part i of `input` to destination i, and receives part i of `output` from source i, as
  /// messages with the tag `label`. Only the neighbours take part. It ends when all its messages
  /// have, and fails if one has failed or is not of its part's size.
  template <class Input, detail::writable_parts Output>
    requires(detail::parts_for<Input, Output> &&
             !std::is_same_v<std::remove_cvref_t<Input>, in_place_t>)
  detail::request_for<Output> exchange(const neighbours& with, tag label, Input&& input,
                                       Output&& output, deadline limit = {}) const {
    auto source = detail::lend_operand(std::forward<Input>(input));
    auto target = detail::lend_operand(std::forward<Output>(output));
    return detail::request_for<Output>{start_exchange(with, label, source, target, limit)};
  }

  /// Describes the message that such a receive would get, and leaves it where it is.
  request<status> probe(source_filter from, tag_filter label, deadline limit = {}) const;

  /// Polls once, and says what a `probe` would find now. Unlike that, it leaves nothing pending.
  peek_result peek(source_filter from, tag_filter label) const;

  /// Takes the message that such a receive would get, to be received once its size is known.
  request<matched_message> matched_probe(source_filter from, tag_filter label,
                                         deadline limit = {}) const;

  /// Lets receives and probes from `any_source` wait even when all other ranks have gone.
  void keep_wildcards_posted() const;

  /// Ends when every earlier send to `to` has ended and that rank's runtime has the data.
  request<void> flush(tutti::rank to, deadline limit = {}) const;

  // -- Collectives. Every rank calls those without a key in the same order. When one fails or is --
  // -- cancelled, all that have not ended fail on every rank; messages go on. An output that was --
  // -- moved in is handed back. A buffer that a rank has no use for may be empty. -----------------

  /// Ends on each rank once all ranks have called it.
  request<void> barrier(call_options options = {}) const;

  /// Copies `data` of rank `root` into `data` of all others.
  template <detail::writable Buffer>
  detail::request_for<Buffer> broadcast(tutti::rank root, Buffer&& data,
                                        call_options options = {}) const {
    return start(kind::broadcast, root, in_place, std::forward<Buffer>(data), {}, options);
  }

  /// Combines the ranks' inputs, element by element, into the root's output.
  template <class Input, detail::writable Output, detail::reducer_into<Output> Reducer>
    requires detail::input_for<Input, Output>
  detail::request_for<Output> reduce(tutti::rank root, Input&& input, Output&& output,
                                     const Reducer& how, call_options options = {}) const {
    return start(kind::reduce, root, std::forward<Input>(input), std::forward<Output>(output),
                 detail::bind_for<Output>(how), options);
  }

  /// Like `reduce`, but into every rank's output. All ranks get the same bits.
  template <class Input, detail::writable Output, detail::reducer_into<Output> Reducer>
    requires detail::input_for<Input, Output>
  detail::request_for<Output> allreduce(Input&& input, Output&& output, const Reducer& how,
                                        call_options options = {}) const {
    return start(kind::allreduce, 0, std::forward<Input>(input), std::forward<Output>(output),
                 detail::bind_for<Output>(how), options);
  }

  /// Short for `allreduce(in_place, data, how)`.
  template <detail::writable Buffer, detail::reducer_into<Buffer> Reducer>
  detail::request_for<Buffer> allreduce(Buffer&& data, const Reducer& how,
                                        call_options options = {}) const {
    return allreduce(in_place, std::forward<Buffer>(data), how, options);
  }

  /// Rank i gets the reduction of ranks 0 to i.
  template <class Input, detail::writable Output, detail::reducer_into<Output> Reducer>
    requires detail::input_for<Input, Output>
  detail::request_for<Output> scan(Input&& input, Output&& output, const Reducer& how,
                                   call_options options = {}) const {
    return start(kind::scan, 0, std::forward<Input>(input), std::forward<Output>(output),
                 detail::bind_for<Output>(how), options);
  }

  /// Rank i gets the reduction of ranks 0 to i - 1. The output of rank 0 stays as it is.
  template <class Input, detail::writable Output, detail::reducer_into<Output> Reducer>
    requires detail::input_for<Input, Output>
  detail::request_for<Output> exscan(Input&& input, Output&& output, const Reducer& how,
                                     call_options options = {}) const {
    return start(kind::exscan, 0, std::forward<Input>(input), std::forward<Output>(output),
                 detail::bind_for<Output>(how), options);
  }

  // In those below, if one rank passes a buffer `in_parts`, all do, even if theirs is not used. In
  // place, the one buffer has all parts, and a rank's own is its input or its output.

  /// Rank i's input becomes part i of the root's output.
  template <class Input, detail::writable_parts Output>
    requires detail::input_for<Input, Output>
  detail::request_for<Output> gather(tutti::rank root, Input&& input, Output&& output,
                                     call_options options = {}) const {
    return start(kind::gather, root, std::forward<Input>(input), std::forward<Output>(output), {},
                 options);
  }

  /// Part i of the root's input becomes rank i's output.
  template <class Input, detail::writable_parts Output>
    requires detail::parts_for<Input, Output>
  detail::request_for<Output> scatter(tutti::rank root, Input&& input, Output&& output,
                                      call_options options = {}) const {
    return start(kind::scatter, root, std::forward<Input>(input), std::forward<Output>(output), {},
                 options);
  }

  /// Rank i's input becomes part i of every output.
  template <class Input, detail::writable_parts Output>
    requires detail::input_for<Input, Output>
  detail::request_for<Output> allgather(Input&& input, Output&& output,
                                        call_options options = {}) const {
    return start(kind::allgather, 0, std::forward<Input>(input), std::forward<Output>(output), {},
                 options);
  }

  /// Part j of rank i's input becomes part i of rank j's output.
  template <class Input, detail::writable_parts Output>
    requires detail::parts_for<Input, Output>
  detail::request_for<Output> alltoall(Input&& input, Output&& output,
                                       call_options options = {}) const {
    return start(kind::alltoall, 0, std::forward<Input>(input), std::forward<Output>(output), {},
                 options);
  }

  /// Rank i gets the reduction of part i of all inputs.
  template <class Input, detail::writable_parts Output, detail::reducer_into<Output> Reducer>
    requires detail::parts_for<Input, Output>
  detail::request_for<Output> reduce_scatter(Input&& input, Output&& output, const Reducer& how,
                                             call_options options = {}) const {
    return start(kind::reduce_scatter, 0, std::forward<Input>(input), std::forward<Output>(output),
                 detail::bind_for<Output>(how), options);
  }

  // -- New communicators. Each of these is a collective of this one. ------------------------------

  /// A communicator of the same ranks, with messages and collectives of its own.
  request<communicator> duplicate(call_options options = {}) const;

  /// A duplicate on the poller `on`, which all ranks name alike. Threads whose communicators are on
  /// different pollers share no progress lock, pool or connection. Communicators made from the
  /// duplicate stay on that poller.
  request<communicator> duplicate(poller_id on, call_options options = {}) const;

  /// The ranks that pass the same `colour`, by rising `order` and then by rank. Of two groups, each
  /// is split; a colour that only one of them has makes a communicator of one group.
  request<communicator> split(int colour, int order = 0, call_options options = {}) const;
  /// The ranks that share a host or a NUMA node, by rising `order` and then by rank.
  request<communicator> split(locality by, int order = 0, call_options options = {}) const;

  /// The ranks `chosen`, in that order. Only they call it, so it needs a key.
  request<communicator> subset(std::span<const tutti::rank> chosen, tutti::key name,
                               deadline limit = {}) const;

  /// Two groups, of which the caller is in `ours`. Only they call it, each with the lists the other
  /// way round.
  request<communicator> pair(std::span<const tutti::rank> ours, std::span<const tutti::rank> theirs,
                             tutti::key name, deadline limit = {}) const;

  /// Both groups as one. A group that passes `last`, while the other does not, comes last.
  request<communicator> merge(bool last, call_options options = {}) const;

  // -- Recovering. These work after any failure, and on a communicator that has been revoked. -----

  /// Makes its messages and collectives fail with `revoked`, pending and later ones, on every rank.
  /// One rank's call is enough.
  void revoke() const;

  /// Whether this rank has revoked it, or has heard that another did.
  bool revoked() const;

  /// Agrees on the bitwise AND of `flags`. Every rank that has not gone calls it, and all get the
  /// same outcome, whoever dies meanwhile. Calls of `agree` and `shrink` match in an order of their
  /// own, or by keys of their own. A deadline or a cancel ends only the caller's wait.
  request<agreement> agree(std::uint64_t flags, call_options options = {}) const;

  /// An agreement that yields a new communicator of the ranks that are not absent, in their order.
  request<communicator> shrink(call_options options = {}) const;

  /// The ranks that this one knows to have gone, in the order in which it learnt of them. It ends
  /// once there are `at_least` so many.
  request<std::vector<tutti::rank>> lost_ranks(std::size_t at_least = 0, deadline limit = {}) const;

  /// Like `lost_ranks`, but without the ranks that left or freed the communicator.
  request<std::vector<tutti::rank>> dead_ranks(std::size_t at_least = 0, deadline limit = {}) const;

  /// Ends when `who`, or with `any_source` every other sender, has gone or abstains. What it has
  /// sent until then has arrived. The caller itself never counts as gone.
  request<void> until_gone(source_filter who, deadline limit = {}) const;

  /// Says that this rank starts nothing more here, until the request is cancelled or dropped. If
  /// another rank waits for it in a collective or an agreement meanwhile, it has gone for good, and
  /// the request fails with `peer_left`. An agreement with a key that it has used waits for it
  /// instead.
  request<void> abstain() const;

  /// The communicator's actor, which answers like `node::pool_actor`. Null once the node stops.
  caf::actor actor() const;

private:
  friend class detail::communicator_actor;
  friend struct detail::creation;
  friend detail::request_base detail::send_without_recall(const communicator& within,
                                                          tutti::rank to, tag label,
                                                          std::span<std::byte> data);
  using kind = detail::collective_kind;

  explicit communicator(std::shared_ptr<const detail::communicator_state> held);

  template <class Input, class Output>
  detail::request_for<Output> start(kind what, tutti::rank root, Input&& input, Output&& output,
                                    detail::reduction&& how, const call_options& options) const {
    auto target = detail::lend_operand(std::forward<Output>(output));
    if constexpr (std::is_same_v<std::remove_cvref_t<Input>, in_place_t>) {
      return detail::request_for<Output>{
          start_collective(what, root, nullptr, target, std::move(how), options)};
    } else {
      auto source = detail::lend_operand(std::forward<Input>(input));
      return detail::request_for<Output>{
          start_collective(what, root, &source, target, std::move(how), options)};
    }
  }

  detail::request_base start_collective(kind what, tutti::rank root, detail::operand* input,
                                        detail::operand& output, detail::reduction&& how,
                                        const call_options& options) const;
  detail::request_base start_exchange(const neighbours& with, tag label, detail::operand& input,
                                      detail::operand& output, deadline limit) const;
  detail::request_base start_send(tutti::rank to, tag label, detail::untyped_buffer&& data,
                                  bool synchronous, deadline limit) const;
  detail::request_base start_receive(source_filter from, tag_filter label,
                                     detail::untyped_buffer&& into, deadline limit) const;

  std::shared_ptr<const detail::communicator_state> held_;
  detail::communicator_actor* actor_;
  detail::working_set* working_set_;
  tutti::rank rank_;
  int size_;
};

} // namespace tutti
