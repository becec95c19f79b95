#include "actors/cluster/common/note.hpp"

#include "actors/cluster/common/note_fields.hpp"

#include <fmt/format.h>

namespace tutti::detail {

namespace {

bool definition_fields(auto& io, auto& of) {
  return each_of(io, of.interface, [&](auto& each) { return io.list(each); }) &&
         io.choice(of.kind, service_kind::single, service_kind::topic) && io.plain(of.shards) &&
         io.list(of.role) && io.plain(of.tokens_above);
}

bool shard_fields(auto& io, auto& of) {
  return io.plain(of.index) && io.plain(of.token) &&
         if_present(io, of.owner, [&](auto& owner) { return io.plain(owner); }) &&
         each_of(io, of.states,
                 [&](auto& each) { return io.list(each.first) && io.list(each.second); });
}

bool note_fields(auto& io, auto& of) {
  const auto demand_field = [&](auto& wants) {
    return io.choice(wants, demand::none, demand::lossless);
  };
  return io.choice(of.what, note::verb::prepare, note::verb::seen) && io.plain(of.epoch) &&
         io.plain(of.member) && io.plain(of.call) && io.list(of.name) &&
         io.choice(of.hosts, false, true) && io.list(of.cause) && io.plain(of.holder) &&
         demand_field(of.wants) && io.plain(of.version) && definition_fields(io, of.defined) &&
         each_of(io, of.shards, [&](auto& each) { return shard_fields(io, each); }) &&
         each_of(io, of.demands,
                 [&](auto& each) { return io.plain(each.first) && demand_field(each.second); });
}

} // namespace

std::string note::encode() const {
  note_writer out;
  note_fields(out, *this);
  return std::move(out.bytes);
}

std::optional<note> note::decode(std::string_view bytes) {
  byte_reader in{bytes};
  note made;
  if (!note_fields(in, made) || !in.rest.empty() || made.defined.shards > most_shards)
    return std::nullopt;
  return made;
}

const char* in_words(service_kind kind) {
  return kind == service_kind::single     ? "one actor"
         : kind == service_kind::entities ? "entities"
                                          : "a topic";
}

std::string in_words(const actor_interface& of) {
  return of.empty() ? "dynamically typed" : fmt::format("typed as {}", fmt::join(of, "; "));
}

} // namespace tutti::detail
