// The events that a node writes when it is traced.

#include "inspect/timeline.hpp"
#include "support/sim_cluster.hpp"

#include <gmock/gmock.h>

#include <fcntl.h>
#include <unistd.h>

namespace tutti::test {
namespace {

struct trace_pipe {
  trace_pipe() {
    std::array<int, 2> ends{};
    EXPECT_EQ(::pipe2(ends.data(), O_CLOEXEC), 0);
    reader = detail::unique_fd{ends[0]};
    writer = detail::unique_fd{ends[1]};
    ::fcntl(reader.get(), F_SETFL, O_NONBLOCK);
  }

  std::string take() const {
    std::string all;
    std::array<char, 4096> piece{};
    for (ssize_t got = 0; (got = ::read(reader.get(), piece.data(), piece.size())) > 0;)
      all.append(piece.data(), got);
    return all;
  }

  timeline as_timeline() const { return timeline{'[' + take() + R"({"ph":"M","name":"end"}])"}; }

  detail::unique_fd reader;
  detail::unique_fd writer;
};

void exchange_many(sim_cluster& cluster, int count) {
  for (int i = 0; i < count; ++i) {
    auto sent = cluster[0].send(1, label, bytes(8));
    ASSERT_OK(cluster.finish(cluster[1].receive(0, label, bytes(8))));
  }
}

TEST(tracer, draws_an_arrow_for_each_message_and_a_span_for_each_fragment_in_a_stage) {
  const trace_pipe pipe;
  {
    sim_cluster cluster{2, {}, {.trace_fd = pipe.writer.get()}};
    exchange_many(cluster, 3);
    auto large = cluster[1].send(0, tag{5}, bytes(200'000));
    ASSERT_OK(cluster.finish(cluster[0].receive(1, tag{5}, bytes(200'000))));
    auto other = cluster[1].allreduce(std::vector{1}, sum);
    ASSERT_OK(cluster.finish(cluster[0].allreduce(std::vector{2}, sum)));
    ASSERT_OK(cluster.finish(other));
    // A span ends even if its call is abandoned.
    auto lonely = cluster[0].barrier();
    cluster.settle();
  }
  const auto seen = pipe.as_timeline();
  EXPECT_EQ(seen.versions, (std::map<int, int>{{0, 1}, {1, 1}}));
  EXPECT_EQ(seen.arrows.count(R"(0 > 1: message out {"bytes":8,"communicator":0,"tag":1})"), 3U);
  EXPECT_EQ(seen.arrows.count(R"(1 > 0: announce out {"bytes":200000,"communicator":0,"tag":5})"),
            1U);
  EXPECT_EQ(seen.arrows.count(R"(0 > 1: clear to send out {"transfer":1})"), 1U);
  EXPECT_EQ(seen.from_nowhere, 0);
  EXPECT_THAT(seen.spans, testing::IsSupersetOf(
                              {"0: flat: allreduce", "1: flat: allreduce", "0: flat: barrier"}));
  EXPECT_THAT(seen.open_spans, testing::IsEmpty());
}

TEST(tracer, drops_events_while_nobody_reads_and_then_says_how_many) {
  const trace_pipe pipe;
  constexpr int count = 400;
  std::string text;
  {
    sim_cluster cluster{2, {}, {.trace_fd = pipe.writer.get()}};
    exchange_many(cluster, count);
    text = pipe.take();
  }
  const timeline seen{'[' + text + pipe.take() + R"({"ph":"M","name":"end"}])"};
  int kept = 0;
  int lost = 0;
  for (const auto& each : seen.events) {
    kept += each["ph"] == "X" ? 1 : 0;
    lost += each["name"] == "events lost" ? each["args"]["count"].get<int>() : 0;
  }
  EXPECT_GT(lost, 0);
  EXPECT_EQ(kept + lost, 2 * count);
}

TEST(tracer, whose_reader_has_gone_raises_no_signal_and_stops_no_message) {
  trace_pipe pipe;
  sim_cluster cluster{2, {}, {.trace_fd = pipe.writer.get()}};
  pipe.reader = {};
  exchange_many(cluster, 100);
}

TEST(tracer, needs_a_pipe) {
  const trace_pipe pipe;
  const detail::unique_fd file{::open("/dev/null", O_WRONLY | O_CLOEXEC)};
  for (const int fd : {pipe.reader.get(), file.get(), 1'000'000}) {
    settings values;
    ASSERT_OK(values.set("trace_fd", std::to_string(fd)));
    EXPECT_FAILS(node::start(values), errc::invalid_setting, "not the writing end of a pipe");
  }
}

} // namespace
} // namespace tutti::test
