#include "transports/directory/directory.hpp"

#include "runtime/base/byte_io.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace tutti::detail {

namespace {

// An address record has the name and then the address of each transport, each behind a 16-bit
// length. Two empty fields come before the transports of each further poller.

void append_field(byte_writer<std::string>& out, std::string_view field) {
  out.plain(static_cast<std::uint16_t>(field.size()));
  out.bytes += field;
}

std::string_view take_field(byte_reader& in) {
  std::uint16_t size = 0;
  if (!in.plain(size))
    return in.rest = {};
  const auto field = in.rest.substr(0, size);
  in.rest.remove_prefix(field.size());
  return field;
}

} // namespace

std::string directory::address_record(const std::vector<std::unique_ptr<transport>>& transports) {
  byte_writer<std::string> made;
  for (const auto& each : transports) {
    append_field(made, each->name());
    append_field(made, each->address());
  }
  return std::move(made.bytes);
}

std::string
directory::further_address_record(const std::vector<std::unique_ptr<transport>>& transports) {
  return std::string(4, '\0') + address_record(transports);
}

std::string directory::rewrite_addresses(std::string_view address_record,
                                         address_rewriter rewrite) {
  byte_writer<std::string> made;
  for (byte_reader in{address_record}; !in.rest.empty();) {
    const auto name = take_field(in);
    const auto address = take_field(in);
    append_field(made, name);
    append_field(made, name.empty() ? std::string{} : rewrite(name, address));
  }
  return std::move(made.bytes);
}

std::optional<std::string_view> directory::address_in(std::string_view address_record,
                                                      std::string_view transport_name,
                                                      std::size_t poller_index) {
  byte_reader in{address_record};
  for (std::size_t reached = 0; !in.rest.empty() && reached <= poller_index;) {
    const auto name = take_field(in);
    const auto found = take_field(in);
    if (name.empty())
      ++reached;
    else if (reached == poller_index && name == transport_name)
      return found;
  }
  return std::nullopt;
}

directory directory::for_poller(std::size_t index) const {
  directory copy = *this;
  copy.poller_index_ = index;
  return copy;
}

void directory::add_initial_rank(host_id host, std::string host_name, std::string address_record,
                                 std::uint32_t pid) {
  enter({.id = process_at(initial_ranks_++),
         .host = host,
         .host_name = std::move(host_name),
         .address_record = std::move(address_record),
         .pid = pid});
}

directory::version directory::share_of(const entry* known) const {
  if (known == nullptr)
    return {0, 0};
  const bool alive = known->state == member_state::alive;
  const bool joined = index_of(known->id) >= initial_ranks_;
  return {2 * std::uint64_t{incarnation_of(known->id)} + (joined ? 1 : 0) + (alive ? 0 : 1),
          alive ? known->turns : 0};
}

void directory::enter(const record& update) {
  const auto now = std::make_shared<const entry>(
      entry{update.id, update.turns, update.state, update.leave, update.host, update.address_record,
            update.pid, update.admitted_in, update.voted_out});
  const std::lock_guard lock{changing_};
  entries_.resize(std::max(entries_.size(), index_of(update.id) + 1));
  const auto before = std::exchange(entries_[index_of(update.id)], now);
  version_.view += share_of(now.get()).view - share_of(before.get()).view;
  version_.turns += share_of(now.get()).turns - share_of(before.get()).turns;
  if (!unchanged_since_start(index_of(update.id)))
    changed_.insert(index_of(update.id));
  host_names_.try_emplace(update.host, update.host_name);
  if (before && before->host != update.host && std::ranges::none_of(entries_, [&](auto& each) {
        return each && each->host == before->host;
      }))
    host_names_.erase(before->host);
}

const directory::entry* directory::of_rank(std::size_t rank) const {
  return rank < entries_.size() ? entries_[rank].get() : nullptr;
}

const directory::entry* directory::find(process_id peer) const {
  const entry* known = of_rank(index_of(peer));
  return known != nullptr && known->id == peer ? known : nullptr;
}

// -- Any thread ----------------------------------------------------------------------------------

std::size_t directory::size() const {
  const std::lock_guard lock{changing_};
  return entries_.size();
}

process_id directory::latest(std::size_t rank) const {
  const std::lock_guard lock{changing_};
  const entry* known = of_rank(rank);
  return known != nullptr ? known->id : process_at(rank);
}

std::vector<process_id> directory::living() const {
  const std::lock_guard lock{changing_};
  std::vector<process_id> found;
  for (const auto& each : entries_)
    if (each && each->state == member_state::alive)
      found.push_back(each->id);
  return found;
}

bool directory::has_gone(process_id peer) const {
  const std::lock_guard lock{changing_};
  return state_of(peer).value_or(member_state::alive) != member_state::alive;
}

host_id directory::host_of(process_id peer) const {
  const std::lock_guard lock{changing_};
  const entry* known = of_rank(index_of(peer));
  return known != nullptr ? known->host : host_id{};
}

std::string directory::describe(process_id peer) const {
  const std::lock_guard lock{changing_};
  const entry* known = find(peer);
  if (known == nullptr)
    return fmt::format("rank {} (incarnation {})", rank_of(peer), incarnation_of(peer));
  const std::string& host = host_names_.at(known->host);
  if (incarnation_of(peer) == 0)
    return fmt::format("rank {} (host {})", rank_of(peer), host);
  return fmt::format("rank {} (incarnation {}, host {})", rank_of(peer), incarnation_of(peer),
                     host);
}

// -- With the progress lock -----------------------------------------------------------------------

std::optional<record> directory::at(std::size_t rank) const {
  const entry* known = of_rank(rank);
  if (known == nullptr)
    return std::nullopt;
  return record{known->id,
                known->host,
                host_names_.at(known->host),
                known->address_record,
                known->state,
                known->turns,
                known->leave,
                known->pid,
                known->admitted_in,
                known->voted_out};
}

std::optional<member_state> directory::state_of(process_id peer) const {
  if (const entry* known = find(peer))
    return known->state;
  return replaced(peer) ? std::optional{member_state::died} : std::nullopt;
}

bool directory::proven_dead(process_id peer) const {
  const entry* known = find(peer);
  return known != nullptr && known->state == member_state::died && !known->voted_out;
}

bool directory::replaced(process_id peer) const {
  const entry* known = of_rank(index_of(peer));
  return known != nullptr && known->id > peer;
}

bool directory::asleep(process_id peer) const {
  const entry* known = find(peer);
  return known != nullptr && known->state == member_state::alive && known->turns % 2 == 1;
}

bool directory::unchanged_since_start(std::size_t rank) const {
  const entry* known = find(process_at(rank));
  return rank < initial_ranks_ && known != nullptr && known->state == member_state::alive &&
         known->turns == 0;
}

std::optional<std::string_view> directory::address(process_id peer,
                                                   std::string_view transport_name) const {
  const entry* known = find(peer);
  return known != nullptr ? address_in(known->address_record, transport_name, poller_index_)
                          : std::nullopt;
}

} // namespace tutti::detail
