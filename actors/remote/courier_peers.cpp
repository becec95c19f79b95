#include "actors/remote/courier_peers.hpp"

#include "actors/messaging/endpoint.hpp"
#include "runtime/base/byte_io.hpp"

namespace tutti::detail {

courier_peers::courier_peers(endpoint_table& endpoints, remote_context& context)
    : endpoints_(endpoints), context_(context) {}

void courier_peers::send(process_id peer, std::unique_ptr<letter> next) {
  courier_peer& known = (*this)[peer];
  endpoint* target = endpoints_.find_or_open(peer);
  if (target == nullptr)
    return;
  if (!std::exchange(known.hello_sent, true)) [[unlikely]]
    target->post<endpoint::send_letter>(make_hello());
  target->post<endpoint::send_letter>(std::move(next));
}

std::unique_ptr<letter> courier_peers::reassemble(process_id peer, const frame& lease) {
  const auto payload = lease.payload();
  auto& parts = (*this)[peer].parts;
  if (parts.size() + payload.size() > largest_letter) [[unlikely]] {
    parts = std::vector<std::byte>{};
    disconnect(peer, protocol_broken("a letter is over 16 MiB"));
    return nullptr;
  }
  if (kind_of(lease.header()) == frame_kind::letter_part) [[unlikely]] {
    parts.insert(parts.end(), payload.begin(), payload.end());
    return nullptr;
  }
  auto next = std::make_unique<letter>();
  next->header = lease.header();
  if (!parts.empty()) [[unlikely]]
    next->append_bytes(std::exchange(parts, {}));
  next->append_bytes(payload);
  return next;
}

void courier_peers::on_gone(process_id peer, const fault& why) {
  (*this)[peer].gone = why;
  (*this)[peer].parts = std::vector<std::byte>{};
  if (incarnation_of(peer) != 0)
    std::erase_if(
        gone_, [&](process_id each) { return precedes(each, peer) && (all_.erase(each), true); });
  gone_.insert(peer);
}

void courier_peers::watch(process_id peer) {
  if (!(*this)[peer].gone)
    endpoints_.find_or_open(peer);
}

void courier_peers::disconnect(process_id peer, const std::optional<fault>& why) {
  if (endpoint* source = endpoints_.find(peer))
    source->post<endpoint::force_close>(why.value_or(protocol_broken("a letter is malformed")));
}

std::unique_ptr<letter> courier_peers::make_hello() const {
  auto made = make_control_letter(letter_kind::hello, 0, 0);
  made->append(hello_body{type_table::format,
                          static_cast<std::uint64_t>(context_.own_origin.value_or(origin{})),
                          context_.limits});
  for (const std::string& name : context_.types().names())
    made->append_bytes(std::as_bytes(std::span{name.c_str(), name.size() + 1}));
  return made;
}

void courier_peers::on_hello(process_id peer, const letter& hello) {
  courier_peer& known = (*this)[peer];
  hello_body theirs;
  byte_reader in{hello.bytes()};
  if (known.types || !in.plain(theirs))
    return disconnect(peer);
  if (theirs.format != type_table::format)
    return disconnect(peer, fault{errc::incompatible, "one side has CAF 0.17 and the other CAF 1"});
  if (std::cmp_greater(std::ranges::count(in.rest, '\0'), most_types))
    return disconnect(peer, protocol_broken("it names more than 65,536 types"));
  std::vector<std::string> names;
  for (auto end = in.rest.find('\0'); end != std::string_view::npos; end = in.rest.find('\0')) {
    names.emplace_back(in.rest.substr(0, end));
    in.rest.remove_prefix(end + 1);
  }
  known.types = context_.types().compare(std::move(names));
  known.limits = theirs.limits;
  known.system = origin{theirs.origin};
}

} // namespace tutti::detail
