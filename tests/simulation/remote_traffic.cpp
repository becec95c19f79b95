#include "simulation/remote_traffic.hpp"

#include "simulation/message_traffic.hpp"

#include <tutti/remote.hpp>

#include <caf/all.hpp>

namespace tutti::test {

namespace {

std::int32_t code_of(process who) {
  return who.rank.value() * 1000 + static_cast<std::int32_t>(who.incarnation);
}

} // namespace

struct remote_traffic::state {
  struct stream {
    caf::actor server;
    std::int32_t sent = 0;
    std::int32_t answered = 0;
    std::int32_t failed = 0;
    /// How many of that process's requests our server has had.
    std::int32_t served = 0;
  };

  process self;
  caf::actor client;
  std::map<std::int32_t, stream> streams;
};

remote_traffic::remote_traffic(operation_tracker& operations, const node& own, process self)
    : operations_(operations), node_(own), state_(std::make_shared<state>(state{self})) {
  state* all = state_.get();
  const auto server = own.system().spawn([all]() -> caf::behavior {
    return {[all](std::int32_t from, std::int32_t number) {
      EXPECT_EQ(number, all->streams[from].served++)
          << "the server of " << name_of(all->self) << " got a request of " << from
          << " twice, late or after a gap";
      return number;
    }};
  });
  EXPECT_OK(own.publish(name_of(self), server));
  all->client = own.system().spawn([all](caf::event_based_actor* client) -> caf::behavior {
    return {[all, client](std::int32_t to, std::int32_t number) {
      state::stream& ours = all->streams[to];
      client->request(ours.server, caf::infinite, code_of(all->self), number)
          .then(
              [&ours, number](std::int32_t echoed) {
                EXPECT_EQ(echoed, number);
                ++ours.answered;
              },
              [&ours](const caf::error&) { ++ours.failed; });
    }};
  });
}

remote_traffic::~remote_traffic() = default;

void remote_traffic::connect_to(process peer) {
  operations_.track("lookup", node_.try_lookup(peer.rank, name_of(peer)),
                    [all = std::weak_ptr{state_}, peer](const auto& found) {
                      if (const auto alive = all.lock(); alive && found)
                        alive->streams[code_of(peer)].server = *found;
                    });
}

void remote_traffic::request(process peer) {
  if (state::stream& ours = state_->streams[code_of(peer)]; ours.server)
    caf::anon_send(state_->client, code_of(peer), ours.sent++);
}

bool remote_traffic::idle() const {
  return std::ranges::all_of(state_->streams, [](const auto& each) {
    return each.second.answered + each.second.failed == each.second.sent;
  });
}

std::uint64_t remote_traffic::answers() const {
  std::uint64_t total = 0;
  for (const auto& [code, each] : state_->streams)
    total += each.answered;
  return total;
}

void remote_traffic::check_complete(process peer) const {
  const state::stream& ours = state_->streams[code_of(peer)];
  EXPECT_TRUE(ours.server) << name_of(state_->self) << " has not found " << name_of(peer);
  EXPECT_EQ(ours.answered, ours.sent)
      << name_of(state_->self) << " has lost requests to " << name_of(peer);
}

} // namespace tutti::test
