#include "actors/core/context_set.hpp"
#include "collectives/communicator/split_request.hpp"
#include "collectives/recovery/notice.hpp"

#include <gtest/gtest.h>

#include <random>
#include <set>

namespace tutti::detail {
namespace {

std::vector<std::byte> bytes_for(notice::body text) {
  return encode({context_id{1}, context_id{2}, std::move(text)});
}

TEST(a_notice, comes_back_as_it_was_and_only_whole) {
  const notice::failure why{errc::peer_died, process_at(3, 1), "it died"};
  const std::vector<notice::body> all{
      why,
      notice::question{{call_id::series::by_key, 9}},
      notice::answer{{}, notice::answer::call_state::running, signature{5}, {process_at(1)}},
      notice::skip_teardown{},
      notice::departure{},
      notice::revocation{process_at(2), true},
      vote{vote::step::proposal, {}, 4, {1, 5}, {2, {6, 7}, {1}, {{0, context_id{8}}}}},
      notice::registration{1, 2, true},
      notice::context_list{1, 2, {context_id{3}}},
      notice::refusal{1, why},
      notice::subscription{},
      notice::abstention{true}};
  ASSERT_EQ(all.size(), std::variant_size_v<notice::body>);
  for (const auto& text : all) {
    auto whole = bytes_for(text);
    const auto found = parse_notice(whole);
    ASSERT_TRUE(found) << text.index();
    EXPECT_EQ(found->text.index(), text.index());
    EXPECT_EQ(encode(*found), whole);
    for (std::size_t size = 0; size < whole.size(); ++size)
      EXPECT_FALSE(parse_notice(std::span{whole}.first(size)));
    whole.emplace_back();
    EXPECT_FALSE(parse_notice(whole));
  }
}

TEST(a_notice, with_a_bad_enum_count_or_order_is_refused) {
  const auto with = [](notice::body text, std::size_t at, int value) {
    auto changed = bytes_for(std::move(text));
    changed.at(at) = static_cast<std::byte>(value);
    return parse_notice(changed);
  };
  EXPECT_FALSE(with(notice::departure{}, 8, std::variant_size_v<notice::body>));
  EXPECT_FALSE(with(notice::failure{}, 9, 0));
  EXPECT_FALSE(with(notice::failure{}, 9, 200));
  EXPECT_FALSE(with(notice::failure{}, 17, 0xff));
  EXPECT_FALSE(with(notice::question{}, 16, 0xc0));
  EXPECT_FALSE(with(notice::answer{}, 17, 4));
  EXPECT_FALSE(with(notice::revocation{}, 13, 2));
  EXPECT_FALSE(with(vote{}, 9, 5));
  EXPECT_TRUE(with(vote{.gone = {1, 2}}, 26, 0));
  EXPECT_FALSE(with(vote{.gone = {1, 2}}, 26, 2));
}

TEST(a_notice, has_its_cause_cut_short) {
  const auto found =
      parse_notice(bytes_for(notice::failure{errc::mismatch, {}, std::string(5000, 'x')}));
  EXPECT_EQ(std::get<notice::failure>(found.value().text).cause.size(), notice::longest_cause);
}

TEST(a_wish, that_makes_no_sense_is_named) {
  const rank_table among{{{process_at(0)}, {process_at(1)}}, 0, 2};
  const split_request ours{split_request::purpose::split, context_id{1}};
  EXPECT_EQ(group_from_requests(among, std::array{ours, ours}).value().size, 2);
  EXPECT_EQ(group_from_requests(
                among, std::array{ours, split_request{split_request::purpose{9}, context_id{1}}})
                .error()
                .index,
            1);
  EXPECT_EQ(group_from_requests(among, std::array{ours, split_request{}}).error().index, 1);
}

TEST(a_context_set, holds_what_was_put_in) {
  std::mt19937 random{1};
  context_set runs;
  std::set<context_id> plain;
  for (int i = 0; i < 200; ++i) {
    runs.insert(*plain.insert(static_cast<context_id>(random() % 50)).first);
    for (std::uint32_t each = 0; each < 52; ++each)
      ASSERT_EQ(runs.contains(context_id{each}), plain.contains(context_id{each}));
  }
}

} // namespace
} // namespace tutti::detail
