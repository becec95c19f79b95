#include "remote/test_rank.hpp"

#include <numeric>

namespace tutti::test {

test_rank::configuration::configuration(
    const std::function<void(caf::actor_system_config&)>& adjust) {
  register_test_actors(*this);
  if (adjust)
    adjust(*this);
}

test_rank::test_rank(const std::function<void(caf::actor_system_config&)>& adjust)
    : config_(adjust) {
  EXPECT_OK(node.publish("courier", node.courier_actor()));
}

caf::actor test_rank::spawn_on(int wanted) const {
  return node.spawn(rank_for(wanted), "test_actor", {}).wait().value();
}

caf::error test_rank::error_of(const caf::actor& whom, caf::message question) {
  caf::error refused;
  self->request(whom, reply_timeout, std::move(question))
      .receive([] { ADD_FAILURE() << "it was answered"; },
               [&](const caf::error& why) { refused = why; });
  return refused;
}

caf::error test_rank::down_of(const caf::actor_addr& whom) {
  const auto down = next<caf::down_msg>();
  EXPECT_EQ(down.source, whom);
  return down.reason;
}

bool test_rank::has_message() {
  return !self->mailbox().empty();
}

caf::actor test_rank::put_to_sleep(const caf::actor& sleeper, int gate_rank) {
  auto gate = spawn_on(gate_rank);
  ask(sleeper, caf::idle_atom_v, gate);
  await_promises(gate, 1);
  return gate;
}

void test_rank::wake(const caf::actor& gate) {
  caf::anon_send(gate, caf::close_atom_v, 0);
}

void test_rank::await_promises(const caf::actor& gate, int count) {
  while (ask<int>(gate, caf::ping_atom_v) < count && !testing::Test::HasFailure()) {
  }
}

std::int64_t test_rank::counter(const std::string& name, int on_rank) {
  const auto courier = node.lookup(rank_for(on_rank), "courier").wait().value();
  return caf::get<std::int64_t>(ask<caf::settings>(courier, caf::get_atom_v)[name]);
}

void test_rank::await_counter(const std::string& name, int on_rank, std::int64_t value) {
  const auto limit = std::chrono::steady_clock::now() + reply_timeout;
  for (std::int64_t seen = 0; (seen = counter(name, on_rank)) != value;)
    ASSERT_LT(std::chrono::steady_clock::now(), limit) << name << " stays at " << seen;
}

void drive_from_rank_0(const job& plan, const std::function<void(test_rank&)>& body,
                       const std::function<void(caf::actor_system_config&)>& adjust) {
  run_processes(plan, [&] {
    test_rank here{adjust};
    if (here.node.rank() == 0)
      body(here);
    else
      here.world.receive(0, tag{}, bytes{}).wait();
    EXPECT_OK(here.node.stop());
  });
}

std::vector<int> numbers(int count) {
  std::vector<int> all(count);
  std::iota(all.begin(), all.end(), 0);
  return all;
}

caf::error reason(const std::string& text) {
  return caf::make_error(caf::sec::runtime_error, text);
}

testing::AssertionResult says(const caf::error& why, const caf::error& code,
                              std::string_view text) {
  if (why == code && to_string(why).find(text) != std::string::npos)
    return testing::AssertionSuccess();
  return testing::AssertionFailure() << to_string(why);
}

std::vector<route> between_processes::routes() {
  return {{"shm", {{"TUTTI_TRANSPORTS", "shm"}}}, {"tcp", {{"TUTTI_TRANSPORTS", "tcp"}}}};
}

} // namespace tutti::test
