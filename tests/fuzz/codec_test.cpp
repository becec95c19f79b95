// Malformed messages that CAF 0.17's own deserialiser would accept.

#include "fuzz/decoder.hpp"
#include "fuzz/fuzz.hpp"

#include <gmock/gmock.h>

#if !TUTTI_CAF_1

namespace tutti::fuzz::codec_limits {

using testing::HasSubstr;

struct a_message : testing::Test {
  seed encode(const caf::message& contents) const { return seed{} << codec.encode(contents); }
  std::string error_of(const seed& bytes) {
    const auto decoded = codec.decode(bytes);
    return decoded ? "" : decoded.error();
  }

  decoder codec;
};

TEST_F(a_message, is_refused_for_a_length_beyond_its_end) {
  auto bytes = encode(caf::make_message(std::vector<char>{}));
  bytes.pop_back();
  bytes << std::string_view{"\xff\xff\xff\xff\x07"};
  EXPECT_THAT(error_of(bytes), HasSubstr("a length exceeds the message"));
}

TEST_F(a_message, is_refused_for_nesting_without_end) {
  const auto once = encode(caf::make_message(1, caf::make_message(1)));
  const auto twice = encode(caf::make_message(1, caf::make_message(1, caf::make_message(1))));
  constexpr std::size_t outermost = 3 * sizeof(std::uint16_t) + sizeof(int);
  const auto level = std::span{twice}.subspan(outermost, twice.size() - once.size());
  seed bytes = seed{} << std::span{once}.first(outermost);
  for (int i = 0; i < 20'000; ++i)
    bytes << level;
  EXPECT_THAT(error_of(bytes), HasSubstr("nested too deeply"));
}

TEST_F(a_message, is_refused_for_a_unit_of_time_that_does_not_exist) {
  auto bytes = encode(caf::make_message(caf::duration{std::chrono::seconds{1}}));
  EXPECT_TRUE(codec.decode(bytes));
  bytes[5] = std::byte{1};
  EXPECT_THAT(error_of(bytes), HasSubstr("no such unit"));
}

} // namespace tutti::fuzz::codec_limits

#endif
