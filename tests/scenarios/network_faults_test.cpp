// Each fault of the network does what it says, to programs that do not use Tutti.

#include "scenarios/scripting.hpp"

namespace tutti::test {
namespace {

/// Writes a scenario for `probe.py` on three hosts.
struct a_network : with_namespaces {
  void then(const std::string& action) { text += steps({action}); }

  /// Has rank 0 carry out `order`.
  void expect(const std::string& order, const std::string& answer) {
    orders += ", '" + order + "'";
    then("signal = { rank = 0, signal = 'USR1' }");
    says(0, order + ": " + answer);
  }

  void says(int rank, const std::string& line) {
    then("wait = { rank = " + std::to_string(rank) + ", output = '^" + line +
         "$', within = '20s' }");
  }

  testing::AssertionResult holds() const {
    return ends_with(
        0, run_scenario("[job]\nranks = 3\nhosts = 3\ncommand = ['python3', '" TUTTI_SCENARIOS
                        "/probe.py'" +
                        orders + "]\n" + steps({"wait = { rank = 'all', output = 'up' }"}) + text +
                        steps({"kill.rank = 'all'"}) + "[expect]\nexit = 'any'"));
  }

  std::string text;
  std::string orders;
};

TEST_F(a_network, that_is_cut_one_way_carries_datagrams_the_other_way_but_no_dial) {
  for (const char* cut : {"partition = { from = 1, to = 0 }", "drop = { share = 1, from = 1 }"}) {
    then(cut);
    expect("post 1", "posted");
    says(1, "mail in order");
    expect("dial 1", "silent");
    expect("dial 2", "connected");
    then("heal = {}");
    expect("dial 1", "connected");
  }
  EXPECT_TRUE(holds());
}

TEST_F(a_network, that_rejects_refuses_dials_and_resets_connections_unless_by_icmp) {
  expect("keep 1", "echoed");
  then("partition = { hosts = [[0], [1]], reject = 'icmp' }");
  expect("dial 1", "refused");
  expect("dial 2", "connected");
  then("heal = {}");
  expect("echo 1", "echoed");
  then("partition = { hosts = [1], reject = 'reset' }");
  expect("dial 1", "refused");
  expect("echo 1", "reset");
  then("partition = { to = 0, reject = 'reset' }");
  expect("dial 1", "silent");
  then("heal = {}");
  expect("dial 1", "connected");
  EXPECT_TRUE(holds());
}

TEST_F(a_network, resets_both_ends_of_the_chosen_connections_once) {
  expect("keep 1", "echoed");
  expect("keep 2", "echoed");
  then("reset = { hosts = [[0], [1]] }");
  says(1, "lost a connection");
  expect("echo 1", "reset");
  expect("echo 2", "echoed");
  expect("keep 1", "echoed");
  then("reset = {}");
  expect("echo 1", "reset");
  expect("echo 2", "reset");
  EXPECT_TRUE(holds());
}

TEST_F(a_network, delays_packets_whole_and_in_order_until_it_heals) {
  expect("keep 1", "echoed");
  expect("keep 2", "echoed");
  then("delay = { time = '40ms', jitter = '20ms', hosts = 1 }");
  expect("takes 1 80", "echoed");
  expect("post 1", "posted");
  says(1, "mail in order");
  then("delay = { time = '2ms' }");
  expect("echo 1 3000000", "echoed");
  then("delay = { time = '1h', from = 0, to = 1 }");
  expect("echo 2", "echoed");
  expect("dial 1", "silent");
  expect("post 1", "posted");
  then("heal = {}");
  says(1, "mail in order");
  expect("echo 1", "echoed");
  then("partition = { hosts = [1], reject = 'reset' }");
  expect("echo 1", "reset");
  EXPECT_TRUE(holds());
}

TEST_F(a_network, flaps_until_it_heals) {
  then("flap = { hosts = [[0], [1]], down = '50ms', up = '50ms', reject = 'reset' }");
  expect("watch 1", "flapped");
  expect("stays 2", "connected");
  then("heal = {}");
  expect("stays 1", "connected");
  EXPECT_TRUE(holds());
}

} // namespace
} // namespace tutti::test
