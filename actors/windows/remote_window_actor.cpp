#include "actors/windows/remote_window_actor.hpp"

#include "actors/core/pending_list.hpp"
#include "runtime/base/byte_io.hpp"
#include "transports/interface/memory_exchange.hpp"
#include "transports/interface/native_access.hpp"

namespace tutti::detail {

namespace {

constexpr int parts_per_turn = 64;

process_id target_of(const node_context& node, const window_key& key) {
  return window_key_access::well_formed(key) && node.has(key.home()) ? window_key_access::home(key)
                                                                     : stranger;
}

} // namespace

remote_window_actor::remote_window_actor(window_parts parts, window_key key)
    : pinned("tutti.view", parts.node.loop()), key_(key), parts_(parts),
      link_{parts.endpoints, target_of(parts.node, key)}, id_(parts.sides.new_id()),
      framed_(link_, window_key_access::id(key), id_),
      large_(parts, link_, window_key_access::id(key), id_, *this,
             std::bind_front(&remote_window_actor::end_offer, this)) {}

void remote_window_actor::send(window_step step, byte_view body) const {
  link_.send({step, window_key_access::id(key_), id_}, body);
}

// -- Attaching -----------------------------------------------------------------------------------

void remote_window_actor::attach() {
  if (target() == stranger)
    return end({errc::withdrawn, "the key names no window of this job"});
  if (parts_.endpoints.find_or_open(target()) == nullptr)
    return end(parts_.endpoints.why_closed(target()));
  phase_ = phase::attaching;
  parts_.sides.enter(id_, *this);
  send(window_step::attach, bytes_of(key_.size().value()));
}

// If mapping fails, the accesses take the other paths.
bool remote_window_actor::on_grant(byte_view body) {
  byte_reader in{body};
  grant_body granted;
  if (!in.plain(granted) || in.rest.size() > registration::longest_descriptor)
    return false;
  phase_ = phase::attached;
  granted_ = true;
  if (target() == node().self()) {
    mapping_ = {std::shared_ptr<void>{}, reinterpret_cast<std::byte*>(granted.base)};
  } else if (granted.invited != 0 && parts_.endpoints.sharing() != nullptr) {
    if (auto taken = parts_.endpoints.sharing()->accept(memory_key{granted.invitation},
                                                        key_.size().value(), granted.offset))
      mapping_ = std::move(taken->base);
  } else if (granted.file.process != 0 && node().peers().same_host(target(), node().self())) {
    if (auto taken = granted.file.map(key_.size().value(), granted.offset))
      mapping_ = std::move(taken->base);
  }
  if (const auto rest = body.last(in.rest.size()); granted.base != 0 || !rest.empty())
    address_ =
        std::make_shared<window_address>(window_address{granted.base, {rest.begin(), rest.end()}});
  return true;
}

void remote_window_actor::handle(arrived& message) {
  const auto step = window_header::of(message.received.header()).step;
  if (phase_ >= phase::ended) {
    if (step == window_step::grant && message.peer == target())
      send(window_step::release);
    return;
  }
  bool valid =
      message.peer == target() && (phase_ == phase::attaching) == (step <= window_step::refuse);
  if (valid && step == window_step::grant) {
    valid = on_grant(message.received.payload());
  } else if (valid && step == window_step::refuse) {
    end({errc::withdrawn, "the window's key was withdrawn, or never named one"});
  } else if (valid && step == window_step::answer) {
    valid = framed_.on_answer(message.received.payload());
  } else if (valid && step == window_step::message_ended) {
    const auto told = message.received.as<message_outcome>();
    valid = told && large_.on_outcome(*told);
  } else if (valid && step == window_step::recall) {
    phase_ = phase::releasing;
    refusal_ = {errc::withdrawn, "the window's key was withdrawn"};
    withdrawn_.store(true, std::memory_order_release);
    refuse_queued();
  } else {
    valid = false;
  }
  if (!valid)
    window_link{parts_.endpoints, message.peer}.reject(message.received.header());
  make_progress();
}

// -- Accesses ------------------------------------------------------------------------------------

void remote_window_actor::handle(start& message) {
  operation& op = message.op;
  const bool flushes = op.kind == operation_kind::flush;
  if (phase_ == phase::fresh && !flushes)
    attach();
  const byte_range plain{op.word, op.data.size};
  if (refusal_ && !flushes)
    refuse(op);
  else if (op.kind != operation_kind::window_access && !plain.within(key_.size().value()))
    op.fail(beyond_the_window(plain, key_.size().value()));
  else
    queue_.push_back(op);
  make_progress();
}

/// Call it after every event that may have unblocked or finished an access.
void remote_window_actor::make_progress() {
  int parts = 0;
  while (!queue_.empty() && parts < parts_per_turn && advance(queue_.front()))
    ++parts;
  if (parts == parts_per_turn)
    loop().defer(next_slice_);
  if (freed_ || phase_ > phase::attached)
    wind_down();
  fast_path_open_ = phase_ == phase::attached && mapping_.get() != nullptr && queue_.empty();
}

bool remote_window_actor::advance_flush(operation& op) {
  if (offered_ > 0 || !large_.idle())
    return false;
  framed_.confirm();
  if (!framed_.idle())
    return false;
  op.unlink();
  std::atomic_thread_fence(std::memory_order_seq_cst);
  if (refused_any_)
    refuse(op);
  else if (const auto why = std::exchange(unflushed_failure_, {}))
    op.fail(*why);
  else
    op.succeed();
  return true;
}

// An atomic access must not overtake one that is being served. For a window of its own process,
// this actor runs on the window's poller, and so may also change elements that are not lock-free.
bool remote_window_actor::maps(const access_plan& plan) const {
  return mapping_.get() != nullptr && (!plan.atomic() || target() == node().self() ||
                                       (plan.lock_free && !framed_.has_atomics()));
}

// Where ranks outnumber CPUs, an owner that waits is mostly not running.
bool remote_window_actor::copies(const access_plan& plan) const {
  constexpr std::uint64_t longest_served_by_choice = 32 << 10;
  if (!address_ || plan.atomic() || plan.shape != nullptr || !plan.outgoing.contiguous() ||
      !plan.incoming.contiguous())
    return false;
  const bool by_the_kernel = address_->base != 0;
  return !by_the_kernel || plan.size > longest_served_by_choice ||
         !owner_polls_.load(std::memory_order_relaxed) || node().threads().is_crowded();
}

/// Does a part of the first access in the queue, and returns whether more can follow at once.
bool remote_window_actor::advance(operation& op) {
  if (op.kind == operation_kind::flush)
    return advance_flush(op);
  const auto plan = access_plan::of(op);
  if (phase_ != phase::attached || op.at == operation_phase::offered ||
      (plan.notice && (offered_ > 0 || !framed_.has_credit())))
    return false;
  if (plan.mapping != nullptr) {
    hand_out_mapping(op, *plan.mapping);
    return true;
  }
  const bool serves = position_ < plan.size && !maps(plan);
  if (serves && op.at == operation_phase::queued && copies(plan)) {
    hand_to_endpoint(op, plan);
    return true;
  }
  if (serves && position_ == 0 && large_accesses::suits(plan)) {
    if (!large_.has_room())
      return false;
    offer(op, plan);
    large_.start(op, plan);
    return true;
  }
  if (serves && !framed_.has_credit())
    return false;
  op.at = operation_phase::moving;
  if (serves) {
    position_ = framed_.send_part(op, plan, position_);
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

/// Ends the first access in the queue, whose last part has gone, or leaves it to await its answer.
void remote_window_actor::finish(operation& op, const access_plan& plan, bool served) {
  op.unlink();
  position_ = 0;
  if (plan.notice)
    framed_.notify(*plan.notice);
  if (served && (plan.answered() || plan.synchronous)) {
    op.at = operation_phase::awaiting_answer;
    if (plan.synchronous)
      framed_.confirm(&op);
    return;
  }
  if (plan.synchronous)
    std::atomic_thread_fence(std::memory_order_seq_cst);
  op.succeed();
}

void remote_window_actor::hand_out_mapping(operation& op, std::span<std::byte>& into) {
  const std::size_t size = key_.size().value();
  if (mapping_.get() == nullptr && size > 0)
    return drop(op, {errc::unreachable, "only allocated memory on this host can be mapped, and "
                                        "that takes shared memory and a free descriptor"});
  user_mapping_ = mapping_;
  into = {mapping_.get(), size};
  op.unlink();
  op.succeed();
}

// An access with a notice stays in the queue, so that notices keep their order.
void remote_window_actor::offer(operation& op, const access_plan& plan) {
  if (!plan.notice)
    op.unlink();
  op.at = operation_phase::offered;
  ++offered_;
}

void remote_window_actor::end_offer(operation& op, const std::optional<fault>& failure) {
  --offered_;
  if (failure) {
    if (op.flush_group == 0 && !access_plan::of(op).answered())
      unflushed_failure_ = failure;
    drop(op, *failure);
  } else if (!access_plan::of(op).notice) {
    op.succeed();
  } else if (refusal_) {
    take_back(op);
  } else {
    op.at = operation_phase::moving;
    position_ = access_plan::of(op).size;
  }
}

void remote_window_actor::hand_to_endpoint(operation& op, const access_plan& plan) {
  const region& local = plan.answered() ? plan.incoming : plan.outgoing;
  offer(op, plan);
  link_.copy(std::make_unique<window_copy>(window_copy{
      {}, this, id_, address_, plan.offset, {local.base, local.size}, !plan.answered(), &op}));
}

void remote_window_actor::handle(copied& message) {
  const window_copy& job = *message.job;
  if (job.ended == window_copy::outcome::never)
    address_ = nullptr;
  if (job.ended == window_copy::outcome::done) {
    copied_bytes_ += job.local.size();
    end_offer(*job.op, {});
  } else if (job.ended == window_copy::outcome::failed) {
    end_offer(*job.op, fault{errc::system_error, "the transport reports: " + job.cause});
  } else {
    --offered_;
    take_back(*job.op);
  }
  make_progress();
}

void remote_window_actor::handle(message_ended& ended) {
  large_.on_message_ended(*ended.message);
  make_progress();
}

/// Queues an access that the endpoint could not copy to be served, ahead of all that have yet to
/// start.
void remote_window_actor::take_back(operation& op) {
  op.unlink();
  op.at = operation_phase::moving;
  if (op.flush_group != 0)
    op.fail(fault::of(static_cast<interruption>(op.flush_group - 1)));
  else if (refusal_)
    refuse(op);
  else
    queue_.insert(position_ > 0 ? std::next(queue_.begin()) : queue_.begin(), op);
}

// A buffer that the endpoint has stays borrowed, so the interruption waits in `flush_group`.
void remote_window_actor::handle(interrupted& message) {
  if (!is_ours(message))
    return;
  operation& op = *message.op;
  if (op.at == operation_phase::offered) {
    op.flush_group = static_cast<std::uint32_t>(message.why) + 1;
    large_.interrupt(op, message.why);
  } else if (message.why != interruption::cancel || op.at == operation_phase::queued ||
             access_plan::of(op).step == window_step::read) {
    drop(op, fault::of(message.why));
  }
  make_progress();
}

void remote_window_actor::drop(operation& op, const fault& why) {
  if (!queue_.empty() && &queue_.front() == &op)
    position_ = 0;
  op.unlink();
  if (op.at != operation_phase::queued)
    framed_.disown(op);
  if (target() == stranger)
    op.fail(error{why.code, "access a window", why.cause});
  else
    op.fail(why);
}

void remote_window_actor::refuse(operation& op) {
  refused_any_ = true;
  drop(op, *refusal_);
}

void remote_window_actor::refuse_queued() {
  for (auto next = queue_.begin(); next != queue_.end();) {
    if (operation& op = *next++; op.at == operation_phase::offered)
      op.unlink();
    else if (op.kind != operation_kind::flush)
      refuse(op);
  }
}

// -- Ending --------------------------------------------------------------------------------------

void remote_window_actor::handle(peer_gone& message) {
  end(message.why);
  make_progress();
}

void remote_window_actor::handle(stop&) {
  end(node().expelled() ? node().why_stopped() : fault{errc::cancelled, "the node is stopping"});
  make_progress();
}

void remote_window_actor::handle(freed&) {
  freed_ = true;
  make_progress();
}

void remote_window_actor::end(const fault& why) {
  if (phase_ >= phase::ended)
    return;
  phase_ = phase::ended;
  refusal_ = why;
  if (why.code == errc::withdrawn)
    withdrawn_.store(true, std::memory_order_release);
  refused_any_ = true;
  refuse_queued();
  framed_.fail_all(why);
  large_.fail_all(why);
}

void remote_window_actor::wind_down() {
  if (offered_ > 0 || !large_.idle() || !queue_.empty() || phase_ == phase::dismissed)
    return;
  // A paused target must not keep this actor alive. A grant that still comes is released.
  if (phase_ == phase::attaching)
    link_.forget(id_, false);
  if (phase_ < phase::ended) {
    phase_ = std::max(phase_, phase::releasing);
    framed_.confirm();
    if (!framed_.idle())
      return;
    phase_ = phase::ended;
  }
  parts_.sides.leave(id_);
  mapping_ = nullptr;
  if (std::exchange(granted_, false)) {
    link_.forget(id_, true);
    send(window_step::release);
  }
  if (freed_) {
    phase_ = phase::dismissed;
    next_slice_.unlink();
    parts_.actors.dismiss(*this);
  }
}

void remote_window_actor::report(state_report& out) const {
  out["view"] = static_cast<std::uint64_t>(id_);
  out["home"] = static_cast<std::uint64_t>(key_.home().value());
  out["refusal"] = refusal_ ? refusal_->cause : "";
  out["mapped_bytes"] = mapped_bytes_;
  out["copied_bytes"] = copied_bytes_;
  out["served_bytes"] = framed_.bytes() + large_.bytes();
}

void remote_window_actor::list_pending(pending_list& out) {
  const auto add = [&](const operation& op, const char* awaited_to) {
    if (op.kind == operation_kind::flush)
      return out.add({"flush of a window", awaited_to, {target()}, pending_list::need::pollers});
    const auto plan = access_plan::of(op);
    const char* noun = plan.atomic() ? "atomic access" : plan.answered() ? "get" : "put";
    out.add_access(noun, plan.shape != nullptr ? std::nullopt : std::optional{plan.offset},
                   plan.size, target(), awaited_to);
  };
  framed_.for_each([&](const operation& op) {
    if (op.at == operation_phase::awaiting_answer)
      add(op, "to answer");
  });
  large_.for_each([&](const operation& op) { add(op, "to serve it"); });
  // The endpoint lists those that it has.
  for (const operation& op : queue_)
    if (op.at != operation_phase::offered)
      add(op, phase_ == phase::attaching ? "to open the window" : "to serve what came before");
}

} // namespace tutti::detail
