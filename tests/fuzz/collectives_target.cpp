// What the collectives take from a peer: notices, to a live communicator in the middle of its
// calls; signatures; the wishes from which a communicator is made; and a host's shared board.

#include "collectives/communicator/communicator_actor.hpp"
#include "collectives/communicator/communicator_manager.hpp"
#include "collectives/communicator/split_request.hpp"
#include "collectives/engine/segment_layout.hpp"
#include "fuzz/fuzz.hpp"
#include "support/sim_cluster.hpp"

namespace tutti::fuzz::collectives {

using namespace detail;

enum part : std::uint8_t { parsing, forming_group, hearing, scribbling, parts };

void parse(input in) {
  (void)signature{in.take<std::uint64_t>()}.difference(signature{in.take<std::uint64_t>()});
  const auto bytes = in.take_rest();
  if (const auto found = parse_notice(bytes))
    require(std::ranges::equal(encode(*found), bytes), "a notice has one form");
}

void form_group(input in) {
  const auto everybody = 1 + static_cast<int>(in.choose(8));
  rank_table among{.size = 1 + static_cast<int>(in.choose(everybody))};
  among.self = static_cast<int>(in.choose(among.size));
  std::vector<split_request> requests;
  for (int i = 0; i < everybody; ++i) {
    among.members.push_back({process_at(i)});
    requests.push_back(in.take<split_request>());
  }
  if (const auto made = group_from_requests(among, requests))
    require(made->self < made->size && made->size <= made->everybody() &&
                made->members[made->self].id == process_at(among.self),
            "we are in our own group");
}

/// Rank 1 of three has every kind of call pending, and hears from the others.
void hear(input in) {
  test::sim_cluster job{3};
  const std::array<process, 3> all{{{0}, {1}, {2}}};
  const std::array making{job[1].shrink(), communicator::of(job.node(1), all, key{1})};
  const auto agreeing = job[1].agree(1, key{1});
  const auto meeting = job[1].barrier(within(std::chrono::milliseconds{20}));
  for (int round = 0; round < 8 && !in.empty(); ++round) {
    const int from = 2 * static_cast<int>(in.choose(2));
    auto text = parse_notice(in.take_bytes(in.take<std::uint8_t>()));
    if (text)
      communicator_manager::of(job.node(from))->send(process_at(1), *text);
    for (int i = 0; i < 12; ++i)
      job.step(std::chrono::microseconds{i == 0 ? 5000 : 20});
  }
}

/// Two ranks reduce in shared memory, while the counters and cells there are overwritten.
void scribble(input in) {
  const config values{.bank_size = byte_count{64 << 10}, .fragment_size = byte_count{8 << 10}};
  test::sim_cluster job{2, {}, values, "aa"};
  const std::array first{job[0].barrier(), job[1].barrier()};
  while (!first[0].ended() || !first[1].ended())
    job.step(std::chrono::microseconds{20});
  const segment_layout layout{2, values.bank_count};
  const auto memory =
      job.core(0).endpoints().sharing()->accept(memory_key{0}, layout.size(), 0).value();
  const std::size_t count = in.take<std::uint16_t>();
  std::vector<request<std::vector<int>>> sums;
  for (int round = 0; round < 16; ++round) {
    if (round < 2)
      sums.push_back(job[round].allreduce(std::vector(count, 1), sum));
    const auto slot =
        layout.slot_of(memory.base.get(), in.choose(lane_count), static_cast<int>(in.choose(2)));
    auto* start = reinterpret_cast<std::byte*>(slot.drained);
    const auto length = in.choose(25);
    start += in.choose(9) * segment_layout::line_pair;
    std::ranges::copy(in.take_bytes(length), start);
    job.step(std::chrono::microseconds{20});
  }
  for (const auto& each : sums)
    for (each.cancel(); !each.ended();)
      job.step(std::chrono::milliseconds{1});
}

void run(input in) {
  constexpr std::array<void (*)(input), parts> bodies{parse, form_group, hear, scribble};
  const auto chosen = in.choose(parts);
  bodies[chosen](in);
}

std::vector<seed> seeds() {
  const notice::failure why{errc::peer_died, process_at(2), "it died"};
  const agreement_value shrunk{
      agreement_value::to_shrink, {}, {2}, {{0, context_id{1}}, {1, context_id{1}}}};
  const auto ballot = [&](vote::step what) { return vote{what, {}, 0, {2}, shrunk}; };
  std::vector<seed> all;
  const auto add = [&](const std::vector<notice::body>& texts) {
    all.push_back(seed{} << parsing << std::array<std::uint64_t, 2>{1, 2}
                         << encode({{}, {}, texts[0]}));
    all.push_back(seed{} << hearing);
    for (const auto& each : texts) {
      const auto bytes = encode({{}, {}, each});
      all.back() << std::uint8_t{0} << static_cast<std::uint8_t>(bytes.size()) << bytes;
    }
  };
  add({why});
  add({notice::question{}, notice::skip_teardown{}, notice::departure{}});
  add({notice::answer{{}, notice::answer::call_state::running, signature{5}, {process_at(2)}}});
  add({notice::revocation{process_at(2), true}});
  add({ballot(vote::step::hello), ballot(vote::step::proposal), ballot(vote::step::decided)});
  add({notice::registration{1, 2, true}, notice::refusal{1, why}});
  add({notice::context_list{1, 2, {context_id{3}, context_id{2}, context_id{3}}}});
  const split_request merging{split_request::purpose::merge, context_id{1}};
  all.push_back(seed{} << forming_group << std::array<std::uint8_t, 3>{1, 0, 0} << merging
                       << merging);
  for (const auto count : std::array<std::uint16_t, 2>{1, 20'000})
    all.push_back(seed{} << scribbling << count << std::array<std::uint8_t, 4>{0, 1, 8, 1}
                         << std::uint64_t{3});
  return all;
}

const target collectives_target{"collectives", run, seeds};

} // namespace tutti::fuzz::collectives
