#include "apps/cli/exchange_server.hpp"

#include "runtime/base/descriptor_passing.hpp"
#include "runtime/base/ranges.hpp"
#include "runtime/bootstrap/launcher_protocol.hpp"

#include <fmt/format.h>

#include <algorithm>

#include <sys/socket.h>

namespace tutti::cli {
namespace {

namespace wire = detail::launcher_protocol;
using detail::unique_fd;

std::shared_ptr<const std::string> make_answer(int blamed_rank, const std::string& body,
                                               std::uint64_t number = 0) {
  const wire::answer head{blamed_rank, static_cast<std::uint32_t>(body.size()), number};
  return std::make_shared<const std::string>(wire::encode(head) + body);
}

enum class waiter { patient, timed_out, dead };

/// A rank never writes to its stream, so one that is readable has been shut or closed.
waiter state_of(const unique_fd& stream) {
  pollfd watched{stream.get(), POLLIN, 0};
  if (::poll(&watched, 1, 0) <= 0)
    return waiter::patient;
  return (watched.revents & POLLHUP) != 0 ? waiter::dead : waiter::timed_out;
}

} // namespace

exchange_server::exchange_server(int size)
    : size_(size), secret_(detail::random_bytes(wire::secret_bytes)) {}

result<unique_fd> exchange_server::connect(int rank) {
  int ends[2];
  if (!links_.usable() || ::socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0)
    return detail::os_failure("open a rank's socket");
  unique_fd ours{ends[0]};
  unique_fd theirs{ends[1]};
  const bool restarted = rank < std::ssize(members_);
  if (restarted)
    catch_up(rank);
  members_.resize(std::max<std::size_t>(members_.size(), rank + 1));
  wire::greeting hello{.rank = rank, .size = size_, .restarted = restarted ? 1U : 0U};
  std::ranges::copy(secret_, hello.secret.begin());
  const auto packet = wire::encode(hello);
  if (::send(ours.get(), packet.data(), packet.size(), MSG_NOSIGNAL) < 0)
    return detail::os_failure("write to a rank's socket");
  members_[rank] = {.socket = std::move(ours), .restarted = restarted};
  return theirs;
}

void exchange_server::rank_exited(int rank) {
  members_[rank].exited = true;
  conclude(false);
}

void exchange_server::catch_up(int rank) {
  for (int packets = 0; packets < most_waiting_packets && receive(rank); ++packets) {
  }
  links_.catch_up(rank);
}

void exchange_server::watch(std::vector<pollfd>& watched) const {
  watched.push_back({links_.descriptor(), POLLIN, 0});
  for (const auto& each : members_) {
    watched.push_back({each.socket.get(), POLLIN, 0});
    watched.push_back({each.stream.get(), POLLIN, 0});
  }
  for (const auto& each : deliveries_)
    watched.push_back({each.stream.get(), POLLOUT, 0});
}

void exchange_server::serve(const pollfd* results) {
  if ((results++)->revents != 0)
    links_.serve();
  for (int rank = 0; rank < std::ssize(members_); ++rank)
    if (results[2 * rank].revents != 0)
      receive(rank);
  bool timed_out = false;
  for (int rank = 0; rank < std::ssize(members_); ++rank) {
    auto& stream = members_[rank].stream;
    const auto state = results[2 * rank + 1].revents != 0 ? state_of(stream) : waiter::patient;
    timed_out |= state == waiter::timed_out;
    if (state == waiter::dead)
      stream = {};
  }
  conclude(timed_out);
  deliver();
}

template <class Predicate>
std::vector<int> exchange_server::ranks_where(Predicate holds) const {
  std::vector<int> ranks;
  for (int rank = 0; rank < std::ssize(members_); ++rank)
    if (holds(members_[rank]))
      ranks.push_back(rank);
  return ranks;
}

/// Returns whether there was a packet.
bool exchange_server::receive(int rank) {
  member& from = members_[rank];
  auto [bytes, stream, ended] =
      detail::receive_with_descriptor(from.socket.get(), wire::max_packet_bytes);
  if (ended)
    from.socket = {};
  if (!links_.take(rank, bytes, stream))
    heed(rank, bytes, std::move(stream));
  return !bytes.empty();
}

void exchange_server::heed(int rank, std::string_view packet, unique_fd stream) {
  member& from = members_[rank];
  const auto request = wire::take<wire::request>(packet);
  if (!stream || !request)
    return; // A stray write, by a program that takes the descriptor for something else.
  if (request->what == wire::purpose::rejoined) {
    from.card = packet;
    from.joined = true;
    from.restarted = false;
  }
  if (request->what == wire::purpose::expelled) {
    from.joined = false;
    from.restarted = true;
  }
  if (request->what != wire::purpose::exchange) {
    const auto running = [&](const member& each) {
      return from.restarted && each.joined && !each.exited;
    };
    deliveries_.push_back({std::move(stream), list_cards(running)});
    return;
  }
  if (from.stream && state_of(from.stream) == waiter::patient) {
    const auto cause = fmt::format("rank {} is starting another node at the same time", rank);
    deliveries_.push_back({std::move(stream), make_answer(rank, cause)});
    return;
  }
  from.stream = std::move(stream);
  from.step = request->step;
  from.card = packet;
  from.joined = false;
}

/// Every rank's card, but empty ones for those that are not `wanted`.
template <class Predicate>
std::shared_ptr<const std::string> exchange_server::list_cards(Predicate wanted,
                                                               std::uint64_t number) const {
  std::string cards;
  for (const auto& each : members_) {
    const std::string card = wanted(each) ? each.card : "";
    cards += wire::encode(static_cast<wire::card_length>(card.size())) + card;
  }
  return make_answer(wire::answer::nobody, cards, number);
}

/// Answers the ranks whose exchange is complete, or can no longer be.
void exchange_server::conclude(bool timed_out) {
  const auto waiting = ranks_where([](const member& each) { return bool{each.stream}; });
  if (waiting.empty())
    return;
  if (const auto gone = ranks_where([](const member& each) { return each.exited; });
      !gone.empty()) {
    refuse(waiting, gone, "exited without joining");
    return;
  }

  // Nobody passes a step alone, so a rank that is behind has begun anew.
  std::uint32_t lowest_step = members_[waiting.front()].step;
  for (const int rank : waiting)
    lowest_step = std::min(lowest_step, members_[rank].step);
  const auto in_step =
      ranks_where([&](const member& each) { return each.stream && each.step == lowest_step; });
  const auto ahead =
      ranks_where([&](const member& each) { return each.stream && each.step != lowest_step; });
  refuse(ahead, in_step, "gave up on this start and began another");
  if (std::ssize(in_step) < size_) {
    // All fail together, or the later ones would blame the first that gave up.
    const auto missing = ranks_where([](const member& each) { return !each.stream; });
    if (timed_out)
      refuse(in_step, missing, "did not arrive within start_timeout");
    return;
  }

  const auto number = wire::random_number();
  const auto answer = list_cards([](const member&) { return true; }, number);
  for (int rank = 0; rank < size_ && lowest_step == wire::last_step; ++rank)
    links_.expect(rank, {number, detail::process_at(rank)});
  for (auto& each : members_) {
    deliveries_.push_back({std::move(each.stream), answer});
    each.joined = lowest_step == wire::last_step;
    each.restarted &= !each.joined;
  }
}

void exchange_server::refuse(const std::vector<int>& waiting, const std::vector<int>& blamed,
                             const char* deed) {
  if (waiting.empty())
    return;
  const auto cause = fmt::format("{} {} {}", blamed.size() == 1 ? "rank" : "ranks",
                                 detail::as_ranges(blamed), deed);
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
