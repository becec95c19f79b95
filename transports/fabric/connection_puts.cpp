// How a fabric's channel sends the data of large messages.

#include "transports/fabric/connection.hpp"

namespace tutti::detail::fabric {

namespace {

// Bounds the memory that is pinned for one peer.
constexpr std::size_t most_puts = 16;

// A shorter put is read over one rail, since each further rail costs two registrations.
constexpr std::size_t least_for_all_rails = 1 << 20;

} // namespace

send_status connection::put(region_key key, std::uint64_t offset, byte_view data) {
  const bool is_one_piece = data.size() <= limits().fragment;
  const auto room = room_for(is_one_piece ? sends_ < most_sends
                                          : phase_ == phase::open && outgoing_.size() < most_puts);
  if (room != send_status::done)
    return room;
  placement where{key, offset, data.size()};
  if (is_one_piece)
    return send_counted(compose(message_kind::piece, bytes_of(where), data));
  where.put_id = count_unsent();
  outgoing_put& fresh = outgoing_[where.put_id] = {where, data};
  const port_traits& traits = worker_.rail(0).traits();
  const bool is_large = data.size() >= traits.least_zero_copy;
  // A loan can take only the first rail.
  if (is_large && traits.lends && rails() == 1) {
    lend(fresh);
  } else if (!is_large || !offer(fresh)) {
    in_pieces_.push_back(where.put_id);
    send_pieces();
  }
  return send_status::posted;
}

void connection::lend(const outgoing_put& put) {
  task& op = compose(task::type::lend, message_kind::loan, bytes_of(put.where), 0, copy_of({}));
  op.lent = put.data;
  op.number = put.where.put_id;
  if (send_composed(op) == send_status::done)
    end_put(put.where.put_id);
}

/// Returns false if no adapter has registered the data.
bool connection::offer(outgoing_put& put) {
  const std::span memory{const_cast<std::byte*>(put.data.data()), put.data.size()};
  // Channels and puts take turns, so that the ranks of a host keep all its adapters busy.
  const auto turn = static_cast<int>((id_ + put.where.put_id) % rails());
  byte_writer<std::string> descriptors;
  for (int rail = 0, working = 0; rails_ >> rail != 0; ++rail) {
    const bool wanted = (rails_ >> rail & 1) != 0 &&
                        (working++ == turn || memory.size() >= least_for_all_rails) &&
                        descriptors.bytes.size() < least_max_packed / 2;
    auto key = wanted ? worker_.key_for(rail, memory) : nullptr;
    descriptors.list(key ? key->descriptor() : byte_view{});
    if (key)
      put.keys.push_back(std::move(key));
  }
  if (put.keys.empty())
    return false;
  ++worker_.offers;
  send_internal(message_kind::offer, bytes_of(put.where),
                std::as_bytes(std::span{descriptors.bytes}));
  return true;
}

/// Sends a few pieces, and returns whether there were any.
bool connection::send_pieces() {
  int count = 0;
  for (; can_send_pieces() && count < most_sends; ++count) {
    const std::uint64_t id = in_pieces_.front();
    outgoing_put& put = outgoing_.at(id);
    const auto data = put.data.first(std::min(put.data.size(), limits().fragment));
    const placement where{put.where.key, put.where.offset, data.size()};
    put.data = put.data.subspan(data.size());
    put.where.offset += data.size();
    const bool is_last = put.data.empty();
    task& op = compose(message_kind::piece, bytes_of(where), data);
    op.number = is_last ? id : 0;
    const auto status = send_composed(op);
    if (!is_last)
      continue;
    in_pieces_.pop_front();
    status == send_status::done ? end_put(id) : void(outgoing_.erase(id));
  }
  if (!in_pieces_.empty())
    mark_busy();
  return count != 0;
}

void connection::on_answer(offer_answer answer) {
  const auto found = outgoing_.find(answer.put_id);
  if (found == outgoing_.end() || found->second.keys.empty())
    return;
  --worker_.offers;
  found->second.keys.clear();
  rails_ = (rails_ & ~answer.failed_rails) | 1;
  if (answer.wants_pieces == 0)
    return end_put(answer.put_id);
  in_pieces_.push_back(answer.put_id);
  send_pieces();
}

void connection::end_put(std::uint64_t id) {
  outgoing_.erase(id);
  report_sent(id);
}

void connection::report_sent(std::uint64_t number) {
  mark_sent(number);
  has_completions_ = true;
  mark_busy();
}

/// An adapter's reads fail once the keys are gone. A library's own rendezvous may read on, so the
/// peer is told before the buffers can change.
void connection::drop_puts() {
  if (!outgoing_.empty())
    send_note(control_socket::note::recall);
  for (const auto& [id, each] : std::exchange(outgoing_, {}))
    worker_.offers -= each.keys.empty() ? 0 : 1;
  in_pieces_.clear();
}

} // namespace tutti::detail::fabric
