#include "communicator_actor.hpp"

#include <fmt/core.h>

namespace tutti::detail {

namespace {

// A rank that has left may have done so because of a failure, of which the news is on its way.
constexpr duration time_for_news = std::chrono::milliseconds{30};

} // namespace

communicator_actor::communicator_actor(node_core& node, rank_table ranks)
    : pinned("tutti.communicator", node.loop()), node_(node), ranks_(std::move(ranks)),
      routes_(*this) {}

// -- Running -------------------------------------------------------------------------------------

[[gnu::flatten]] void communicator_actor::run() {
  drain<returned, start>();
}

void communicator_actor::handle(start& message) {
  auto& call = static_cast<collective&>(message.op);
  if (stopped_) [[unlikely]]
    return call.fail(errc::stopped, "the communicator has stopped");
  if (!call.keyed())
    call.name = inquiry_.enter(call.shape.agreed);
  if (!life_.begun()) [[unlikely]]
    prepare_for(call);
  calls_.start(call);
}

// Not before, so that a communicator that is used only for messages costs its peers nothing.
[[gnu::noinline]] void communicator_actor::prepare_for(const collective& call) {
  if (!std::exchange(listening_, true))
    notices_.listen();
  if (!call.shape.direct && !broken_)
    life_.begin();
}

void communicator_actor::start_own(collective& call) {
  call.name = {call_id::series::internal, own_calls_++};
  call.watcher = this;
  ++own_pending_;
  calls_.start(call);
}

void communicator_actor::on_providers_ready() {
  if (!routes_.bids().empty())
    notices_.watch_acquaintances();
  calls_.open();
}

void communicator_actor::handle(returned& message) {
  calls_.finish(message.work);
  if (freed_ || stopped_) [[unlikely]]
    wind_down();
}

void communicator_actor::handle(resume&) {
  calls_.resume();
  wind_down();
}

void communicator_actor::handle(ended& message) {
  if (message.op.kind == operation_kind::collective) {
    const operation_ref own{&message.op, false};
    --own_pending_;
    if (!broken_)
      life_.go_on();
  } else if (const process_id from = message.op.address.peer;
             const auto text = notices_.take(message.op)) {
    on_notice(from, *text);
  } else if (!broken_ && !life_.ending()) {
    inquiry_.look_for_losses();
  }
  wind_down();
}

// -- Failing -------------------------------------------------------------------------------------

void communicator_actor::on_notice(process_id from, const notice& text) {
  if (text.about == notice::subject::breakdown)
    abandon(notices::breakdown_in(text));
  else if (text.about == notice::subject::question && !broken_)
    inquiry_.on_question(from, text);
  else if (text.about == notice::subject::answer)
    inquiry_.on_answer(from, text);
}

void communicator_actor::handle(suspected& message) {
  const auto is_final = [](const breakdown& news) {
    return news.why.code != errc::peer_left && news.why.code != errc::unreachable;
  };
  if (broken_ || (suspicion_ && (is_final(*suspicion_) || !is_final(message.news))))
    return;
  suspicion_ = std::move(message.news);
  loop().start(suspicion_limit_, is_final(*suspicion_) ? duration{} : time_for_news);
}

void communicator_actor::handle(suspicion_due&) {
  abandon(*suspicion_);
  wind_down();
}

void communicator_actor::handle(patrol_due&) {
  if (!broken_ && !life_.ending())
    inquiry_.patrol();
}

void communicator_actor::handle(answers_due&) {
  inquiry_.conclude();
  wind_down();
}

void communicator_actor::handle(interrupted& message) {
  if (!is_ours(message) || broken_)
    return;
  if (message.why == interruption::deadline)
    return inquiry_.on_deadline(std::move(message.op));
  abandon({{errc::cancelled, fmt::format("rank {} cancelled a collective", index_of(node_.self()))},
           node_.self()});
  wind_down();
}

void communicator_actor::abandon(breakdown news) {
  if (broken_)
    return;
  broken_ = std::move(news);
  // Once we are leaving, the others may still be finishing calls that need nothing more from us.
  if (!life_.ending())
    notices_.spread(*broken_);
  suspicion_limit_.stop();
  inquiry_.stop();
  for (station* each : stages_)
    each->abandon();
  calls_.abandon(*broken_);
}

// -- Ending --------------------------------------------------------------------------------------

void communicator_actor::handle(stop&) {
  stopped_ = true;
  if (calls_.pending() != 0)
    abandon(suspicion_.value_or(
        breakdown{{errc::cancelled,
                   fmt::format("rank {} stopped during a collective", index_of(node_.self()))},
                  node_.self()}));
  wind_down();
}

void communicator_actor::handle(freed&) {
  freed_ = true;
  wind_down();
}

[[gnu::noinline]] void communicator_actor::wind_down() {
  if (!(freed_ || stopped_) || dismissed_ || calls_.pending() != 0 || own_pending_ != 0)
    return;
  const bool over = life_.end(!broken_ && !stopped_);
  inquiry_.stop();
  if (!over || !freed_ || !notices_.close())
    return;
  dismissed_ = true;
  next_step_.unlink();
  suspicion_limit_.stop();
  while (!stages_.empty())
    remove_stage(*stages_.back());
  node_.dismiss(*this);
}

void communicator_actor::remove_stage(station& idle) {
  std::erase(stages_, &idle);
  node_.dismiss(idle.actor());
}

// The world's context is 0 in every process, and it lasts as long as its node.
tenancy::~tenancy() {
  if (actor.ranks().context() != context_id::world && !node->stopped())
    node->threads().submit(
        {[](void* held) {
           static_cast<communicator_actor*>(held)->post<communicator_actor::freed>();
         },
         &actor});
}

void communicator_actor::report(state_report& out) const {
  out["size"] = static_cast<std::uint64_t>(ranks_.size);
  out["failure"] = broken_ ? broken_->why.cause : "";
  out["fallback"] = life_.fallback();
  calls_.report(out);
  routes_.report(out);
  for (station* each : stages_) {
    const std::string_view name = each->actor().name();
    for (auto& [key, value] : each->actor().state())
      if (key != "actor")
        out[fmt::format("{}_{}", name.substr(name.rfind('.') + 1), key)] = std::move(value);
  }
}

} // namespace tutti::detail
