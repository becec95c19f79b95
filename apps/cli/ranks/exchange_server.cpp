#include "apps/cli/ranks/exchange_server.hpp"

#include "runtime/base/byte_io.hpp"
#include "runtime/base/number_ranges.hpp"
#include "runtime/bootstrap/launcher_protocol.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <functional>

#include <sys/socket.h>

namespace tutti::cli {
namespace {

namespace wire = detail::launcher_protocol;
using detail::unique_fd;

std::shared_ptr<const std::string> make_answer(int blamed_rank, const std::string& body,
                                               std::uint64_t number = 0) {
  detail::byte_writer<std::string> out;
  out.plain(wire::answer{blamed_rank, static_cast<std::uint32_t>(body.size()), number});
  return std::make_shared<const std::string>(out.bytes + body);
}

enum class wait_state { waiting, timed_out, dead };

/// A rank never writes to its stream, so one that is readable has been shut or closed.
wait_state wait_state_of(const unique_fd& stream) {
  pollfd watched{stream.get(), POLLIN, 0};
  if (::poll(&watched, 1, 0) <= 0)
    return wait_state::waiting;
  return (watched.revents & POLLHUP) != 0 ? wait_state::dead : wait_state::timed_out;
}

} // namespace

exchange_server::exchange_server(int size)
    : size_(size), secret_(detail::random_bytes(wire::secret_bytes)),
      sockets_(std::bind_front(&exchange_server::handle_request, this)) {}

result<unique_fd> exchange_server::connect(int rank) {
  const bool restarted = rank < std::ssize(members_);
  if (restarted)
    sockets_.catch_up(rank);
  members_.resize(std::max<std::size_t>(members_.size(), rank + 1));
  wire::greeting hello{.rank = rank, .size = size_, .restarted = restarted ? 1U : 0U};
  std::ranges::copy(secret_, hello.secret.begin());
  detail::byte_writer<std::string> packet;
  packet.plain(hello);
  auto socket = sockets_.open(rank, packet.bytes);
  if (socket)
    members_[rank] = {.restarted = restarted};
  return socket;
}

void exchange_server::rank_exited(int rank) {
  members_[rank].exited = true;
  answer_exchange(false);
}

void exchange_server::watch(event_loop& loop) {
  sockets_.watch(loop);
  for (auto& each : members_)
    each.stream_slot = loop.watch(each.stream.get(), POLLIN);
  for (const auto& each : deliveries_)
    loop.watch(each.stream.get(), POLLOUT);
}

void exchange_server::serve(const event_loop& loop) {
  sockets_.serve(loop);
  bool timed_out = false;
  for (auto& each : members_) {
    const auto state =
        loop.events_at(each.stream_slot) != 0 ? wait_state_of(each.stream) : wait_state::waiting;
    timed_out |= state == wait_state::timed_out;
    if (state == wait_state::dead)
      each.stream = {};
  }
  answer_exchange(timed_out);
  deliver();
}

std::vector<int> exchange_server::ranks_where(auto holds) const {
  std::vector<int> ranks;
  for (int rank = 0; rank < std::ssize(members_); ++rank)
    if (holds(members_[rank]))
      ranks.push_back(rank);
  return ranks;
}

void exchange_server::handle_request(int rank, std::string_view packet, unique_fd stream) {
  member& from = members_[rank];
  detail::byte_reader in{packet};
  wire::request request;
  if (!in.plain(request))
    return;
  if (request.what == wire::purpose::rejoined) {
    from.record = in.rest;
    from.joined = true;
    from.restarted = false;
  }
  if (request.what == wire::purpose::expelled) {
    from.joined = false;
    from.restarted = true;
  }
  if (request.what != wire::purpose::exchange) {
    const auto running = [&](const member& each) {
      return from.restarted && each.joined && !each.exited;
    };
    deliveries_.push_back({std::move(stream), list_records(running)});
    return;
  }
  if (from.stream && wait_state_of(from.stream) == wait_state::waiting) {
    const auto cause = fmt::format("rank {} is starting another node at the same time", rank);
    deliveries_.push_back({std::move(stream), make_answer(rank, cause)});
    return;
  }
  from.stream = std::move(stream);
  from.step = request.step;
  from.record = in.rest;
  from.joined = false;
}

/// An answer with every rank's address record. Those of ranks that are not `wanted` are empty.
std::shared_ptr<const std::string> exchange_server::list_records(auto wanted,
                                                                 std::uint64_t number) const {
  detail::byte_writer<std::string> records;
  for (const auto& each : members_)
    records.list(wanted(each) ? std::string_view{each.record} : std::string_view{});
  return make_answer(wire::answer::nobody, records.bytes, number);
}

/// Answers the ranks whose exchange is complete, or can no longer be.
void exchange_server::answer_exchange(bool timed_out) {
  const auto waiting = ranks_where([](const member& each) { return bool{each.stream}; });
  if (waiting.empty())
    return;
  if (const auto gone = ranks_where([](const member& each) { return each.exited; }); !gone.empty())
    return refuse(waiting, gone, "exited without joining");

  // No rank passes a step alone, so one that is behind has begun a new start.
  std::uint32_t lowest_step = members_[waiting.front()].step;
  for (const int rank : waiting)
    lowest_step = std::min(lowest_step, members_[rank].step);
  const auto in_step =
      ranks_where([&](const member& each) { return each.stream && each.step == lowest_step; });
  const auto ahead =
      ranks_where([&](const member& each) { return each.stream && each.step != lowest_step; });
  refuse(ahead, in_step, "gave up on this start and began another");
  if (std::ssize(in_step) < size_) {
    // All waiting ranks fail together, or the later ones would blame the first that gave up.
    const auto missing = ranks_where([](const member& each) { return !each.stream; });
    if (timed_out)
      refuse(in_step, missing, "did not arrive within start_timeout");
    return;
  }

  const auto number = wire::random_number();
  const auto answer = list_records([](const member&) { return true; }, number);
  for (int rank = 0; rank < size_ && lowest_step == wire::last_step; ++rank)
    sockets_.links().expect(rank, {number, detail::process_at(rank)});
  for (auto& each : members_) {
    deliveries_.push_back({std::move(each.stream), answer});
    each.joined = lowest_step == wire::last_step;
    each.restarted &= !each.joined;
  }
}

void exchange_server::refuse(const std::vector<int>& waiting, const std::vector<int>& blamed,
                             const char* description) {
  if (waiting.empty())
    return;
  const auto cause = fmt::format("{} {} {}", blamed.size() == 1 ? "rank" : "ranks",
                                 detail::as_ranges(blamed), description);
  const auto answer = make_answer(blamed.front(), cause);
  for (const int rank : waiting)
    deliveries_.push_back({std::move(members_[rank].stream), answer});
}

void exchange_server::deliver() {
  for (auto& each : deliveries_) {
    const auto rest = std::string_view{*each.answer}.substr(each.sent);
    const auto sent =
        ::send(each.stream.get(), rest.data(), rest.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
    if (sent >= 0)
      each.sent += sent;
    if (each.sent == each.answer->size() || (sent < 0 && errno != EAGAIN))
      each.stream = {};
  }
  std::erase_if(deliveries_, [](const delivery& each) { return !each.stream; });
}

} // namespace tutti::cli
