// An exchange with neighbours: a message along each edge, as one request.

#include "collectives/communicator/arguments.hpp"
#include "collectives/communicator/communicator_actor.hpp"

#include <tutti/communicator.hpp>

#include <fmt/core.h>

namespace tutti::detail {

namespace {

/// Hands its messages to the endpoints and the pool, and ends with the last of them. One that fails
/// does not stop the others, for which living neighbours wait.
class neighbour_exchange final : public collective, operation_owner, observer {
public:
  neighbour_exchange(communicator_actor& comm, tag label)
      : collective(comm.node()), comm_(comm), router_(comm.messages()), label_(label) {
    owning_actor = this;
    with_own_rank = true;
  }

  std::string describe() const override { return "exchange with neighbours"; }

  /// Fails the call unless all ranks can be named.
  void check(const std::vector<rank>& ranks) {
    const auto count = comm_.peers().size();
    for (const rank each : ranks) {
      if (ended())
        return;
      if (static_cast<std::size_t>(each.value()) >= count)
        fail({errc::invalid_argument,
              fmt::format("rank {} is named, but the ranks are 0 to {}", each.value(), count - 1)},
             {});
      else if (comm_.faults().open_peers() == 0)
        fail(comm_.faults().why_closed(), {});
    }
  }

  void add_receive(rank from, region into) {
    add(operation_kind::receive, comm_.context(), from, into).sources =
        static_cast<std::uint32_t>(comm_.peers().size());
  }

  void add_send(rank to, region part) {
    add(operation_kind::send, comm_.peers()[to.value()].context, to, part).word =
        comm_.ranks().self;
  }

private:
  operation& add(operation_kind what, context_id context, rank peer, region part) {
    auto* message = new operation{
        *node, what, traffic::user, {context, comm_.peers()[peer.value()].id, label_.value()}};
    messages_.emplace_back(message, false);
    message->data = part;
    message->watcher = this;
    with_own_rank &= message->address.peer == node->self();
    return *message;
  }

  void accept(operation&) override {
    // One more, since a message may end as it is routed.
    pending_ = messages_.size() + 1;
    for (const auto& each : messages_)
      router_.route(*each);
    count_down();
  }

  void interrupt(operation_ref, interruption why) override {
    for (const auto& each : messages_)
      each->interrupt(why);
  }

  void on_ended(operation& message) override {
    if (!first_error_)
      first_error_ = error_of(message);
    count_down();
  }

  static std::optional<error> error_of(const operation& message) {
    if (const error* why = message.failure())
      return *why;
    if (message.is_outgoing() || message.found.size.value() == message.data.size)
      return {};
    return message.error_for(
        {errc::mismatch, fmt::format("a message of {} bytes does not fill a part of {}",
                                     message.found.size.value(), message.data.size)});
  }

  void count_down() {
    if (--pending_ != 0)
      return;
    if (first_error_)
      fail(*first_error_);
    else
      succeed();
  }

  /// Only the caller's thread uses it.
  communicator_actor& comm_;
  message_router& router_;
  tag label_;
  std::vector<operation_ref> messages_;
  std::size_t pending_ = 0;
  std::optional<error> first_error_;
};

} // namespace

} // namespace tutti::detail

namespace tutti {

detail::request_base communicator::start_exchange(const tutti::neighbours& with, tag label,
                                                  detail::operand& input, detail::operand& output,
                                                  deadline limit) const {
  auto* call = new detail::neighbour_exchange{*actor_, label};
  bind_neighbours_buffers(*call, input, static_cast<int>(with.destinations.size()), output,
                          static_cast<int>(with.sources.size()));
  call->check(with.sources);
  call->check(with.destinations);
  if (!call->ended()) {
    for (int part = 0; const tutti::rank each : with.sources)
      call->add_receive(each, call->output[part++]);
    for (int part = 0; const tutti::rank each : with.destinations)
      call->add_send(each, call->input[part++]);
  }
  return actor_->node().start(call, limit);
}

} // namespace tutti
