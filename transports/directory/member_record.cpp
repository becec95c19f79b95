#include "transports/directory/member_record.hpp"

#include "runtime/base/byte_io.hpp"
#include "runtime/base/failure.hpp"

namespace tutti::detail {

namespace {

/// The fixed part of an encoded record. The host's name and the address record follow.
struct record_head {
  process_id id;
  std::uint32_t turns;
  host_id host;
  std::int64_t leave;
  member_state state;
  std::uint8_t name_size;
  std::uint16_t addresses_size;
  std::uint32_t pid;
  std::uint32_t admitted_in;
  std::uint32_t voted_out;
};

} // namespace

// FNV-1a, since std::hash may differ between builds.
host_id host_id_of(std::string_view identity) {
  std::uint64_t hash = 0xcbf29ce484222325;
  for (const char each : identity)
    hash = (hash ^ static_cast<unsigned char>(each)) * 0x100000001b3;
  return host_id{hash};
}

std::string record::encode() const {
  TUTTI_ASSERT(address_record.size() <= longest_address_record);
  const auto name = host_name.substr(0, longest_name);
  byte_writer<std::string> out;
  out.plain(record_head{
      id, turns, host, leave.count(), state, static_cast<std::uint8_t>(name.size()),
      static_cast<std::uint16_t>(address_record.size()), pid, admitted_in, voted_out ? 1U : 0U});
  return out.bytes + name + address_record;
}

std::optional<record> record::take(std::string_view& bytes) {
  record_head head{};
  byte_reader in{bytes};
  if (!in.plain(head))
    return std::nullopt;
  const auto rest = in.rest;
  const std::size_t size = head.name_size + head.addresses_size;
  if (index_of(head.id) >= most_ranks || head.state > member_state::died || head.leave < 0 ||
      head.addresses_size > longest_address_record || size > rest.size())
    return std::nullopt;
  bytes = rest.substr(size);
  return record{head.id,
                head.host,
                std::string{rest.substr(0, head.name_size)},
                std::string{rest.substr(head.name_size, head.addresses_size)},
                head.state,
                head.turns,
                duration{head.leave},
                head.pid,
                head.admitted_in,
                head.voted_out != 0};
}

} // namespace tutti::detail
