#include "actors/remote/attachment_exchange.hpp"

#include "actors/remote/packet.hpp"

namespace tutti::detail {

namespace {

using namespace std::chrono_literals;

constexpr duration mapping_sweep_interval = 250ms;
constexpr duration unused_mapping_lifetime = 1s;

} // namespace

// -- Sending -------------------------------------------------------------------------------------

void attachment_exchange::send(process_id peer, buffer data, bool shared) {
  const auto number = ++peers_[peer].attachments_sent;
  if (!shared)
    send_copy(peer, number, std::move(data));
  else if (!peers_[peer].gone)
    untaken_.emplace_hint(untaken_.end(), key{peer, number}, offer{std::move(data)});
}

// The send is synchronous, so that it moves by rendezvous and takes no room in the receiver's pool.
void attachment_exchange::send_copy(process_id peer, std::uint64_t number, buffer data) {
  auto* op = new operation{router_.node(),
                           operation_kind::synchronous_send,
                           traffic::control,
                           {attachment_context, peer, number}};
  op->take(as_operation_data(std::move(data)));
  op->watcher = &discarding_observer();
  router_.route(*op);
}

bool attachment_exchange::on_letter(process_id peer, letter_kind kind, std::uint64_t number,
                                    std::uint64_t word) {
  if (kind == letter_kind::invited) {
    on_invited(peer, number, memory_key{word});
    return true;
  }
  const auto found = untaken_.find({peer, number});
  if (found == untaken_.end())
    return false;
  if (kind == letter_kind::invite_me) {
    const buffer& data = found->second.data;
    peers_.send_control(peer, letter_kind::invited, buffer_segment::reference_to(data).segment,
                        static_cast<std::uint64_t>(invite(peer, data)));
    return true;
  }
  if (kind == letter_kind::copy_wanted)
    send_copy(peer, number, found->second.data);
  end_offer(found);
  return true;
}

/// Returns 0 if it could not.
memory_key attachment_exchange::invite(process_id peer, const buffer& data) {
  const auto address = peers_.sharing_address(peer);
  const auto file = std::make_shared<const unique_fd>(buffer_segment::of(data)->reopen());
  if (!address || !*file)
    return {};
  return peers_.sharing()->invite({.file = file}, *address).value_or(memory_key{});
}

attachment_exchange::offer_map::iterator attachment_exchange::end_offer(offer_map::iterator ended) {
  if (ended->second.awaited && --awaited_ == 0)
    stop_waiting(true);
  return untaken_.erase(ended);
}

// -- Receiving -----------------------------------------------------------------------------------

void attachment_exchange::take(process_id peer, std::uint64_t number, const attachment_header& what,
                               recipient then) {
  wish wanted{number, what, std::move(then)};
  if (buffer_segment* segment = mapped(what.block.segment))
    return fulfil(peer, wanted, segment);
  auto& waiting = wishes_[{peer, what.block.segment}];
  if (waiting.empty())
    peers_.send_control(peer, letter_kind::invite_me, number);
  waiting.push_back(std::move(wanted));
}

void attachment_exchange::on_invited(process_id peer, std::uint64_t segment,
                                     memory_key invitation) {
  memory_exchange* const exchange = peers_.sharing();
  const unique_fd file = exchange != nullptr ? exchange->accept_file(invitation) : unique_fd{};
  const auto waiting = wishes_.extract({peer, segment});
  if (!waiting)
    return;
  // This keeps it alive until `mapped` has found it.
  std::shared_ptr<buffer_segment> joined;
  if (file && mapped(segment) == nullptr)
    joined = buffer_segment::join(file).value_or(nullptr);
  for (const wish& each : waiting.mapped())
    fulfil(peer, each, mapped(segment));
}

buffer_segment* attachment_exchange::mapped(std::uint64_t id) {
  auto known = mappings_.find(id);
  if (known == mappings_.end()) {
    auto found = buffer_segment::find(id);
    if (!found)
      return nullptr;
    if (mappings_.empty())
      context_.loop().start(next_sweep_, mapping_sweep_interval);
    known = mappings_.emplace(id, mapping{std::move(found)}).first;
  }
  known->second.last_held = time_point::max();
  return known->second.segment.get();
}

void attachment_exchange::fulfil(process_id peer, const wish& wanted, buffer_segment* segment) {
  auto got =
      segment != nullptr ? segment->acquire(wanted.what.block, wanted.what.size) : std::nullopt;
  peers_.send_control(peer, got ? letter_kind::taken : letter_kind::copy_wanted, wanted.number);
  wanted.then(std::move(got));
}

void attachment_exchange::sweep() {
  const time_point now = context_.loop().now();
  for (auto& [id, each] : mappings_) {
    each.last_held = each.segment->is_held() ? now : std::min(each.last_held, now);
    each.segment->free_orphaned_pages();
  }
  std::erase_if(mappings_, [now](const auto& each) {
    return now - each.second.last_held >= unused_mapping_lifetime;
  });
  if (!mappings_.empty())
    context_.loop().start(next_sweep_, mapping_sweep_interval);
}

// -- Ending --------------------------------------------------------------------------------------

void attachment_exchange::when_taken(duration limit, std::function<void(bool)> then) {
  on_taken_ = std::move(then);
  for (auto& [place, each] : untaken_)
    each.awaited = true;
  awaited_ = untaken_.size();
  awaited_ == 0 ? stop_waiting(true) : context_.loop().start(wait_limit_, limit);
}

void attachment_exchange::stop_waiting(bool all_taken) {
  wait_limit_.stop();
  if (on_taken_)
    context_.later([then = std::exchange(on_taken_, nullptr), all_taken] { then(all_taken); });
}

void attachment_exchange::on_peer_gone(process_id peer) {
  for (auto next = untaken_.lower_bound({peer, 0});
       next != untaken_.end() && next->first.first == peer;)
    next = end_offer(next);
  std::erase_if(wishes_, [peer](const auto& each) { return each.first.first == peer; });
}

void attachment_exchange::close() {
  next_sweep_.stop();
  untaken_.clear();
  wishes_.clear();
  mappings_.clear();
}

} // namespace tutti::detail
