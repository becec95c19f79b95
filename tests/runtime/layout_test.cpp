#include "runtime/datatype/copy.hpp"
#include "runtime/datatype/packing.hpp"
#include "runtime/datatype/reduction.hpp"

#include <gmock/gmock.h>
#include <hwy/targets.h>
#include <rapidcheck.h>
#include <rapidcheck/detail/TestListenerAdapter.h>

#include <algorithm>
#include <array>
#include <random>
#include <sstream>

#include <sys/mman.h>

using namespace tutti;
using namespace tutti::detail;
using testing::HasSubstr;
using testing::Optional;

namespace {

using bytes = std::vector<std::byte>;

bytes noise(std::size_t size, unsigned seed) {
  std::minstd_rand generator{seed};
  bytes made(size);
  for (auto& byte : made)
    byte = static_cast<std::byte>(generator() >> 8);
  return made;
}

layout run(std::uint64_t size) {
  return layout::contiguous(byte_count{size});
}

/// A layout beside what it means: the offset of each byte of the message.
struct model {
  layout shape;
  std::vector<std::ptrdiff_t> offsets;

  void append(const model& part, std::ptrdiff_t shift) {
    for (const auto offset : part.offsets)
      offsets.push_back(offset + shift);
  }
};

/// From `least` to `most`, both included.
std::ptrdiff_t pick(std::ptrdiff_t least, std::ptrdiff_t most) {
  return *rc::gen::resize(rc::kNominalSize, rc::gen::inRange(least, most + 1));
}

/// A shift for `part`. Half the time it carries on from `whole`, so that parts do merge.
std::ptrdiff_t pick_shift(const model& whole, const model& part) {
  if (whole.offsets.empty() || part.offsets.empty() || pick(0, 1) == 0)
    return pick(-100, 100);
  return whole.offsets.back() + 1 - part.offsets.front();
}

model any_model(int depth) {
  model made;
  const auto kind = depth == 0 ? 0 : pick(0, 6);
  const auto count = pick(0, 15) == 0 ? 0 : pick(1, 5);
  if (kind == 0) {
    const auto size = pick(0, 1) == 0 ? pick(0, 70) : 1 << pick(0, 4);
    made.shape = run(size);
    for (std::ptrdiff_t offset = 0; offset < size; ++offset)
      made.offsets.push_back(offset);
  } else if (kind <= 2) {
    const auto element = any_model(depth - 1);
    const auto stride = pick_shift(element, element);
    made.shape = layout::strided(count, stride, element.shape);
    for (std::ptrdiff_t i = 0; i < count; ++i)
      made.append(element, i * stride);
  } else if (kind <= 4) {
    const auto element = any_model(depth - 1);
    std::vector<std::ptrdiff_t> shifts;
    for (std::ptrdiff_t i = 0; i < count; ++i)
      made.append(element, shifts.emplace_back(pick_shift(made, element)));
    made.shape = layout::indexed(shifts, element.shape);
  } else {
    std::vector<layout::field> fields;
    for (std::ptrdiff_t i = 0; i < count; ++i) {
      const auto part = any_model(depth - 1);
      fields.push_back({pick_shift(made, part), part.shape});
      made.append(part, fields.back().offset);
    }
    made.shape = layout::structure(fields);
  }
  return made;
}

template <class Property>
void for_all_models(Property property) {
  rc::detail::TestParams parameters;
  parameters.seed = 1;
  parameters.maxSuccess = 1000;
  rc::detail::TestListenerAdapter quiet;
  const auto outcome = rc::detail::checkTestable([&] { property(any_model(3)); },
                                                 rc::detail::TestMetadata{}, parameters, quiet);
  std::ostringstream report;
  rc::detail::printResultMessage(outcome, report);
  EXPECT_TRUE(outcome.template is<rc::detail::SuccessResult>()) << report.str();
}

} // namespace

TEST(layout, has_the_size_and_the_reach_of_its_offsets) {
  for_all_models([](const model& made) {
    const auto& offsets = made.offsets;
    RC_ASSERT(made.shape.size().value() == offsets.size());
    if (offsets.empty()) {
      RC_ASSERT(!misfit(made.shape, 0) && contiguous_start(made.shape) == 0);
      return;
    }
    const auto [low, high] = std::ranges::minmax(offsets);
    RC_ASSERT(misfit(made.shape, SIZE_MAX).has_value() == (low < 0));
    if (low >= 0)
      RC_ASSERT(misfit(made.shape, high) && !misfit(made.shape, high + 1));
    const bool one_run = std::ranges::adjacent_find(
                             offsets, [](auto a, auto b) { return b != a + 1; }) == offsets.end();
    RC_ASSERT(contiguous_start(made.shape).has_value() == one_run);
    RC_ASSERT(!one_run || contiguous_start(made.shape) == offsets.front());
  });
}

TEST(layout, packs_and_unpacks_any_range_as_its_offsets_say) {
  for_all_models([](const model& made) {
    const auto& offsets = made.offsets;
    const auto low = offsets.empty() ? 0 : std::ranges::min(offsets);
    const auto high = offsets.empty() ? 0 : std::ranges::max(offsets) + 1;
    const auto shape = layout::structure({{-low, made.shape}});
    auto buffer = noise(high - low, 1);
    RC_ASSERT(!misfit(shape, buffer.size()));
    for (std::ptrdiff_t position = 0; position < std::ssize(offsets);) {
      const auto size = pick(1, std::ssize(offsets) - position);
      const auto incoming = noise(size, static_cast<unsigned>(position + 2));
      bytes packed(size), expected_packed(size);
      auto expected_buffer = buffer;
      for (std::ptrdiff_t i = 0; i < size; ++i) {
        expected_packed[i] = buffer[offsets[position + i] - low];
        expected_buffer[offsets[position + i] - low] = incoming[i];
      }
      pack(shape, buffer.data(), position, packed);
      unpack(shape, buffer.data(), position, incoming);
      RC_ASSERT(packed == expected_packed && buffer == expected_buffer);
      position += size;
    }
  });
}

