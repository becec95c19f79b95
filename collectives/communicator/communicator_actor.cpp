#include "collectives/communicator/communicator_actor.hpp"

#include "collectives/communicator/communicator_manager.hpp"

#include <tutti/communicator.hpp>

#include <fmt/core.h>

namespace tutti::detail {

namespace {

// A rank that has left may have done so because of a failure, of which the news is on its way.
constexpr duration time_for_news = std::chrono::milliseconds{30};

bool is_initial_rank(const node_context& node) {
  return incarnation_of(node.self()) == 0 && index_of(node.self()) < node.peers().initial_ranks();
}

std::vector<process_id> others_among(std::span<const member> ranks, process_id self) {
  std::vector<process_id> others;
  others.reserve(ranks.size());
  for (const member& each : ranks)
    if (each.place != self)
      others.push_back(each.place);
  return others;
}

} // namespace

communicator_actor::communicator_actor(communicator_manager& staff, rank_table ranks)
    : pinned("tutti.communicator", staff.node().loop()), node_(staff.node()),
      messages_(staff.messages()), actors_(staff.actors()), endpoints_(staff.endpoints()),
      ranks_(std::move(ranks)), routes_(*this), staff_(staff),
      outsider_(context_ == context_id::world && !is_initial_rank(node_)) {
  if (!outsider_) {
    messages_.open_context(context_, others_among(peers_, node_.self()));
    return;
  }
  open_peers_ = 0;
  broken_ = {why_closed(), node_.self()};
  calls_.abandon(*broken_);
  agreements_.close(broken_->why);
}

std::unique_ptr<holder> communicator_actor::hand_out(std::shared_ptr<node_context> core) {
  return std::make_unique<holder_of<communicator>>(
      communicator{std::make_shared<tenancy>(std::move(core), *this)});
}

fault communicator_actor::why_closed() const {
  if (!outsider_)
    return fault::of(interruption::revoke);
  return {errc::invalid_argument, "this process joined after the start, so it is not in the world; "
                                  "use communicator::of with node.members()"};
}

// -- Running -------------------------------------------------------------------------------------

[[gnu::flatten]] void communicator_actor::run() {
  drain<returned, start>();
}

[[gnu::flatten]] void communicator_actor::accept_and_run(operation& op) {
  post_and_run<start>(op);
}

void communicator_actor::handle(start& message) {
  auto& call = static_cast<collective&>(message.op);
  if (stopped_) [[unlikely]]
    return call.fail(errc::stopped, "the communicator has stopped");
  if (!call.keyed())
    call.name = stall_detector_.enter(call.shape.agreed);
  if (!life_.begun()) [[unlikely]]
    prepare_for(call);
  calls_.start(call);
}

// Not before, so that a communicator that is used only for messages costs its peers nothing.
[[gnu::noinline]] void communicator_actor::prepare_for(const collective& call) {
  if (call.shape.direct || broken_)
    return;
  // Its successor may live elsewhere, and then the ranks could differ about the providers.
  for (const member& each : ranks_.members)
    if (node_.peers().replaced(each.place))
      return abandon(*staff_.loss(each.place));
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
  const operation_ref own{&message.op, false};
  --own_pending_;
  if (!broken_)
    life_.go_on();
  wind_down();
}

void communicator_actor::handle(provider_due&) {
  if (!broken_ && own_pending_ == 0 && life_.preparing())
    life_.go_on();
}

// -- Failing -------------------------------------------------------------------------------------

void communicator_actor::handle(suspected& message) {
  const auto is_final = [](const breakdown& news) {
    return news.why.code != errc::peer_left && news.why.code != errc::unreachable &&
           news.why.code != errc::peer_gave_up;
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
    stall_detector_.patrol();
}

void communicator_actor::handle(answers_due&) {
  stall_detector_.conclude();
  wind_down();
}

void communicator_actor::handle(interrupted& message) {
  if (!is_ours(message) || broken_)
    return;
  if (message.why == interruption::deadline)
    return stall_detector_.on_deadline(std::move(message.op));
  abandon({{errc::cancelled, fmt::format("rank {} cancelled a collective", rank_of(node_.self()))},
           node_.self()});
  wind_down();
}

void communicator_actor::abandon(breakdown news) {
  if (broken_)
    return;
  // Once we are leaving, the others may still be finishing calls that need nothing more from us.
  if (!life_.ending())
    notices_.spread(notice::failure{news.why.code, news.culprit, news.why.cause});
  else if (!stopped_ && std::exchange(parts_together_, false))
    notices_.spread(notice::no_parting{});
  end_collectives(std::move(news));
}

void communicator_actor::end_collectives(breakdown news) {
  const bool first = !broken_;
  broken_ = std::move(news);
  if (!first)
    return;
  // A shrink has to leave out whoever a caller has been told is gone.
  if (const auto index = ranks_.index_of(broken_->culprit); index && is_loss(broken_->why.code))
    agreements_.on_gone(*index);
  suspicion_limit_.stop();
  stall_detector_.stop();
  for (station* each : stages_)
    each->abandon();
  calls_.abandon(*broken_);
  messages_.close_context(context_, traffic::collective);
}

// -- Hearing -------------------------------------------------------------------------------------

void communicator_actor::handle(heard& message) {
  const notice& text = *message.text;
  const auto from = ranks_.index_of(message.from);
  if (outsider_ || !from || from == ranks_.self || ranks_.members[*from].context != text.from)
    return;
  const bool ends_parting = std::holds_alternative<notice::failure>(text.text) ||
                            std::holds_alternative<notice::no_parting>(text.text) ||
                            std::holds_alternative<notice::revocation>(text.text);
  if (!released_ && !stopped_) {
    on_notice(*from, text);
  } else {
    staff_.answer_for_freed(message.from, text);
    if (ends_parting && !dismissed_ && !stopped_)
      skip_parting();
  }
  wind_down();
}

void communicator_actor::on_notice(int from, const notice& text) {
  const process_id sender = ranks_.members[from].place;
  const auto known = [&](process_id named) { return ranks_.index_of(named) ? named : sender; };
  if (const auto* failure = std::get_if<notice::failure>(&text.text)) {
    abandon({{failure->code, failure->cause}, known(failure->culprit)});
  } else if (const auto* question = std::get_if<notice::question>(&text.text)) {
    on_question(from, question->name);
  } else if (const auto* answer = std::get_if<notice::answer>(&text.text)) {
    stall_detector_.on_answer(sender, *answer);
  } else if (const auto* revoking = std::get_if<notice::revocation>(&text.text)) {
    on_revoked(known(revoking->by));
    revocation_.on_word(from, revoking->wants_word);
  } else if (const auto* ballot = std::get_if<vote>(&text.text)) {
    agreements_.on_vote(from, *ballot);
  } else if (std::holds_alternative<notice::departure>(text.text)) {
    on_gone(from, loss_of(node_, sender, {errc::peer_left, "", "peer has left the communicator"}));
  } else if (std::holds_alternative<notice::no_parting>(text.text)) {
    skip_parting();
  } else {
    agreements_.on_notice(from, text);
  }
  if (text.wants_word())
    notices_.note_dependant(from);
  if (agreements_.closed())
    notices_.depart();
}

// The asker may have been out of reach of the first news.
void communicator_actor::on_question(int from, call_id name) {
  if (revocation_.begun())
    revocation_.on_word(from, true);
  else if (broken_)
    notices_.send(from, notice::failure{broken_->why.code, broken_->culprit, broken_->why.cause});
  else
    stall_detector_.on_question(ranks_.members[from].place, name);
}

void communicator_actor::handle(lost& message) {
  if (const auto index = ranks_.index_of(message.news.culprit); index && !stopped_ && !released_)
    on_gone(*index, message.news);
  wind_down();
}

void communicator_actor::on_gone(int index, const breakdown& news) {
  notices_.note_loss(news);
  if (!broken_)
    stall_detector_.look_for_losses();
  agreements_.on_gone(index);
  revocation_.on_gone(index);
}

// -- Recovering ----------------------------------------------------------------------------------

void communicator_actor::handle(members_changed&) {
  // The world lasts as long as the node, so it speaks for all, even for those that were freed.
  if (context_ == context_id::world)
    messages_.note_lost_members();
  if (agreements_.waits())
    agreements_.take_stock();
  wind_down();
}

void communicator_actor::handle(agreeing& message) {
  agreements_.start(message.op);
}

void communicator_actor::handle(not_agreeing& message) {
  agreements_.give_up(*message.op, message.why);
}

void communicator_actor::revoke() {
  if (open_peers_.exchange(0) != 0 && !node_.stopped())
    node_.threads().submit(
        {[](void* self) { static_cast<communicator_actor*>(self)->post<revoking>(); }, this});
}

void communicator_actor::handle(revoking&) {
  if (!stopped_)
    on_revoked(node_.self());
}

void communicator_actor::on_revoked(process_id by) {
  if (revocation_.begun())
    return;
  open_peers_ = 0;
  revocation_.begin(by);
  end_collectives(
      {{errc::revoked, fmt::format("rank {} revoked the communicator", rank_of(by))}, by});
  messages_.revoke_context(context_);
  for (const member& each : peers_)
    messages_.revoke_transfers(each.place, context_, each.context);
}

void communicator_actor::handle(word_due&) {
  if (!released_ && !stopped_)
    revocation_.pass_over();
  wind_down();
}

// -- Ending --------------------------------------------------------------------------------------

void communicator_actor::handle(stop&) {
  stopped_ = true;
  agreements_.close(stopped_during(node_, "an agreement").why);
  revocation_.stop();
  if (node_.expelled())
    end_collectives(stopped_during(node_, ""));
  else if (calls_.pending() != 0)
    abandon(suspicion_.value_or(stopped_during(node_, "a collective")));
  notices_.depart();
  wind_down();
}

void communicator_actor::skip_parting() {
  if (life_.ending())
    abandon({fault::of(interruption::cancel), node_.self()});
  else if (std::exchange(parts_together_, false))
    notices_.spread(notice::no_parting{});
}

void communicator_actor::handle(freed&) {
  freed_ = true;
  wind_down();
}

void communicator_actor::bow_out() {
  released_ = true;
  agreements_.close({errc::cancelled, "the communicator was freed"});
  revocation_.stop();
  notices_.depart();
  messages_.close_context(context_, traffic::user);
}

[[gnu::noinline]] void communicator_actor::wind_down() {
  if (!(freed_ || stopped_) || dismissed_ || calls_.pending() != 0 || own_pending_ != 0 ||
      agreements_.pending() || revocation_.under_way())
    return;
  if (freed_ && !released_)
    bow_out();
  const bool over = life_.end(parts_together_ && !broken_ && !stopped_);
  stall_detector_.stop();
  if (!over || !freed_)
    return;
  dismissed_ = true;
  next_step_.unlink();
  suspicion_limit_.stop();
  while (!stages_.empty())
    remove_stage(*stages_.back());
  staff_.close(context_);
  actors_.dismiss(*this);
}

void communicator_actor::remove_stage(station& idle) {
  std::erase(stages_, &idle);
  actors_.dismiss(idle.actor());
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
  out["communicator"] = static_cast<std::uint64_t>(context_);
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
