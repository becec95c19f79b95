#include "actors/caf/flow_watch.hpp"

#if TUTTI_CAF_1

#include <caf/attachable.hpp>
#include <caf/system_messages.hpp>

namespace tutti::detail {

namespace {

/// Picks a flow by its sink's number for it, or else by its source's.
struct flow_token {
  /// CAF's own tokens have the first few.
  static constexpr std::size_t token_type = 0x7475;

  const caf::actor_control_block* sink = nullptr;
  std::uint64_t number = 0;
};

class open_flow final : public caf::attachable {
public:
  open_flow(const actor_ptr& sink, std::uint64_t at_sink, std::optional<std::uint64_t> at_source)
      : sink_(sink.get()), at_sink_(at_sink), at_source_(at_source) {}

  void actor_exited(const caf::error& reason, caf::scheduler*) override {
    if (const actor_ptr sink = sink_.lock())
      enqueue(sink, nullptr, caf::make_message_id(),
              caf::make_message(
                  caf::stream_abort_msg{at_sink_, reason ? reason : caf::sec::stream_aborted}));
  }

  bool matches(const token& what) override {
    if (what.subtype != flow_token::token_type)
      return false;
    const auto& [sink, number] = *static_cast<const flow_token*>(what.ptr);
    return sink != nullptr ? sink == sink_.get() && number == at_sink_ : number == at_source_;
  }

private:
  caf::weak_actor_ptr sink_;
  std::uint64_t at_sink_;
  std::optional<std::uint64_t> at_source_;
};

} // namespace

void watch_outgoing(caf::abstract_actor& proxy, const message_contents& contents) {
  if (holds_just<caf::stream_open_msg>(contents)) {
    const auto& opening = contents.get_as<caf::stream_open_msg>(0);
    proxy.attach(std::make_unique<open_flow>(opening.sink, opening.sink_flow_id, std::nullopt));
  } else if (holds_just<caf::stream_cancel_msg>(contents)) {
    proxy.detach(flow_token{.number = contents.get_as<caf::stream_cancel_msg>(0).source_flow_id});
  }
}

void watch_incoming(const actor_ptr& sender, const actor_ptr& receiver,
                    const caf::message& contents) {
  const auto end_watch = [&](std::uint64_t at_sink) {
    return sender && sender->get()->detach(flow_token{receiver.get(), at_sink}) != 0;
  };
  if (holds_just<caf::stream_ack_msg>(contents)) {
    if (const auto& ack = contents.get_as<caf::stream_ack_msg>(0); end_watch(ack.sink_flow_id))
      sender->get()->attach(
          std::make_unique<open_flow>(receiver, ack.sink_flow_id, ack.source_flow_id));
  } else if (holds_just<caf::stream_close_msg>(contents)) {
    end_watch(contents.get_as<caf::stream_close_msg>(0).sink_flow_id);
  } else if (holds_just<caf::stream_abort_msg>(contents)) {
    end_watch(contents.get_as<caf::stream_abort_msg>(0).sink_flow_id);
  }
}

} // namespace tutti::detail

#endif
