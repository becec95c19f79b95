#include "actors/remote/correspondents.hpp"

#include "actors/messaging/endpoint.hpp"

namespace tutti::detail {

correspondents::correspondents(endpoint_table& endpoints, post_office& office)
    : endpoints_(endpoints), office_(office) {}

void correspondents::send(process_id peer, std::unique_ptr<letter> next) {
  correspondent& known = (*this)[peer];
  endpoint* target = endpoints_.find_or_open(peer);
  if (target == nullptr)
    return;
  if (!std::exchange(known.greeted, true)) [[unlikely]]
    target->post<endpoint::mail>(make_hello());
  target->post<endpoint::mail>(std::move(next));
}

void correspondents::on_gone(process_id peer, const fault& why) {
  (*this)[peer].gone = why;
  (*this)[peer].parts = std::vector<std::byte>{};
  if (incarnation_of(peer) != 0)
    std::erase_if(
        gone_, [&](process_id each) { return precedes(each, peer) && (all_.erase(each), true); });
  gone_.insert(peer);
}

void correspondents::watch(process_id peer) {
  if (!(*this)[peer].gone)
    endpoints_.find_or_open(peer);
}

void correspondents::disown(process_id peer, const std::optional<fault>& why) {
  if (endpoint* source = endpoints_.find(peer))
    source->post<endpoint::given_up>(why.value_or(protocol_broken("a letter is malformed")));
}

std::unique_ptr<letter> correspondents::make_hello() const {
  auto made = make_note(letter_kind::hello, 0, 0);
  made->append(introduction{type_table::format,
                            static_cast<std::uint64_t>(office_.self.value_or(origin{})),
                            office_.limits});
  for (const std::string& name : office_.types().names())
    made->append_bytes(std::as_bytes(std::span{name.c_str(), name.size() + 1}));
  return made;
}

void correspondents::on_hello(process_id peer, const letter& hello) {
  correspondent& known = (*this)[peer];
  introduction theirs;
  if (known.types || hello.body.size() < sizeof theirs)
    return disown(peer);
  std::memcpy(&theirs, hello.body.data(), sizeof theirs);
  if (theirs.format != type_table::format)
    return disown(peer, fault{errc::incompatible, "one side has CAF 0.17 and the other CAF 1"});
  const auto table = hello.bytes().subspan(sizeof theirs);
  if (std::cmp_greater(std::ranges::count(table, std::byte{}), most_types))
    return disown(peer, protocol_broken("it names more than 65,536 types"));
  std::vector<std::string> names(1);
  for (const std::byte each : table) {
    if (each == std::byte{})
      names.emplace_back();
    else
      names.back() += static_cast<char>(each);
  }
  names.pop_back();
  known.types = office_.types().compare(std::move(names));
  known.limits = theirs.limits;
  known.system = origin{theirs.origin};
}

} // namespace tutti::detail
