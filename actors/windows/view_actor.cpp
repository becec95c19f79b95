#include "actors/windows/view_actor.hpp"

#include "transports/interface/memory_exchange.hpp"
#include "transports/interface/native_access.hpp"

namespace tutti::detail {

namespace {

constexpr int parts_per_turn = 64;
constexpr std::uint64_t atomic_slice = 64 << 10;

fault key_withdrawn() {
  return {errc::withdrawn, "the window's key was withdrawn"};
}

process_id home_in(const node_context& node, const window_key& key) {
  return window_key_access::well_formed(key) && node.has(key.home()) ? window_key_access::home(key)
                                                                     : stranger;
}

} // namespace

view_actor::view_actor(window_parts parts, window_key key)
    : pinned("tutti.view", parts.node.loop()), key_(key), parts_(parts),
      link_{parts.endpoints, home_in(parts.node, key)}, id_(parts.parties.new_id()),
      served_(link_, window_key_access::id(key), id_) {}

void view_actor::send(window_step step, byte_view body) const {
  link_.send({step, window_key_access::id(key_), id_}, body);
}

// -- The lease -----------------------------------------------------------------------------------

void view_actor::attach() {
  if (home() == stranger)
    return end({errc::withdrawn, "the key names no window of this job"});
  if (parts_.endpoints.find_or_open(home()) == nullptr)
    return end(parts_.endpoints.why_closed(home()));
  phase_ = phase::attaching;
  parts_.parties.enter(id_, *this);
  send(window_step::attach, bytes_of(key_.size().value()));
}

// Memory that cannot be mapped is reached in the other ways.
bool view_actor::on_grant(byte_view body) {
  const auto ways = take_from<grant_body>(body);
  if (!ways || body.size() > registration::longest_descriptor)
    return false;
  phase_ = phase::attached;
  has_lease_ = true;
  if (home() == node().self()) {
    mapping_ = {std::shared_ptr<void>{}, reinterpret_cast<std::byte*>(ways->base)};
  } else if (ways->invited != 0 && parts_.endpoints.sharing() != nullptr) {
    if (auto taken =
            parts_.endpoints.sharing()->accept(memory_key{ways->invitation}, key_.size().value()))
      mapping_ = std::move(taken->base);
  }
  if (ways->base != 0 || !body.empty())
    address_ =
        std::make_shared<window_address>(window_address{ways->base, {body.begin(), body.end()}});
  return true;
}

void view_actor::handle(arrived& message) {
  const auto step = window_header::of(message.lease.header()).step;
  if (phase_ >= phase::ended) {
    if (step == window_step::grant && message.peer == home())
      send(window_step::release);
    return;
  }
  bool sound =
      message.peer == home() && (phase_ == phase::attaching) == (step <= window_step::refuse);
  if (sound && step == window_step::grant) {
    sound = on_grant(message.lease.payload());
  } else if (sound && step == window_step::refuse) {
    end({errc::withdrawn, "the window's key was withdrawn, or never named one"});
  } else if (sound && step == window_step::answer) {
    sound = served_.on_answer(message.lease.payload());
  } else if (sound && step == window_step::recall) {
    phase_ = phase::releasing;
    refusal_ = key_withdrawn();
    withdrawn_.store(true, std::memory_order_release);
    refuse_queued();
  } else {
    sound = false;
  }
  if (!sound)
    window_link{parts_.endpoints, message.peer}.reject(message.lease.header());
  carry_on();
}

// -- Accesses ------------------------------------------------------------------------------------

void view_actor::handle(start& message) {
  operation& op = message.op;
  const bool flushes = op.kind == operation_kind::flush;
  if (phase_ == phase::fresh && !flushes)
    attach();
  const window_piece plain{op.word, op.data.size};
  if (refusal_ && !flushes)
    refuse(op);
  else if (op.kind != operation_kind::window_access && !plain.within(key_.size().value()))
    op.fail(beyond_the_window(plain, key_.size().value()));
  else
    queue_.push_back(op);
  carry_on();
}

/// Follows every event that may have unblocked or finished something.
void view_actor::carry_on() {
  int parts = 0;
  while (!queue_.empty() && parts < parts_per_turn && advance(queue_.front()))
    ++parts;
  if (parts == parts_per_turn)
    loop().defer(next_slice_);
  if (freed_ || phase_ > phase::attached)
    wind_down();
  clear_ = phase_ == phase::attached && mapping_.get() != nullptr && queue_.empty();
}

bool view_actor::advance_flush(operation& op) {
  if (copies_ > 0)
    return false;
  served_.confirm();
  if (!served_.idle())
    return false;
  op.unlink();
  std::atomic_thread_fence(std::memory_order_seq_cst);
  if (refused_any_)
    refuse(op);
  else
    op.succeed();
  return true;
}

// An atomic access must not pass one that is being served. In its own process, a view runs on the
// window's poller, which is all that an element needs that is not lock-free.
bool view_actor::maps(const access_plan& plan) const {
  return mapping_.get() != nullptr &&
         (!plan.atomic() || home() == node().self() || (plan.lock_free && !served_.has_atomics()));
}

/// Does a part of the first in the queue, and returns whether more can follow at once.
bool view_actor::advance(operation& op) {
  if (op.kind == operation_kind::flush)
    return advance_flush(op);
  const auto plan = access_plan::of(op);
  if (phase_ != phase::attached || op.at == stage::offered ||
      (plan.notice && (copies_ > 0 || !served_.has_credit())))
    return false;
  if (plan.mapping != nullptr) {
    lend_mapping(op, *plan.mapping);
    return true;
  }
  const bool serves = position_ < plan.size && !maps(plan);
  if (serves && address_ && op.at == stage::queued && !plan.atomic() && plan.shape == nullptr &&
      plan.outgoing.contiguous() && plan.incoming.contiguous()) {
    hand_to_endpoint(op, plan);
    return true;
  }
  if (serves && !served_.has_credit())
    return false;
  op.at = stage::moving;
  if (serves) {
    position_ = served_.send_part(op, plan, position_);
  } else if (position_ < plan.size) {
    const auto most = plan.atomic() ? atomic_slice - atomic_slice % plan.how.element_size : slice;
    const auto length = std::min(most, plan.size - position_);
    plan.apply(mapping_.get(), position_, length);
    mapped_bytes_ += length;
    position_ += length;
  }
  if (position_ == plan.size) {
    finish(op, plan, serves);
    return true;
  }
  if (!serves)
    loop().defer(next_slice_);
  return serves;
}

/// For the first in the queue, whose last part has gone.
void view_actor::finish(operation& op, const access_plan& plan, bool served) {
  op.unlink();
  position_ = 0;
  if (plan.notice)
    served_.notify(*plan.notice);
  if (served && (plan.answered() || plan.synchronous)) {
    op.at = stage::awaiting_answer;
    if (plan.synchronous)
      served_.confirm(&op);
    return;
  }
  if (plan.synchronous)
    std::atomic_thread_fence(std::memory_order_seq_cst);
  op.succeed();
}

void view_actor::lend_mapping(operation& op, std::span<std::byte>& into) {
  const std::size_t size = key_.size().value();
  if (mapping_.get() == nullptr && size > 0)
    return drop(op, {errc::unreachable, "only allocated memory on this host can be mapped, and "
                                        "that takes the shm transport and a free descriptor"});
  lent_mapping_ = mapping_;
  into = {mapping_.get(), size};
  op.unlink();
  op.succeed();
}

// One with a notice keeps its place, so that notices keep their order.
void view_actor::hand_to_endpoint(operation& op, const access_plan& plan) {
  const region& local = plan.answered() ? plan.incoming : plan.outgoing;
  if (!plan.notice)
    op.unlink();
  op.at = stage::offered;
  ++copies_;
  link_.copy(std::make_unique<window_copy>(window_copy{
      {}, this, id_, address_, plan.offset, {local.base, local.size}, !plan.answered(), &op}));
}

void view_actor::handle(copied& message) {
  const window_copy& job = *message.job;
  operation& op = *job.op;
  const bool done = job.ended == window_copy::outcome::done;
  --copies_;
  copied_bytes_ += done ? job.local.size() : 0;
  if (job.ended == window_copy::outcome::never)
    address_ = nullptr;
  if (job.ended == window_copy::outcome::failed) {
    drop(op, {errc::system_error, "the transport reports: " + job.cause});
  } else if (done && !access_plan::of(op).notice) {
    op.succeed();
  } else if (done && !refusal_) {
    op.at = stage::moving;
    position_ = job.local.size();
  } else {
    take_back(op);
  }
  carry_on();
}

/// Has what the endpoint could not do served, ahead of all that has yet to start.
void view_actor::take_back(operation& op) {
  op.unlink();
  op.at = stage::moving;
  if (op.flush_group != 0)
    op.fail(fault::of(static_cast<interruption>(op.flush_group - 1)));
  else if (refusal_)
    refuse(op);
  else
    queue_.insert(position_ > 0 ? std::next(queue_.begin()) : queue_.begin(), op);
}

// A buffer that the endpoint has stays borrowed, so the interruption waits in `flush_group`.
void view_actor::handle(interrupted& message) {
  if (!is_ours(message))
    return;
  operation& op = *message.op;
  if (op.at == stage::offered)
    op.flush_group = static_cast<std::uint32_t>(message.why) + 1;
  else if (message.why != interruption::cancel || op.at == stage::queued ||
           access_plan::of(op).step == window_step::read)
    drop(op, fault::of(message.why));
  carry_on();
}

void view_actor::drop(operation& op, const fault& why) {
  if (!queue_.empty() && &queue_.front() == &op)
    position_ = 0;
  op.unlink();
  if (op.at != stage::queued)
    served_.disown(op);
  if (home() == stranger)
    op.fail(error{why.code, "access a window", why.cause});
  else
    op.fail(why);
}

void view_actor::refuse(operation& op) {
  refused_any_ = true;
  drop(op, *refusal_);
}

void view_actor::refuse_queued() {
  for (auto next = queue_.begin(); next != queue_.end();) {
    if (operation& op = *next++; op.at == stage::offered)
      op.unlink();
    else if (op.kind != operation_kind::flush)
      refuse(op);
  }
}

// -- Ending --------------------------------------------------------------------------------------

void view_actor::handle(peer_gone& message) {
  end(message.why);
  carry_on();
}

void view_actor::handle(stop&) {
  end(node().expelled() ? node().why_stopped() : fault{errc::cancelled, "the node is stopping"});
  carry_on();
}

void view_actor::handle(freed&) {
  freed_ = true;
  carry_on();
}

void view_actor::end(const fault& why) {
  if (phase_ >= phase::ended)
    return;
  phase_ = phase::ended;
  refusal_ = why;
  if (why.code == errc::withdrawn)
    withdrawn_.store(true, std::memory_order_release);
  refused_any_ = true;
  refuse_queued();
  served_.fail_all(why);
}

void view_actor::wind_down() {
  if (copies_ > 0 || !queue_.empty() || phase_ == phase::dismissed)
    return;
  // An owner that has paused must not keep a view alive. A lease that still comes is given back.
  if (phase_ == phase::attaching)
    link_.forget(id_, false);
  if (phase_ < phase::ended) {
    phase_ = std::max(phase_, phase::releasing);
    served_.confirm();
    if (!served_.idle())
      return;
    phase_ = phase::ended;
  }
  parts_.parties.leave(id_);
  mapping_ = nullptr;
  if (std::exchange(has_lease_, false)) {
    link_.forget(id_, true);
    send(window_step::release);
  }
  if (freed_) {
    phase_ = phase::dismissed;
    next_slice_.unlink();
    parts_.actors.dismiss(*this);
  }
}

void view_actor::report(state_report& out) const {
  out["view"] = static_cast<std::uint64_t>(id_);
  out["home"] = static_cast<std::uint64_t>(key_.home().value());
  out["refusal"] = refusal_ ? refusal_->cause : "";
  out["mapped_bytes"] = mapped_bytes_;
  out["copied_bytes"] = copied_bytes_;
  out["served_bytes"] = served_.bytes();
}

} // namespace tutti::detail
