#include "actors/membership/agreement/round_messages.hpp"

#include "actors/membership/failure_detection/timing.hpp"
#include "runtime/base/byte_io.hpp"

namespace tutti::detail {

namespace {

template <class Message, class Kind>
concept either = std::same_as<std::remove_const_t<Message>, Kind>;

bool transfer(auto& io, either<proposal> auto& message) {
  return io.plain(message.id) && io.plain(message.strength) && io.plain(message.beat_ns) &&
         io.list(message.present.words, rank_set::most_words) &&
         io.list(message.removals, proposal::most_removals) &&
         io.list(message.disputes, proposal::most_disputes) &&
         duration{message.beat_ns} >= timing::shortest_beat &&
         duration{message.beat_ns} <= timing::longest_beat;
}

bool transfer(auto& io, either<reply> auto& message) {
  return io.plain(message.id) &&
         io.choice(message.which, reply::part::declined, reply::part::further) &&
         io.plain(message.consent) && io.list(message.ranks.words, rank_set::most_words) &&
         io.list(message.complaints, reply::most_complaints) &&
         io.list(message.held, reply::most_named) && io.list(message.barred, reply::most_named);
}

bool transfer(auto& io, either<grant> auto& message) {
  return io.plain(message) && message.lease_ns >= 0 &&
         duration{message.lease_ns} <= timing{timing::longest_beat}.lease();
}

void add_names(std::vector<process_id>& names, const std::vector<process_id>& more) {
  for (const process_id each : more)
    if (names.size() < reply::most_named && std::ranges::find(names, each) == names.end())
      names.push_back(each);
}

} // namespace

void reply::merge(const reply& other) {
  ranks.merge(other.ranks);
  add_names(held, other.held);
  add_names(barred, other.barred);
  complaints.insert(complaints.end(), other.complaints.begin(), other.complaints.end());
  if (complaints.size() > most_complaints) {
    std::ranges::sort(complaints, std::greater{}, &complaint::silent_beats);
    complaints.resize(most_complaints);
  }
}

template <class Message>
std::string encode_round(const Message& message) {
  byte_writer<std::string> out;
  transfer(out, message);
  return std::move(out.bytes);
}

template <class Message>
std::optional<Message> decode_round(std::span<const std::byte> bytes) {
  byte_reader in{bytes};
  Message message;
  if (!transfer(in, message) || !in.rest.empty())
    return std::nullopt;
  return message;
}

template std::string encode_round(const proposal&);
template std::string encode_round(const reply&);
template std::string encode_round(const grant&);
template std::optional<proposal> decode_round(std::span<const std::byte>);
template std::optional<reply> decode_round(std::span<const std::byte>);
template std::optional<grant> decode_round(std::span<const std::byte>);

} // namespace tutti::detail
