// Vectors that are copied in bulk, and letters that share frames.

#include "remote/test_rank.hpp"

#include <bit>
#include <cmath>

namespace tutti::test::serialising_test {

struct sample {
  std::vector<float> readings;
  std::string unit;

  friend bool operator==(const sample&, const sample&) = default;
};

struct survey {
  std::vector<sample> samples;
  std::vector<std::vector<std::int16_t>> grid;
  std::vector<std::uint8_t> raw;
  std::vector<bool> flags;
  std::map<std::string, std::vector<std::int64_t>> by_name;
  /// In a vector, since CAF 1 aligns the contents of a message to only 8 bytes.
  std::vector<long double> precise;

  friend bool operator==(const survey&, const survey&) = default;
};

/// How many times this thread has inspected a `sample` with one of Tutti's inspectors.
thread_local int samples_in_bulk = 0;

template <class Inspector>
void count_inspection() {
  samples_in_bulk += std::is_same_v<Inspector, detail::bulk_serializer> ? 1 : 0;
}

#if TUTTI_CAF_1
template <class Inspector>
bool inspect(Inspector& f, sample& x) {
  count_inspection<Inspector>();
  return f.object(x).fields(f.field("readings", x.readings), f.field("unit", x.unit));
}

template <class Inspector>
bool inspect(Inspector& f, survey& x) {
  return f.object(x).fields(f.field("samples", x.samples), f.field("grid", x.grid),
                            f.field("raw", x.raw), f.field("flags", x.flags),
                            f.field("by_name", x.by_name), f.field("precise", x.precise));
}
#else
template <class Inspector>
typename Inspector::result_type inspect(Inspector& f, sample& x) {
  count_inspection<Inspector>();
  return f(x.readings, x.unit);
}

template <class Inspector>
typename Inspector::result_type inspect(Inspector& f, survey& x) {
  return f(caf::meta::type_name("survey"), x.samples, x.grid, x.raw, x.flags, x.by_name, x.precise);
}
#endif

} // namespace tutti::test::serialising_test

CAF_BEGIN_TYPE_ID_BLOCK(surveys, caf::first_custom_type_id + 30)
CAF_ADD_TYPE_ID(surveys, (tutti::test::serialising_test::survey))
CAF_END_TYPE_ID_BLOCK(surveys)

namespace tutti::test::serialising_test {
namespace {

struct serialising : between_processes {};

INSTANTIATE_TEST_SUITE_P(, serialising, testing::ValuesIn(serialising::routes()),
                         serialising::name_of);

/// Rank 1 registers the types as CAF does, and so has no bulk inspectors for them.
void bulk_on_rank_0(caf::actor_system_config& config) {
  if (std::string_view{std::getenv("TUTTI_RANK")} == "0")
    return prepare<caf::id_block::surveys>(config);
#if TUTTI_CAF_1
  caf::init_global_meta_objects<caf::id_block::surveys>();
#else
  config.add_message_types<caf::id_block::surveys>();
#endif
}

TEST_P(serialising, vectors_within_a_type_are_saved_once_in_bulk_as_bytes_that_any_peer_reads) {
  drive_from_rank_0(
      ranks(2),
      [](test_rank& at) {
        const survey sent{{{{1.5F, -2e30F, 0}, "m"}, {std::vector(50'000, 0.1F), ""}, {}},
                          {{1, -2, 300}, {}},
                          {0, 255, 7},
                          {true, false, true},
                          {{"big", {INT64_MIN, 1}}},
                          {0.1L}};
        at.self->send(at.spawn_on(1), caf::forward_atom_v, caf::actor{at.self},
                      caf::make_message(sent));
        EXPECT_EQ(at.next<survey>(), sent);
        const auto echo = at.node.spawn(1, "echo", {}).wait().value();
        samples_in_bulk = 0;
        EXPECT_EQ(at.ask<survey>(echo, sent), sent);
        EXPECT_EQ(samples_in_bulk, 3);
      },
      [](caf::actor_system_config& config) {
        bulk_on_rank_0(config);
        config.add_actor_type(
            "echo", []() -> caf::behavior { return {[](const survey& given) { return given; }}; });
      });
}

TEST_P(serialising, keeps_every_floating_point_value) {
  drive_from_rank_0(ranks(2), [](test_rank& at) {
    using limits = std::numeric_limits<double>;
    const record sent{.values = {limits::infinity(), -limits::infinity(), -0.0, limits::max(),
                                 limits::min(), limits::denorm_min(), 0.1, limits::quiet_NaN()}};
    const auto got = at.ask<record>(at.spawn_on(1), sent).values;
    ASSERT_EQ(got.size(), sent.values.size());
    for (std::size_t i = 0; i + 1 < got.size(); ++i)
      EXPECT_EQ(std::bit_cast<std::uint64_t>(got[i]), std::bit_cast<std::uint64_t>(sent.values[i]))
          << i;
    EXPECT_TRUE(std::isnan(got.back()));
  });
}

// With no progress thread, nothing steps the sender's poller during the burst.
TEST_P(serialising, a_burst_to_several_actors_shares_frames_and_counts_as_its_messages) {
  run_processes(ranks(2), [] {
    caf::actor_system_config config;
    register_test_actors(config);
    caf::actor_system system{config};
    auto values = settings::from_environment().value();
    const bool sends = values.get("rank") == "0";
    ASSERT_OK(values.set("background_progress", sends ? "false" : "true"));
    const auto self = node::start(system, values).value();
    const auto count = [&](const char* counter) {
      const auto all = self.counters().wait().value();
      return std::ranges::find(all, "endpoint", &counter_set::part)->values.at(counter);
    };
    const auto world = communicator::world(self);
    if (sends) {
      const std::array receivers{self.spawn(1, "test_actor", {}).wait().value(),
                                 self.spawn(1, "test_actor", {}).wait().value()};
      const auto frames = count("frames_sent");
      const auto messages = count("messages_sent");
      for (int i = 0; i < 1000; ++i)
        caf::anon_send(receivers[i % 2], i / 2);
      const caf::scoped_actor asker{system};
      for (const caf::actor& each : receivers) {
        asker->send(each, caf::get_atom_v);
        while (asker->mailbox().empty())
          self.step();
        asker->receive([](const std::vector<int>& noted) { EXPECT_EQ(noted, numbers(500)); });
      }
      EXPECT_LT(count("frames_sent") - frames, 120U);
      EXPECT_GE(count("messages_sent") - messages, 1002U);
    }
    EXPECT_OK(world.barrier().wait());
  });
}

} // namespace
} // namespace tutti::test::serialising_test