TEST(layout, joins_rows_that_carry_on_each_others_stride) {
  const auto buffer = noise(60, 1);
  bytes packed(20);
  pack(layout::strided(4, 15, layout::strided(5, 3, run(1))), buffer.data(), 0, packed);
  for (std::size_t i = 0; i < packed.size(); ++i)
    EXPECT_EQ(packed[i], buffer[3 * i]);
}

// Walking to the position would take years.
TEST(layout, seeks_to_the_end_of_a_message_of_exabytes) {
  const auto buffer = noise(8, 1);
  constexpr std::uint64_t count = std::uint64_t{1} << 62;
  const auto shape = layout::structure(
      {{0, layout::strided(count, 0, layout::indexed({4, 2, 0}, run(1)))}, {6, run(2)}});
  ASSERT_EQ(shape.size(), byte_count{3 * count + 2});
  ASSERT_EQ(misfit(shape, 8), std::nullopt);
  bytes packed(6);
  pack(shape, buffer.data(), 3 * count - 4, packed);
  EXPECT_EQ(packed, (bytes{buffer[0], buffer[4], buffer[2], buffer[0], buffer[6], buffer[7]}));
}

TEST(layout, reaches_positions_and_offsets_past_4GiB) {
  constexpr std::size_t count = (std::size_t{1} << 31) + 2;
  void* memory = ::mmap(nullptr, 3 * count, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (memory == MAP_FAILED)
    GTEST_SKIP() << "the system refuses 6 GiB of address space";
  auto* base = static_cast<std::byte*>(memory);
  const auto shape = layout::strided(count, 3, run(2));
  const auto tail = noise(3, 1);
  unpack(shape, base, 2 * count - 3, tail);
  EXPECT_EQ(bytes(base + 3 * count - 6, base + 3 * count),
            (bytes{{}, tail[0], {}, tail[1], tail[2], {}}));
  bytes packed(3);
  pack(shape, base, 2 * count - 3, packed);
  EXPECT_EQ(packed, tail);
  ::munmap(memory, 3 * count);
}

TEST(layout, that_overflows_fits_no_buffer) {
  const auto too_many = layout::strided(SIZE_MAX, 0, run(2));
  const auto half = layout::strided(std::size_t{1} << 63, 0, run(1));
  const std::array shapes{too_many,
                          run(UINT64_MAX),
                          layout::of<double>(SIZE_MAX / 4),
                          layout::strided(3, PTRDIFF_MAX, run(1)),
                          layout::strided(SIZE_MAX, PTRDIFF_MIN, layout::indexed({-9}, half)),
                          layout::strided(SIZE_MAX, PTRDIFF_MAX, too_many),
                          layout::indexed({PTRDIFF_MAX}, run(1)),
                          layout::indexed({PTRDIFF_MIN}, layout::indexed({-1}, run(1))),
                          layout::structure({{0, half}, {0, half}}),
                          layout::structure({{0, run(1)}, {1, too_many}})};
  for (const auto& shape : shapes)
    EXPECT_THAT(misfit(shape, SIZE_MAX), Optional(HasSubstr("overflows 64 bits")));
  EXPECT_EQ(misfit(layout::strided(0, 1, too_many), 0), std::nullopt);
}

TEST(layout, that_leaves_its_buffer_says_where) {
  EXPECT_EQ(misfit(layout::strided(3, 16, layout::of<int>()), 35),
            "the layout needs a buffer of 36 bytes, but this one has 35");
  EXPECT_EQ(misfit(layout::strided(2, -8, layout::of<int>()), 64),
            "the layout reaches offset -8, before the start of the buffer");
}

namespace {

/// Whether `copy_bytes` moves exactly `size` bytes, wherever they start in a cache line. The source
/// ends with its allocation, so that ASan sees a read past it.
bool copies_exactly(std::size_t size) {
  const auto source = noise(size + size % 7, 1);
  const auto* from = source.data() + size % 7;
  const auto before = noise(size + 192, 2);
  for (std::size_t start = 64; start < 128; ++start) {
    auto got = before;
    auto expected = before;
    std::copy_n(from, size, expected.data() + start);
    copy_bytes(got.data() + start, from, size);
    if (std::memcmp(got.data(), expected.data(), got.size()) != 0)
      return false;
  }
  return true;
}

} // namespace

TEST(copy, moves_exactly_the_bytes_asked_for) {
  for (std::size_t size = 0; size < 100; ++size)
    ASSERT_TRUE(copies_exactly(size)) << size << " bytes";
}

TEST(copy, finds_the_instruction_sets_that_highway_does) {
  const auto level = vector_level_of_this_cpu();
  EXPECT_EQ(level >= vector_level::avx2, (hwy::SupportedTargets() & HWY_AVX2) != 0);
  EXPECT_EQ(level >= vector_level::avx512, (hwy::SupportedTargets() & HWY_AVX3) != 0);
}
