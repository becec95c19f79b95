#include "actors/windows/window_actor.hpp"

#include "actors/core/pending_list.hpp"
#include "actors/core/warnings.hpp"
#include "actors/messaging/endpoint.hpp"
#include "actors/windows/atomic_kernel.hpp"
#include "runtime/base/byte_io.hpp"
#include "runtime/base/memcheck.hpp"

#include <fmt/core.h>

namespace tutti::detail {

namespace {

/// Calls a notice handler or, with no notice, only destroys it, since its destructor is user code
/// too.
class notice_callback final : public callback, public pooled {
public:
  static void queue(poller& loop, std::shared_ptr<notice_handler> handler,
                    const std::optional<put_notice>& notice = {}) {
    if (handler)
      loop.call_later(*new notice_callback{std::move(handler), notice});
  }

  void call() noexcept override {
    const user_code scope{"the handler of a put's notice"};
    if (notice_)
      (*handler_)(*notice_);
    delete this;
  }

private:
  notice_callback(std::shared_ptr<notice_handler> handler, const std::optional<put_notice>& notice)
      : handler_(std::move(handler)), notice_(notice) {}

  std::shared_ptr<notice_handler> handler_;
  std::optional<put_notice> notice_;
};

} // namespace

window_actor::window_actor(window_parts parts, std::span<std::byte> memory, shareable_memory own)
    : pinned("tutti.window", parts.node.loop()), parts_(parts), memory_(memory),
      own_(std::move(own)),
      key_(window_key_access::make(parts.node.self(), parts.sides.new_id(), memory.size())) {}

void window_actor::send(const origin_id& to, window_step step, byte_view body,
                        unsent_bytes unsent) const {
  window_link{parts_.endpoints, to.first}.send({step, to.second, window_key_access::id(key_)}, body,
                                               std::move(unsent));
}

void window_actor::handle(arrived& message) {
  const auto header = window_header::of(message.received.header());
  const origin_id origin{message.peer, header.from};
  if (header.step == window_step::release) {
    attachments_.erase(origin);
    abandon_messages(origin.first, origin.second);
    return close_if_free();
  }
  if (!serve(origin, header, message.received))
    window_link{parts_.endpoints, message.peer}.reject(message.received.header());
}

// -- Attaching -----------------------------------------------------------------------------------

void window_actor::handle(attach_request& message) {
  const origin_id origin{message.peer, window_header::of(message.received->header()).from};
  const auto size = message.received->as<std::uint64_t>();
  if (!size || attachments_.contains(origin))
    return window_link{parts_.endpoints, message.peer}.reject(message.received->header());
  if (phase_ != phase::open || *size != memory_.size() || !node().takes_sends())
    return send(origin, window_step::refuse);
  attachments_.try_emplace(origin);
  if (borrows())
    memcheck::written_from_outside(memory_);
  else if (!listed_)
    listed_.emplace(loop().lasting_ranges(), memory_);
  byte_writer<std::vector<std::byte>> out;
  out.plain(make_grant(message.peer, message.paths));
  const byte_view descriptor = descriptor_for(message.paths.domain);
  out.append(descriptor.data(), descriptor.size());
  send(origin, window_step::grant, out.bytes);
}

grant_body window_actor::make_grant(process_id peer, copy_paths paths) {
  grant_body granted{.offset = own_.offset};
  if (peer == node().self() || paths.direct)
    granted.base = reinterpret_cast<std::uintptr_t>(memory_.data());
  if (!own_.file || peer == node().self() || !node().peers().same_host(peer, node().self()))
    return granted;
  memory_exchange* const exchange = parts_.endpoints.sharing();
  if (const auto address =
          exchange ? node().peers().address(peer, exchange->transport_name()) : std::nullopt) {
    if (const auto invitation = exchange->invite(own_, *address)) {
      mapped_ = true;
      granted.invited = 1;
      granted.invitation = static_cast<std::uint64_t>(*invitation);
    }
  } else if (paths.domain != nullptr && paths.domain->shares_memory()) {
    mapped_ = true;
    granted.file = own_.name();
  }
  return granted;
}

// Where registering fails, as over a limit on locked memory, accesses are served.
byte_view window_actor::descriptor_for(memory_domain* domain) {
  if (domain == nullptr || memory_.empty())
    return {};
  const auto [known, fresh] = registrations_.try_emplace(domain);
  if (fresh)
    known->second = domain->register_memory(memory_).value_or(nullptr);
  return known->second ? known->second->descriptor() : byte_view{};
}

void window_actor::handle(peer_gone& message) {
  const auto first = attachments_.lower_bound({message.peer, window_side_id{}});
  if (first == attachments_.end() || first->first.first != message.peer)
    return;
  if (!window_link{parts_.endpoints, message.peer}.ask_if_writing(parts_.sides,
                                                                  window_key_access::id(key_)))
    detach(message.peer);
}

void window_actor::handle(writer_checked& message) {
  if (phase_ >= phase::closed)
    return;
  if (message.writing) {
    writers_.insert(message.peer);
    return loop().start(writers_timer_, copy_poll_interval);
  }
  // The endpoint outlasts the declaration of death only if the peer has not hung up, and so may
  // still run.
  if (mapped_ && parts_.endpoints.find(message.peer) != nullptr &&
      node().peers().same_host(message.peer, node().self()))
    mapped_by_the_dead_ = true;
  detach(message.peer);
}

void window_actor::detach(process_id peer) {
  std::erase_if(attachments_, [&](const auto& each) { return each.first.first == peer; });
  abandon_messages(peer, {});
  close_if_free();
}

void window_actor::handle(writers_check_due&) {
  for (const process_id peer : std::exchange(writers_, {}))
    post<peer_gone>(peer);
}

// -- Serving -------------------------------------------------------------------------------------

bool window_actor::serve(const origin_id& origin, const window_header& header,
                         const frame& received) {
  const auto held = attachments_.find(origin);
  if (held == attachments_.end() || header.step >= window_step::release ||
      *held->second.unsent > window_credit)
    return false;
  ++served_frames_;
  if (header.step == window_step::notify)
    return on_notify(origin.first, received);
  if (header.step == window_step::abandon_message)
    return abandon_message(origin.first, received);
  if (header.step > window_step::sync)
    return ++held->second.messages <= messages_at_once &&
           start_message(origin, header.step, received);
  std::array<std::byte, window_link::longest_body> answer;
  const auto size = header.step == window_step::sync
                        ? std::optional<std::size_t>{0}
                        : serve_pieces(header, received.payload(), answer);
  if (size && header.step != window_step::write && header.step != window_step::update)
    send_answer(origin, {answer.data(), *size}, held->second.unsent);
  return size.has_value();
}

// Holding answers back makes origins run out of credit, which stops a flood of notices for a slow
// handler.
void window_actor::send_answer(const origin_id& origin, byte_view body, unsent_bytes unsent) {
  if (!backlog_.is_full()) [[likely]]
    return send(origin, window_step::answer, body, std::move(unsent));
  backlog_.hold(
      [this, origin, kept = std::vector(body.begin(), body.end()), unsent = std::move(unsent)] {
        if (attachments_.contains(origin))
          send(origin, window_step::answer, kept, unsent);
      });
}

/// Returns the size of the answer, or nothing if the frame makes no sense.
std::optional<std::size_t> window_actor::serve_pieces(const window_header& header, byte_view body,
                                                      std::span<std::byte> answer) {
  const bool atomic = header.step == window_step::update || header.step == window_step::fetch;
  const bool answered = header.step == window_step::read || header.step == window_step::fetch;
  const update how = atomic ? update_in(header.detail) : update{};
  const auto kernel = atomic ? atomic_kernel::of(how) : std::nullopt;
  if (atomic && !kernel)
    return std::nullopt;
  const std::size_t sent_per_byte = atomic     ? atomic_kernel::operands_per_byte(how)
                                    : answered ? 0
                                               : 1;
  std::size_t filled = 0;
  for (byte_reader in{body}; !in.rest.empty();) {
    byte_range piece;
    if (!in.plain(piece) || !piece.within(memory_.size()) || piece.length % how.element_size != 0 ||
        piece.length > answer.size() - filled || piece.length * sent_per_byte > in.rest.size())
      return std::nullopt;
    const std::byte* const data = body.last(in.rest.size()).data();
    std::byte* const target = memory_.data() + piece.offset;
    std::byte* const before = answered ? answer.data() + filled : nullptr;
    if (atomic)
      kernel->apply(target, piece.length, data, before, mapped_);
    else if (answered)
      copy_bytes(before, target, piece.length);
    else
      copy_bytes(target, data, piece.length);
    in.rest.remove_prefix(piece.length * sent_per_byte);
    filled += answered ? piece.length : 0;
  }
  return filled;
}

bool window_actor::on_notify(process_id source, const frame& received) {
  const auto body = received.as<notice_body>();
  if (!body || body->put.offset > memory_.size())
    return false;
  ++notices_;
  if (!handler_ && !std::exchange(warned_of_lost_notice_, true))
    node().warn(
        warning_kind::lost_notice,
        fmt::format("the notice of a put from rank {} was lost: its window has no handler; call "
                    "on_notice or subscribe before handing out the key",
                    rank_of(source)));
  if (handler_)
    backlog_.add(0);
  notice_callback::queue(loop(), handler_,
                         put_notice{key_, rank_of(source), body->put.offset,
                                    byte_count{body->put.length}, body->value});
  return true;
}

void window_actor::handle(handler_changed& message) {
  if (phase_ < phase::closed)
    handler_.swap(message.handler);
  notice_callback::queue(loop(), std::move(message.handler));
}

// -- Large accesses ------------------------------------------------------------------------------

bool window_actor::start_message(const origin_id& origin, window_step step, const frame& received) {
  const auto asked = received.as<message_request>();
  if (!asked || !asked->place.within(memory_.size()) || asked->tag == envelope::any_tag ||
      messages_.contains({origin.first, asked->tag}))
    return false;
  const auto kind = step == window_step::send_message ? operation_kind::synchronous_send
                                                      : operation_kind::receive;
  const region data{memory_.data() + asked->place.offset, asked->place.length};
  messages_[{origin.first, asked->tag}] = {
      origin.second, &parts_.post_data(kind, origin.first, asked->tag, data, *this)};
  return true;
}

// The message may have ended meanwhile.
bool window_actor::abandon_message(process_id peer, const frame& received) {
  const auto tag = received.as<std::uint64_t>();
  if (const auto found = tag ? messages_.find({peer, *tag}) : messages_.end();
      found != messages_.end())
    found->second.op->interrupt(interruption::abandon);
  return tag.has_value();
}

/// Those of one origin, or of all the peer's.
void window_actor::abandon_messages(process_id peer, std::optional<window_side_id> origin) {
  for (auto next = messages_.lower_bound({peer, 0});
       next != messages_.end() && next->first.first == peer; ++next)
    if (!origin || next->second.origin == origin)
      next->second.op->interrupt(interruption::abandon);
}

void window_actor::handle(message_ended& ended) {
  const envelope& address = ended.message->address;
  const auto served = messages_.extract({address.peer, address.tag});
  if (const auto held = attachments_.find({address.peer, served.mapped().origin});
      held != attachments_.end()) {
    --held->second.messages;
    const message_outcome outcome{address.tag, ended.message->failure() == nullptr};
    send(held->first, window_step::message_ended, bytes_of(outcome), held->second.unsent);
  }
  close_if_free();
}

// -- Ending --------------------------------------------------------------------------------------

void window_actor::handle(start& message) {
  withdrawals_.push_back(message.op);
  withdraw();
}

void window_actor::handle(freed&) {
  freed_ = true;
  withdraw();
}

void window_actor::withdraw() {
  if (phase_ == phase::open) {
    phase_ = phase::withdrawing;
    for (const auto& [origin, held] : attachments_)
      send(origin, window_step::recall);
  }
  close_if_free();
}

void window_actor::close_if_free() {
  if (phase_ == phase::open || !attachments_.empty() || !messages_.empty())
    return;
  if (phase_ == phase::withdrawing) {
    phase_ = phase::closed;
    parts_.sides.leave(window_key_access::id(key_));
    registrations_.clear();
    listed_.reset();
    writers_timer_.stop();
    // An origin that was declared dead may wake up, and still has its mapping.
    if (mapped_by_the_dead_ && !freed_)
      own_.make_private(memory_.size());
    own_.file = {};
    notice_callback::queue(loop(), std::move(handler_));
  }
  while (!withdrawals_.empty())
    take_front(withdrawals_).succeed();
  if (freed_ && std::exchange(phase_, phase::dismissed) == phase::closed)
    parts_.actors.dismiss(*this);
}

void window_actor::report(state_report& out) const {
  out["window"] = static_cast<std::uint64_t>(window_key_access::id(key_));
  out["size"] = memory_.size();
  out["state"] = phase_ == phase::open          ? "open"
                 : phase_ == phase::withdrawing ? "withdrawing"
                                                : "withdrawn";
  out["leases"] = attachments_.size();
  out["served_frames"] = served_frames_;
  out["notices"] = notices_;
}

void window_actor::list_pending(pending_list& out) {
  if (phase_ != phase::withdrawing)
    return;
  pending_operation entry{"withdrawal of a window (" + std::to_string(memory_.size()) + " bytes)",
                          "to let go of it",
                          {},
                          pending_list::need::pollers};
  for (const auto& [origin, held] : attachments_)
    if (entry.awaited.empty() || entry.awaited.back() != origin.first)
      entry.awaited.push_back(origin.first);
  out.add(std::move(entry));
}

} // namespace tutti::detail
