#include "transports/fabric/worker.hpp"

#include "runtime/base/failure.hpp"
#include "transports/fabric/connection.hpp"

#include <algorithm>

#include <fcntl.h>
#include <sys/epoll.h>

namespace tutti::detail::fabric {

namespace {

// A line's name is its seat, and above that a count of those who had the seat.
constexpr std::uint32_t seat_count = 1 << 18;

constexpr duration nap_length = std::chrono::microseconds{500};

// The other rails carry no small messages, so they are looked at seldom while they are idle.
constexpr int polls_between_rails = 256;

std::string dialect_of(const port& adapter) {
  return adapter.traits().dialect +
         (adapter.traits().max_transfer == 0 ? " for messages only" : "");
}

} // namespace

hub::hub(setup parts)
    : first_(parts.ports.front().get()), has_other_rails_(parts.ports.size() > 1),
      parts_(std::move(parts)), nap_([this] {
        polls_to_skip_ = 0;
        if (watches_.size() < parts_.ports.size() && !known_.empty())
          look_again_soon();
      }) {
  for (const auto& each : parts_.ports) {
    unique_fd copy{::fcntl(each->traits().descriptor, F_DUPFD_CLOEXEC, 0)};
    if (!copy)
      continue;
    // It stays readable until the port is armed again, which would pass for work.
    watches_.push_back(std::make_unique<watch>(owner(), std::move(copy),
                                               [this, index = watches_.size()](std::uint32_t) {
                                                 watches_[index]->await(0);
                                                 polls_to_skip_ = 0;
                                               }));
  }
  parts_.transport.wants_polling = false;
}

// The ports go after their registrations, and before the memory and the tickets that they use.
hub::~hub() {
  while (!known_.empty())
    cut(known_.begin()->second, {});
  slots.deregister_all();
  stages.deregister_all();
  watches_.clear();
  parts_.ports.clear();
}

// -- Polling -------------------------------------------------------------------------------------

bool hub::poll() {
  if (leases != 0) [[unlikely]]
    return false;
  const auto events = first_->poll();
  for (const event& each : events) {
    if (each.kind == event::type::message) [[likely]]
      on_message(each.data, 0);
    else
      on_other_event(each, 0);
  }
  bool worked = !events.empty();
  if (has_other_rails_)
    worked |= poll_other_rails();
  if (!busy_.empty())
    worked |= attend(frames_per_poll - static_cast<int>(events.size()));
  return worked;
}

inline void hub::on_message(byte_view message, std::size_t rail) {
  prefix head{};
  const auto index = byte_reader{message}.plain(head) ? head.line % seat_count : seat_count;
  if (index >= seats_.size() || seats_[index].line != head.line) [[unlikely]]
    return;
  if (connection* const line = seats_[index].taken_by)
    rail == 0 ? line->on_message(head, message.subspan(sizeof head)) : line->on_probe(rail);
}

[[gnu::noinline]] bool hub::poll_other_rails() {
  if (--polls_to_skip_ > 0 && free_tasks_.size() == tasks_.size() && stages.in_use() == 0)
    return false;
  bool worked = false;
  for (std::size_t index = 1; index < parts_.ports.size(); ++index) {
    for (const event& each : rail(index).poll()) {
      each.kind == event::type::message ? on_message(each.data, index)
                                        : on_other_event(each, index);
      worked = true;
    }
  }
  polls_to_skip_ = worked ? 0 : polls_between_rails;
  return worked;
}

[[gnu::noinline]] void hub::on_other_event(const event& what, std::size_t rail) {
  if (what.kind == event::type::peer_failed)
    return on_peer_failed(what, rail);
  if (auto* const job = static_cast<task*>(what.whose)) {
    job->unlink();
    const auto cause = what.kind == event::type::failed ? what.cause() : std::string{};
    return job->line != nullptr ? job->line->on_ended(*job, cause) : free(*job);
  }
  if (what.kind == event::type::broken)
    broken_ = what.cause();
  while (!broken_.empty() && !known_.empty())
    cut(known_.begin()->second, broken_);
  if (!broken_.empty())
    parts_.transport.wants_polling = !busy_.empty();
  for (const seat& each : seats_)
    if (each.taken_by != nullptr && rail == 0)
      each.taken_by->audit(what.cause());
}

// On another rail, the reads that fail are enough to tell.
void hub::on_peer_failed(const event& what, std::size_t rail) {
  const auto found = std::ranges::find(
      known_, what.who, [](const auto& each) { return each.second.peers.front().get(); });
  if (rail != 0 || found == known_.end())
    return;
  for (connection* each : found->second.users)
    each->on_failure(what.cause());
  if (found->second.users.empty())
    cut(found->second, {});
}

[[gnu::noinline]] bool hub::attend(int frames_left) {
  kept_.clear();
  bool worked = false;
  // By index, as a handshake that ends in here may dial.
  for (std::size_t i = 0; i < busy_.size(); ++i) // NOLINT(modernize-loop-convert)
    worked |= busy_[i]->attend(frames_left);
  std::erase_if(busy_, [](connection* each) { return each->rest(); });
  return worked;
}

bool hub::arm() {
  if (!parts_.transport.wants_polling)
    return true;
  if (leases != 0 || std::ranges::any_of(busy_, &connection::has_work))
    return false;
  if (!std::ranges::all_of(parts_.ports, &port::arm)) {
    polls_to_skip_ = 0;
    return false;
  }
  for (const auto& each : watches_)
    each->await(EPOLLIN);
  return true;
}

void hub::attend_to(connection& line) {
  busy_.push_back(&line);
  parts_.transport.wants_polling = true;
}

void hub::look_again_soon() {
  if (!nap_.is_linked())
    owner().start(nap_, nap_length);
}

// -- Channels and processes ----------------------------------------------------------------------

std::uint32_t hub::enrol(connection& line) {
  auto free = std::ranges::find(seats_, nullptr, &seat::taken_by);
  if (free == seats_.end()) {
    TUTTI_ASSERT(seats_.size() < seat_count);
    std::uint32_t first = 0;
    std::memcpy(&first, random_bytes(sizeof first).data(), sizeof first);
    free = seats_.insert(free, {first * seat_count + static_cast<std::uint32_t>(seats_.size())});
  }
  free->taken_by = &line;
  return free->line += seat_count;
}

void hub::dismiss(connection& line) {
  std::ranges::find(seats_, &line, &seat::taken_by)->taken_by = nullptr;
  std::erase(busy_, &line);
}

connection* hub::find(std::uint32_t line) const {
  const auto found = std::ranges::find(seats_, line, &seat::line);
  return found != seats_.end() ? found->taken_by : nullptr;
}

introduction hub::introduce(std::uint32_t line) const {
  introduction ours{line, dialect_of(*first_)};
  for (const auto& each : parts_.ports)
    ours.addresses.push_back(each->traits().address);
  return ours;
}

outcome<acquaintance*> hub::meet(const introduction& theirs) {
  if (!broken_.empty())
    return tl::unexpected{broken_};
  if (const auto ours = dialect_of(*first_); theirs.dialect != ours)
    return tl::unexpected{"it uses " + theirs.dialect + ", and we " + ours};
  const std::string& address = theirs.addresses.front();
  if (const auto found = known_.find(address); found != known_.end())
    return &found->second;
  std::vector<std::unique_ptr<peer>> peers;
  for (std::size_t i = 0; i < std::min(parts_.ports.size(), theirs.addresses.size()); ++i) {
    auto made = rail(i).connect(theirs.addresses[i]);
    if (!made && i == 0)
      return tl::unexpected{made.error()};
    peers.push_back(made ? std::move(*made) : nullptr);
  }
  acquaintance& fresh = known_[address];
  fresh.address = address;
  fresh.peers = std::move(peers);
  parts_.transport.wants_polling = true;
  look_again_soon();
  return &fresh;
}

// A task whose event may yet come cannot be used again before it has.
void hub::cut(acquaintance& whom, const std::string& cause) {
  const auto gone = known_.extract(whom.address);
  for (connection* each : whom.users)
    each->drop_backlog();
  whom.peers.clear();
  while (!whom.flying.empty())
    release_memory(take_front(whom.flying));
  for (connection* each : whom.users)
    each->on_cut(cause);
}

// -- Memory --------------------------------------------------------------------------------------

result<std::unique_ptr<registration>> hub::register_memory(std::span<std::byte> memory) {
  return first_->register_memory(memory, use::shared).map_error([](std::string cause) {
    return error{errc::system_error, "register memory", std::move(cause)};
  });
}

task& hub::new_task(task::type kind, connection& line) {
  if (free_tasks_.empty())
    free_tasks_.push_back(&tasks_.emplace_back());
  task& fresh = *free_tasks_.back();
  free_tasks_.pop_back();
  fresh.kind = kind;
  fresh.line = &line;
  fresh.rail = 0;
  fresh.number = 0;
  return fresh;
}

void hub::release_memory(task& over) {
  if (over.slot != nullptr)
    slots.give_back(*std::exchange(over.slot, nullptr));
  over.local.reset();
  over.imported.reset();
  over.line = nullptr;
}

void hub::free(task& over) {
  release_memory(over);
  free_tasks_.push_back(&over);
}

} // namespace tutti::detail::fabric
