// The counters, through the API and in Prometheus's text format.

#include "windows/rig.hpp"

#include <gmock/gmock.h>

#include <set>
#include <sstream>
#include <thread>

namespace tutti::test {
namespace {

using testing::HasSubstr;
using label_map = std::map<std::string, std::string>;

/// The values of the one set of that part which has the labels `wanted`.
std::map<std::string, std::uint64_t> values_of(const std::vector<counter_set>& all,
                                               const std::string& part,
                                               const label_map& wanted = {}) {
  const auto fits = [&](const counter_set& each) {
    return each.part == part && std::ranges::includes(each.labels, wanted);
  };
  EXPECT_EQ(std::ranges::count_if(all, fits), 1) << part;
  const auto found = std::ranges::find_if(all, fits);
  return found != all.end() ? found->values : counter_set{}.values;
}

std::vector<counter_set> counters_of(sim_cluster& cluster, int rank) {
  return cluster.finish(cluster.node(rank).counters()).value();
}

TEST(counters, of_both_endpoints_give_the_traffic_of_every_protocol) {
  sim_cluster cluster{2};
  cluster.node(1).set_handler(handler_id{1}, [](rank, auto) {});
  for (const std::size_t size : {0, 8, 3000, 300'000}) {
    auto receive = cluster[1].receive(0, label, bytes(size));
    ASSERT_OK(cluster.finish(cluster[0].send(1, label, bytes(size))));
    ASSERT_OK(cluster.finish(receive));
  }
  ASSERT_OK(cluster.finish(cluster.node(0).send_active(1, handler_id{1}, bytes(100))));

  auto sender = values_of(counters_of(cluster, 0), "endpoint",
                          {{"rank", "0"}, {"poller", "0"}, {"peer", "1"}});
  auto receiver = values_of(counters_of(cluster, 1), "endpoint", {{"peer", "0"}});
  EXPECT_EQ(sender["messages_sent"], 5U);
  EXPECT_EQ(sender["bytes_sent"], 303'108U);
  EXPECT_EQ(receiver["messages_received"], 5U);
  EXPECT_EQ(receiver["bytes_received"], 303'108U);
  EXPECT_EQ(receiver["bytes_sent"], 0U);
  EXPECT_EQ(values_of(counters_of(cluster, 1), "pool")["matched"], 4U);
}

TEST(counters, show_a_sender_that_outruns_its_receiver_and_then_its_recovery) {
  sim_cluster cluster{2, {}, tiny_pool()};
  constexpr std::uint64_t count = 300;
  std::vector<request<bytes>> sends;
  for (std::uint64_t i = 0; i < count; ++i)
    sends.push_back(cluster[0].send(1, label, bytes(1000)));
  cluster.settle();
  auto endpoint = values_of(counters_of(cluster, 0), "endpoint");
  auto pool = values_of(counters_of(cluster, 1), "pool");
  EXPECT_GE(endpoint["times_starved"], 1U);
  EXPECT_GT(endpoint["backlog"], 0U);
  EXPECT_EQ(endpoint["backlog"] + pool["unexpected"], count);
  EXPECT_GE(pool["unexpected_bytes"], endpoint["eager_sent"] * 1000);

  // This one passes the others, as an offer.
  auto urgent = cluster[0].send(1, tag{99}, bytes(77));
  ASSERT_OK(cluster.finish(cluster[1].receive(0, tag{99}, bytes(77))));
  for (std::uint64_t i = 0; i < count; ++i)
    ASSERT_OK(cluster.finish(cluster[1].receive(0, label, bytes(1000))));
  endpoint = values_of(counters_of(cluster, 0), "endpoint");
  EXPECT_EQ(endpoint["backlog"], 0U);
  EXPECT_EQ(endpoint["messages_sent"], count + 1);
  EXPECT_EQ(endpoint["bytes_sent"], count * 1000 + 77);
  EXPECT_EQ(values_of(counters_of(cluster, 1), "endpoint")["bytes_received"], count * 1000 + 77);
  EXPECT_EQ(values_of(counters_of(cluster, 1), "pool")["unexpected_bytes"], 0U);
}

TEST(counters, tell_communicators_apart_and_count_waits_for_banks) {
  sim_cluster cluster{2, {}, {.bank_count = 1, .bank_size = byte_count{1 << 10}}};
  auto other = cluster[1].duplicate();
  const auto first = cluster.finish(cluster[0].duplicate()).value();
  const auto second = cluster.finish(other).value();
  auto ours = first.allreduce(std::vector<int>(4000), sum);
  ASSERT_OK(cluster.finish(second.allreduce(std::vector<int>(4000), sum)));
  ASSERT_OK(cluster.finish(ours));
  const auto all = counters_of(cluster, 0);
  EXPECT_EQ(values_of(all, "communicator", {{"communicator", "0"}})["bank_waits"], 0U);
  auto copy = values_of(all, "communicator", {{"communicator", "1"}});
  EXPECT_EQ(copy["completed"], 1U);
  EXPECT_GT(copy["bank_waits"], 0U);
}

TEST(counters, give_the_time_of_a_callback_that_held_up_an_idle_poller) {
  using namespace std::chrono_literals;
  auto self = node::start(settings{}).value();
  const auto world = communicator::world(self);
  // Steps are sampled, and the deadline's is one that begins with a look at the clock.
  std::atomic<bool> ran = false;
  const auto dawdle = [&](const auto&) {
    std::this_thread::sleep_for(20ms);
    ran = true;
    ran.notify_all();
  };
  world.probe(0, label, within(5ms)).then(dawdle, dawdle);
  ran.wait(false);
  auto poller = values_of(self.counters().wait().value(), "poller");
  EXPECT_GE(poller["longest_step_ns"], 20'000'000U);
  EXPECT_GT(poller["steps"], 0U);
  ASSERT_OK(self.stop());
  EXPECT_FAILS(self.counters().wait(), errc::stopped, "read the counters");
}

TEST(counters, miss_no_long_callback_though_its_step_was_not_sampled) {
  using namespace std::chrono_literals;
  struct dawdler final : detail::callback {
    void call() noexcept override { std::this_thread::sleep_for(40ms); }
  } slow;
  const detail::real_clock time;
  const auto loop = detail::poller::make(time).value();
  loop->call_later(slow);
  loop->run_callbacks();
  EXPECT_GE(loop->longest_step(), 10ms);
}

TEST(counters, give_every_step_of_a_poller) {
  const detail::manual_clock time;
  const auto loop = detail::poller::make(time).value();
  for (std::uint64_t steps = 0; steps < 300; ++steps) {
    if (steps % 100 == 7)
      loop->check_events_soon();
    ASSERT_EQ(loop->steps(), steps);
    loop->step();
  }
}

TEST(prometheus, text_has_each_family_once_with_its_type) {
  const std::vector<counter_set> sets{
      {"endpoint", {{"peer", "1"}, {"rank", "0"}}, {{"bytes_sent", 8}, {"backlog", 2}}},
      {"poller", {}, {{"longest_step_ns", 1'000'250'000}}},
      {"endpoint", {{"peer", "2"}, {"rank", "0"}}, {{"bytes_sent", UINT64_MAX}}},
      {"my part", {{"1st", "a\"b\\c\nd"}}, {{"odd-name", 1}}}};
  EXPECT_EQ(prometheus_text(sets),
            "# HELP tutti_endpoint_backlog Sends that wait for credit or room.\n"
            "# TYPE tutti_endpoint_backlog gauge\n"
            "tutti_endpoint_backlog{peer=\"1\",rank=\"0\"} 2\n"
            "# HELP tutti_endpoint_bytes_sent_total Bytes in the messages to the peer.\n"
            "# TYPE tutti_endpoint_bytes_sent_total counter\n"
            "tutti_endpoint_bytes_sent_total{peer=\"1\",rank=\"0\"} 8\n"
            "tutti_endpoint_bytes_sent_total{peer=\"2\",rank=\"0\"} 18446744073709551615\n"
            "tutti_my_part_odd_name{_1st=\"a\\\"b\\\\c\\nd\"} 1\n"
            "# HELP tutti_poller_longest_step_seconds The longest of the steps that were timed.\n"
            "# TYPE tutti_poller_longest_step_seconds gauge\n"
            "tutti_poller_longest_step_seconds 1.000250000\n");
}

TEST(prometheus, has_no_control_character_in_a_label) {
  const std::array sets{counter_set{"a", {{"name", "\033[2J\r\n"}}, {{"b", 1}}}};
  EXPECT_EQ(prometheus_text(sets), R"(tutti_a_b{name="\\x1b[2J\\x0d\n"} 1)"
                                   "\n");
}

TEST(prometheus, knows_the_counters_of_a_communicators_stages) {
  sim_cluster cluster{2};
  auto other = cluster[1].barrier();
  ASSERT_OK(cluster.finish(cluster[0].barrier()));
  ASSERT_OK(cluster.finish(other));
  const auto text = prometheus_text(counters_of(cluster, 0));
  EXPECT_THAT(text, HasSubstr("# TYPE tutti_communicator_flat_fragments_total counter\n"));
  EXPECT_THAT(text, HasSubstr("tutti_communicator_served_by_flat_total{communicator=\"0\","
                              "poller=\"0\",rank=\"0\"} 1\n"));
}

TEST(prometheus, has_no_sample_twice_when_there_are_several_windows_and_views) {
  window_rig rig{served};
  const std::array views{rig.attach(rig.open(8), 1), rig.attach(rig.open(8), 1)};
  std::istringstream text{prometheus_text(counters_of(rig, 1))};
  std::set<std::string> series;
  for (std::string line; std::getline(text, line);)
    EXPECT_TRUE(line.starts_with('#') || series.insert(line.substr(0, line.rfind(' '))).second)
        << line;
  const auto is_of_leases = [](const auto& each) {
    return each.starts_with("tutti_window_leases{");
  };
  EXPECT_EQ(std::ranges::count_if(series, is_of_leases), 2);
}

} // namespace
} // namespace tutti::test
