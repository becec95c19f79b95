#include "actors/windows/window_actor.hpp"

#include "actors/core/warnings.hpp"
#include "actors/messaging/endpoint.hpp"
#include "actors/windows/updater.hpp"
#include "runtime/base/memcheck.hpp"

#include <fmt/core.h>

namespace tutti::detail {

namespace {

/// Calls a handler, or with no notice only lets go of it: its destructor is users' code too.
class notice_errand final : public callback, public pooled {
public:
  static void queue(poller& loop, std::shared_ptr<notice_handler> handler,
                    const std::optional<put_notice>& notice = {}) {
    if (handler)
      loop.call_later(*new notice_errand{std::move(handler), notice});
  }

  void call() noexcept override {
    const user_code scope{"the handler of a put's notice"};
    if (notice_)
      (*handler_)(*notice_);
    delete this;
  }

private:
  notice_errand(std::shared_ptr<notice_handler> handler, const std::optional<put_notice>& notice)
      : handler_(std::move(handler)), notice_(notice) {}

  std::shared_ptr<notice_handler> handler_;
  std::optional<put_notice> notice_;
};

} // namespace

window_actor::window_actor(window_parts parts, std::span<std::byte> memory, shareable_memory own)
    : pinned("tutti.window", parts.node.loop()), node_(parts.node), actors_(parts.actors),
      endpoints_(parts.endpoints), parties_(parts.parties), memory_(memory), own_(std::move(own)),
      key_(window_key_access::make(node_.self(), parties_.new_id(), memory.size())) {}

void window_actor::send(const lessee& to, window_step step, byte_view body,
                        unsent_bytes tally) const {
  window_link{endpoints_, to.first}.send({step, to.second, window_key_access::id(key_)}, body,
                                         std::move(tally));
}

void window_actor::handle(arrived& message) {
  const auto header = window_header::of(message.lease.header());
  const lessee asker{message.peer, header.from};
  if (header.step == window_step::release) {
    leases_.erase(asker);
    return close_if_free();
  }
  if (!(header.step == window_step::attach ? on_attach(asker, message.lease)
                                           : serve(asker, header, message.lease)))
    window_link{endpoints_, message.peer}.reject(message.lease.header());
}

// -- Leases --------------------------------------------------------------------------------------

bool window_actor::on_attach(const lessee& asker, const frame& lease) {
  const auto size = lease.as<std::uint64_t>();
  if (!size || leases_.contains(asker))
    return false;
  if (phase_ != phase::open || *size != memory_.size() || !node_.takes_sends()) {
    send(asker, window_step::refuse);
    return true;
  }
  leases_[asker] = std::make_shared<std::uint64_t>(0);
  const window_link link{endpoints_, asker.first};
  if (borrows())
    memcheck::written_from_outside(memory_);
  const grant_body ways = ways_for(link);
  const byte_view descriptor = descriptor_for(link);
  std::vector<std::byte> body(sizeof ways + descriptor.size());
  std::memcpy(body.data(), &ways, sizeof ways);
  copy_bytes(body.data() + sizeof ways, descriptor.data(), descriptor.size());
  send(asker, window_step::grant, body);
  return true;
}

grant_body window_actor::ways_for(const window_link& link) {
  grant_body ways;
  if (link.peer == node_.self() || link.direct())
    ways.base = reinterpret_cast<std::uintptr_t>(memory_.data());
  memory_exchange* const exchange = endpoints_.sharing();
  if (!own_.file || exchange == nullptr || link.peer == node_.self() ||
      !node_.peers().same_host(link.peer, node_.self()))
    return ways;
  if (const auto address = node_.peers().address(link.peer, exchange->transport_name())) {
    if (const auto invitation = exchange->invite(own_, *address)) {
      mapped_ = true;
      ways.invited = 1;
      ways.invitation = static_cast<std::uint64_t>(*invitation);
    }
  }
  return ways;
}

// Where registering fails, as over a limit on locked memory, accesses are served.
byte_view window_actor::descriptor_for(const window_link& link) {
  memory_domain* const domain = link.domain();
  if (domain == nullptr || memory_.empty())
    return {};
  const auto [known, fresh] = registrations_.try_emplace(domain);
  if (fresh)
    if (auto made = domain->register_memory(memory_))
      known->second = std::move(*made);
  return known->second ? known->second->descriptor() : byte_view{};
}

void window_actor::handle(peer_gone& message) {
  const auto first = leases_.lower_bound({message.peer, party_id{}});
  if (first == leases_.end() || first->first.first != message.peer)
    return;
  if (window_link{endpoints_, message.peer}.may_still_write()) {
    writers_.insert(message.peer);
    return loop().start(next_look_, time_for_a_copy);
  }
  // The endpoint outlasts the verdict only if the peer has not hung up.
  if (mapped_ && endpoints_.find(message.peer) != nullptr &&
      node_.peers().same_host(message.peer, node_.self()))
    mapped_by_the_dead_ = true;
  std::erase_if(leases_, [&](const auto& each) { return each.first.first == message.peer; });
  close_if_free();
}

void window_actor::handle(look_due&) {
  for (const process_id peer : std::exchange(writers_, {}))
    post<peer_gone>(peer);
}

// -- Serving -------------------------------------------------------------------------------------

bool window_actor::serve(const lessee& asker, const window_header& header, const frame& lease) {
  const auto held = leases_.find(asker);
  if (held == leases_.end() || header.step > window_step::sync || *held->second > window_credit)
    return false;
  ++served_frames_;
  if (header.step == window_step::notify)
    return on_notify(asker.first, lease);
  std::array<std::byte, window_link::longest_body> answer;
  const auto size = header.step == window_step::sync
                        ? std::optional<std::size_t>{0}
                        : serve_pieces(header, lease.payload(), answer);
  if (size && header.step != window_step::write && header.step != window_step::update)
    answer_lessee(asker, {answer.data(), *size}, held->second);
  return size.has_value();
}

// Views run out of credit without answers, which is what stops a flood of notices for a slow
// handler.
void window_actor::answer_lessee(const lessee& asker, byte_view body, unsent_bytes tally) {
  if (!backlog_.is_full()) [[likely]]
    return send(asker, window_step::answer, body, std::move(tally));
  backlog_.hold(
      [this, asker, kept = std::vector(body.begin(), body.end()), tally = std::move(tally)] {
        if (leases_.contains(asker))
          send(asker, window_step::answer, kept, tally);
      });
}

/// Returns the size of the answer, or nothing if the frame makes no sense.
std::optional<std::size_t> window_actor::serve_pieces(const window_header& header, byte_view body,
                                                      std::span<std::byte> answer) {
  const bool atomic = header.step == window_step::update || header.step == window_step::fetch;
  const bool answered = header.step == window_step::read || header.step == window_step::fetch;
  const update how = atomic ? update_in(header.detail) : update{};
  const auto changer = atomic ? updater::of(how) : std::nullopt;
  if (atomic && !changer)
    return std::nullopt;
  const std::size_t brought = atomic ? updater::operands_per_byte(how) : answered ? 0 : 1;
  std::size_t filled = 0;
  while (!body.empty()) {
    const auto piece = take_from<window_piece>(body);
    if (!piece || !piece->within(memory_.size()) || piece->length % how.element_size != 0 ||
        piece->length > answer.size() - filled || piece->length * brought > body.size())
      return std::nullopt;
    std::byte* const target = memory_.data() + piece->offset;
    std::byte* const before = answered ? answer.data() + filled : nullptr;
    if (atomic)
      changer->apply(target, piece->length, body.data(), before, mapped_);
    else if (answered)
      copy_bytes(before, target, piece->length);
    else
      copy_bytes(target, body.data(), piece->length);
    body = body.subspan(piece->length * brought);
    filled += answered ? piece->length : 0;
  }
  return filled;
}

bool window_actor::on_notify(process_id source, const frame& lease) {
  const auto body = lease.as<notice_body>();
  if (!body || body->put.offset > memory_.size())
    return false;
  ++notices_;
  if (!handler_ && !std::exchange(told_of_loss_, true))
    node_.warn(
        warning_kind::lost_notice,
        fmt::format("the notice of a put from rank {} was lost: its window has no handler; call "
                    "on_notice or subscribe before handing out the key",
                    rank_of(source)));
  if (handler_)
    backlog_.add(0);
  notice_errand::queue(loop(), handler_,
                       put_notice{key_, rank_of(source), body->put.offset,
                                  byte_count{body->put.length}, body->value});
  return true;
}

void window_actor::handle(handler_changed& message) {
  if (phase_ < phase::closed)
    handler_.swap(message.handler);
  notice_errand::queue(loop(), std::move(message.handler));
}

// -- Ending --------------------------------------------------------------------------------------

void window_actor::handle(start& message) {
  withdrawals_.push_back(message.op);
  withdraw();
}

void window_actor::handle(stop&) {
  withdraw();
}

void window_actor::handle(freed&) {
  freed_ = true;
  withdraw();
}

void window_actor::withdraw() {
  if (phase_ == phase::open) {
    phase_ = phase::withdrawing;
    for (const auto& [holder, unsent] : leases_)
      send(holder, window_step::recall);
  }
  close_if_free();
}

void window_actor::close_if_free() {
  if (phase_ == phase::open || !leases_.empty())
    return;
  if (phase_ == phase::withdrawing) {
    phase_ = phase::closed;
    parties_.leave(window_key_access::id(key_));
    registrations_.clear();
    next_look_.stop();
    // A holder that was declared dead may wake up, and still has its mapping.
    if (mapped_by_the_dead_ && !freed_)
      own_.make_private(memory_.size());
    own_.file = {};
    notice_errand::queue(loop(), std::move(handler_));
  }
  while (!withdrawals_.empty())
    take_front(withdrawals_).succeed();
  if (freed_ && std::exchange(phase_, phase::dismissed) == phase::closed)
    actors_.dismiss(*this);
}

void window_actor::report(state_report& out) const {
  out["window"] = static_cast<std::uint64_t>(window_key_access::id(key_));
  out["size"] = memory_.size();
  out["state"] = phase_ == phase::open          ? "open"
                 : phase_ == phase::withdrawing ? "withdrawing"
                                                : "withdrawn";
  out["leases"] = leases_.size();
  out["served_frames"] = served_frames_;
  out["notices"] = notices_;
}

} // namespace tutti::detail
