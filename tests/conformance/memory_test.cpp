// What a transport must do if it moves large messages itself, or reads and writes a peer's memory.

#include "transports/with_memory.hpp"

namespace tutti::test {
namespace {

struct bulk_puts : testing::TestWithParam<std::string> {
  void SetUp() override {
    if (ends.near->limits().max_put == 0)
      GTEST_SKIP() << "it carries only messages";
  }

  void put_all(const bytes& data) {
    const auto step = ends.near->limits().max_put;
    for (std::size_t at = 0; at < data.size(); at += step) {
      const auto piece = byte_view{data}.subspan(at, std::min(step, data.size() - at));
      while (ends.near->put(region_key{3}, at, piece) == send_status::no_resource)
        ends.world.step();
    }
    EXPECT_TRUE(ends.world.step_until(
        [&] { return ends.near_log.sent == ends.near->posted() || ends.far_log.closed; }));
    ends.near->return_borrowed();
  }

  pair_of_ends ends{GetParam()};
};

INSTANTIATE_TEST_SUITE_P(, bulk_puts, testing::ValuesIn(fabric_or({"tcp", "tls", "mock"})),
                         [](const auto& each) { return each.param; });

TEST_P(bulk_puts, of_every_size_land_in_exposed_memory) {
  for (const std::size_t size : {1'000, 16'385, 33'800, 131'072, 1'048'577, 9'437'189}) {
    const auto data = pattern(size, 1);
    bytes into(size);
    ends.far_log.landed = 0;
    const exposed_region target{region_key{3}, into};
    ends.far->expose(target);
    put_all(data);
    ASSERT_TRUE(ends.world.step_until([&] { return ends.far_log.landed == size; })) << size;
    ends.far->conceal(target.key);
    EXPECT_TRUE(same(into, data)) << size;
  }
}

TEST_P(bulk_puts, to_concealed_memory_are_dropped_and_the_stream_goes_on) {
  bytes into(3 << 20);
  const exposed_region target{region_key{3}, into};
  ends.far->expose(target);
  ends.far->conceal(target.key);
  put_all(pattern(into.size(), 1));
  ends.send({.tag = 4}, {});
  ASSERT_TRUE(ends.receive(1));
  EXPECT_TRUE(same(into, bytes(into.size())));
}

TEST_P(bulk_puts, out_of_bounds_end_the_connection) {
  bytes into(100);
  const exposed_region target{region_key{3}, into};
  ends.far->expose(target);
  put_all(pattern(101, 1));
  EXPECT_TRUE(ends.world.step_until([&] { return ends.far_log.closed; }));
  EXPECT_EQ(into, bytes(100));
}

struct native : testing::TestWithParam<std::string>, with_memory {
  native() : with_memory(GetParam()) {}

  void SetUp() override {
    if (!imported)
      GTEST_SKIP() << "it carries only messages";
  }
};

INSTANTIATE_TEST_SUITE_P(, native, testing::ValuesIn(fabric_or({"mock"})),
                         [](const auto& each) { return each.param; });

TEST_P(native, reads_and_writes_reach_registered_memory) {
  bytes got(300'000);
  EXPECT_EQ(outcome_of(near->native()->read(*imported, 7, got, log)), "");
  EXPECT_TRUE(same(got, byte_view{memory}.subspan(7, got.size())));
  // The linker puts this where nothing can be written.
  static constexpr std::array<std::byte, 20'000> constant{std::byte{9}};
  EXPECT_EQ(outcome_of(near->native()->write(*imported, 5, constant, log)), "");
  EXPECT_TRUE(same(constant, byte_view{memory}.subspan(5, constant.size())));
  EXPECT_FAILS(near->native()->import(pattern(3, 1)), errc::protocol_error);
}

TEST_P(native, a_read_with_a_void_key_is_reported) {
  const char* const allowed = std::getenv("UCX_TLS");
  if (GetParam() == "ucx" && (allowed == nullptr || !std::string_view{allowed}.starts_with("rc")))
    GTEST_SKIP() << "UCX checks no key over TCP or shared memory";
  registered.reset();
  bytes got(1000);
  EXPECT_NE(outcome_of(near->native()->read(*imported, 0, got, log)), "");
}

TEST_P(native, nothing_is_written_after_a_read_was_abandoned) {
  bytes got(1 << 20);
  ASSERT_EQ(near->native()->read(*imported, 0, got, log), send_status::posted);
  near->native()->abandon();
  std::ranges::fill(got, std::byte{});
  EXPECT_TRUE(world.step_until([&] { return near_log.closed && far_log.closed; }));
  EXPECT_TRUE(same(got, bytes(got.size())));
  EXPECT_TRUE(log.outcomes.empty());
}

TEST_P(native, puts_arrive_over_all_the_rails) {
  const std::string adapters = GetParam() == "mock" ? "," : adapters_under_test();
  const auto count = static_cast<std::size_t>(std::ranges::count(adapters, ',')) + 1;
  EXPECT_TRUE(world.step_until([&] { return near->rails() >= count; }));
  put_pattern();
  EXPECT_TRUE(pattern_lands());
  EXPECT_GE(near->rails(), count) << "a rail has failed";
}

TEST_P(native, nothing_lands_from_a_put_that_was_abandoned) {
  bytes data = pattern(memory.size(), 2);
  ASSERT_EQ(near->put(target.key, 0, data), send_status::posted);
  ASSERT_TRUE(near->is_lent(near->posted()));
  near->native()->abandon();
  EXPECT_FALSE(near->is_lent(near->posted()));
  std::ranges::fill(data, std::byte{});
  EXPECT_TRUE(world.step_until([&] { return near_log.closed && far_log.closed; }));
  EXPECT_EQ(far_log.landed, 0U);
}

TEST_P(native, reads_and_writes_of_every_size_and_offset_are_exact) {
  for (const std::size_t size : {1, 600, 1000, 1700, 5000, 40'000}) {
    for (const std::size_t offset : {0, 900, 32'000}) {
      bytes got(size);
      const auto data = pattern(size, size + offset);
      EXPECT_EQ(outcome_of(near->native()->write(*imported, offset, data, log)), "");
      EXPECT_TRUE(same(data, byte_view{memory}.subspan(offset, size))) << size << ' ' << offset;
      EXPECT_EQ(outcome_of(near->native()->read(*imported, offset, got, log)), "");
      EXPECT_TRUE(same(got, data)) << size << ' ' << offset;
    }
  }
}

} // namespace
} // namespace tutti::test
