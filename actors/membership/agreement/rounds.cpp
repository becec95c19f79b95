#include "actors/membership/agreement/rounds.hpp"

namespace tutti::detail {

rounds::round* rounds::find(round_id id) {
  const auto found = std::find_if(open_.rbegin(), open_.rend(),
                                  [id](const round& each) { return each.proposed.id == id; });
  return found != open_.rend() ? &*found : nullptr;
}

void rounds::clear() {
  open_.clear();
  reply_timer_.stop();
}

bool rounds::on_frame(process_id from, frame_kind kind, std::span<const std::byte> payload) {
  const auto pass_to = [&](auto handler, auto decoded) {
    if (decoded)
      (this->*handler)(from, std::move(*decoded));
    return decoded.has_value();
  };
  if (kind == frame_kind::proposal)
    return pass_to(&rounds::on_proposal, decode_round<proposal>(payload));
  if (kind == frame_kind::reply)
    return pass_to(&rounds::on_reply, decode_round<reply>(payload));
  return pass_to(&rounds::on_grant, decode_round<grant>(payload));
}

// -- Proposals -----------------------------------------------------------------------------------

void rounds::on_proposal(process_id from, proposal message) {
  reply answer{.id = message.id, .which = reply::part::declined};
  if (find(message.id) == nullptr) {
    if (user_.follows(message))
      return take_part(std::move(message), from);
    // A leader that needs no majority must not take a rival's follower for frozen.
    answer.ranks.insert(self_);
  }
  neighbours_.send(from, frame_kind::reply, encode_round(answer));
}

void rounds::take_part(proposal message, process_id upstream) {
  const time_point now = loop_.now();
  while (!open_.empty() && (open_.size() >= most_open_rounds ||
                            now - open_.front().began > open_.front().times().lease())) {
    flush(open_.front());
    open_.pop_front();
  }
  round& open = open_.emplace_back(round{std::move(message), upstream, now});
  const reply own = user_.vote(open.proposed);
  open.unsent.at(own.consent).merge(own);
  const std::string bytes = encode_round(open.proposed);
  for (const process_id each : neighbours_.ready()) {
    if (each == upstream)
      continue;
    if (neighbours_.is_prompt(each))
      open.awaited.push_back(each);
    offer(open, each, bytes);
  }
  if (open.awaited.empty())
    flush(open);
  else
    reply_timer_.start_by(open.times().reply_timeout());
}

void rounds::offer(round& open, process_id neighbour, const std::string& bytes) {
  open.offered.push_back(neighbour);
  neighbours_.propose(neighbour, bytes);
}

void rounds::catch_up(process_id neighbour) {
  if (open_.empty() || !neighbours_.is_ready(neighbour))
    return;
  round& open = open_.back();
  if (neighbour == open.upstream || loop_.now() - open.began > open.times().beat ||
      std::ranges::count(open.offered, neighbour) != 0)
    return;
  open.awaited.push_back(neighbour);
  offer(open, neighbour, encode_round(open.proposed));
}

// -- Replies -------------------------------------------------------------------------------------

void rounds::on_reply(process_id from, const reply& message) {
  const bool answers = message.which != reply::part::further;
  if (answers)
    neighbours_.on_answer(from);
  round* open = find(message.id);
  if (open == nullptr || std::ranges::count(open->offered, from) == 0)
    return;
  if (message.which == reply::part::first &&
      std::ranges::count(open->children, from, &child::id) == 0) {
    open->children.push_back({from, loop_.now()});
    send_grant(*open, open->children.back());
  }
  open->unsent.at(message.consent != 0 ? 1 : 0).merge(message);
  const bool was_awaited = answers && std::erase(open->awaited, from) != 0;
  // Late replies are merged on their way, so that the leader does not get one from each member.
  if (open->awaited.empty() && (was_awaited || open->upstream == stranger))
    flush(*open);
  else
    reply_timer_.start_by(open->times().reply_timeout());
}

void rounds::flush(round& open) {
  const bool first = !open.replied;
  if (first)
    open.replied = loop_.now();
  for (const std::uint8_t consent : {std::uint8_t{0}, std::uint8_t{1}}) {
    reply merged = std::exchange(open.unsent.at(consent), {});
    merged.id = open.proposed.id;
    merged.consent = consent;
    merged.which = first && consent != 0 ? reply::part::first : reply::part::further;
    if (merged.which == reply::part::further && merged.ranks.empty())
      continue;
    if (open.upstream == stranger)
      user_.on_replies(merged);
    else
      neighbours_.send(open.upstream, frame_kind::reply, encode_round(merged));
  }
}

void rounds::flush_all() {
  for (round& each : open_) {
    each.awaited.clear();
    flush(each);
  }
}

// -- Grants --------------------------------------------------------------------------------------

void rounds::conclude(round_id id, const grant::findings& found, time_point lease_end) {
  if (round* open = find(id))
    pass_down(*open, found, lease_end);
}

void rounds::on_grant(process_id from, const grant& message) {
  round* open = find(message.id);
  if (open != nullptr && open->upstream == from && open->replied)
    pass_down(*open, message.found,
              *open->replied + std::min(duration{message.lease_ns}, open->times().lease()));
}

void rounds::pass_down(round& open, const grant::findings& found, time_point lease_end) {
  if (open.found == found)
    return;
  open.found = found;
  open.lease_end = lease_end;
  for (const child& each : open.children)
    send_grant(open, each);
  user_.on_grant(open.proposed, found, lease_end);
}

// The child counts from when it sent its reply, which was before we had that. So its lease ends no
// later than ours, however long the messages took.
void rounds::send_grant(const round& open, const child& to) const {
  if (!open.found)
    return;
  const duration left = std::max(open.lease_end - to.replied, duration::zero());
  neighbours_.send(to.id, frame_kind::grant,
                   encode_round(grant{open.proposed.id, left.count(), *open.found}));
}

} // namespace tutti::detail
