#include "collectives/recovery/notice.hpp"

#include "runtime/base/byte_io.hpp"

#include <algorithm>

namespace tutti::detail {

namespace {

constexpr errc last_code = errc::out_of_resources;

// Each `walk` serves both directions: `io` writes the fields or reads them.

bool walk(auto& io, notice::failure& text) {
  return io.choice(text.code, errc::invalid_argument, last_code) && io.plain(text.culprit) &&
         io.list(text.cause, notice::longest_cause);
}

bool walk(auto& io, notice::question& text) {
  return io.plain(text.name) && text.name.of() <= call_id::series::internal;
}

bool walk(auto& io, notice::answer& text) {
  using call_state = notice::answer::call_state;
  return io.plain(text.name) && text.name.of() <= call_id::series::internal &&
         io.choice(text.state, call_state::not_called, call_state::forgotten) &&
         io.plain(text.agreed) && io.list(text.awaited, notice::most_awaited) &&
         io.list(text.marks, notice::most_marks);
}

template <class Empty>
  requires std::is_empty_v<Empty>
bool walk(auto&, Empty&) {
  return true;
}

bool walk(auto& io, notice::revocation& text) {
  return io.plain(text.by) && io.choice(text.wants_reply, false, true);
}

template <class Projection = std::identity>
bool walk_voters(auto& io, auto& voters, Projection of = {}) {
  return io.list(voters, most_ranks) &&
         std::ranges::adjacent_find(voters, std::greater_equal{}, of) == voters.end();
}

bool walk(auto& io, vote& text) {
  constexpr std::uint8_t both = agreement_value::to_agree | agreement_value::to_shrink;
  agreement_value& value = text.value;
  return io.choice(text.what, vote::step::hello, vote::step::decided) && io.plain(text.series) &&
         text.series.of() <= call_id::series::by_key && io.plain(text.number) &&
         walk_voters(io, text.gone) && io.choice(value.purposes, std::uint8_t{0}, both) &&
         io.plain(value.flags) && walk_voters(io, value.absent) &&
         walk_voters(io, value.offers, &agreement_value::offer::by);
}

bool walk(auto& io, notice::registration& text) {
  return io.plain(text.key) && io.plain(text.digest) && io.choice(text.insists, false, true);
}

bool walk(auto& io, notice::context_list& text) {
  return io.plain(text.key) && io.plain(text.digest) && io.list(text.contexts, most_ranks);
}

bool walk(auto& io, notice::refusal& text) {
  return io.plain(text.key) && walk(io, text.why);
}

bool walk(auto& io, notice::abstention& text) {
  return io.choice(text.holds, false, true);
}

template <std::size_t Index = 0>
bool read_body(byte_reader& in, std::size_t kind, notice::body& text) {
  if constexpr (Index == std::variant_size_v<notice::body>)
    return false;
  else
    return kind == Index ? walk(in, text.emplace<Index>()) : read_body<Index + 1>(in, kind, text);
}

} // namespace

std::vector<std::byte> encode(const notice& plain) {
  byte_writer<std::vector<std::byte>> out;
  out.plain(plain.to);
  out.plain(plain.from);
  out.plain(static_cast<std::uint8_t>(plain.text.index()));
  // A writer changes nothing.
  std::visit([&](auto& text) { walk(out, text); }, const_cast<notice::body&>(plain.text));
  return std::move(out.bytes);
}

std::optional<notice> parse_notice(std::span<const std::byte> bytes) {
  byte_reader in{bytes};
  notice found;
  std::uint8_t kind = 0;
  if (in.plain(found.to) && in.plain(found.from) && in.plain(kind) &&
      read_body(in, kind, found.text) && in.rest.empty())
    return found;
  return std::nullopt;
}

} // namespace tutti::detail
