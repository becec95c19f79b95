#include "actors/clients/client_note.hpp"

#include "actors/cluster/common/note_fields.hpp"

namespace tutti::detail {

namespace {

bool client_note_fields(auto& io, auto& of) {
  const auto text = [&](auto& each) { return io.list(each); };
  return io.choice(of.what, client_note::verb::ping, client_note::verb::leaving) &&
         io.plain(of.number) && io.plain(of.actor) && io.list(of.name) &&
         if_present(io, of.key, text) &&
         io.choice(of.kind, service_kind::single, service_kind::topic) &&
         each_of(io, of.interface, text) && io.list(of.handles) &&
         io.choice(of.code, errc::invalid_argument, errc::out_of_resources) && io.list(of.payload);
}

} // namespace

std::string client_note::encode() const {
  note_writer out;
  client_note_fields(out, *this);
  return std::move(out.bytes);
}

std::optional<client_note> client_note::decode(std::string_view bytes) {
  byte_reader in{bytes};
  client_note made;
  if (!client_note_fields(in, made) || !in.rest.empty())
    return std::nullopt;
  return made;
}

} // namespace tutti::detail
