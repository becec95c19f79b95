#include "transports/interface/memory_exchange.hpp"
#include "transports/rig.hpp"

#include <sys/mman.h>

namespace tutti::test {
namespace {

TEST(an_open_file, is_mapped_by_its_name_while_it_is_the_same_sealed_file) {
  constexpr std::size_t size = 1 << 20;
  shareable_arena arena;
  const auto memory = arena.allocate(size).value();
  const open_file name = memory.name();
  name.map(size, 0).value().base.get()[7] = std::byte{9};
  EXPECT_EQ(memory.base.get()[7], std::byte{9});
  EXPECT_FAILS(name.map(size + 1, 0), errc::protocol_error);

  const auto other = arena.allocate(size).value();
  open_file reused = name;
  reused.descriptor = other.name().descriptor;
  EXPECT_FAILS(reused.map(size, 0), errc::unreachable);

  const shareable_memory unsealed{
      .file = std::make_shared<unique_fd>(::memfd_create("unsealed", MFD_CLOEXEC))};
  ASSERT_EQ(::ftruncate(unsealed.file->get(), size), 0);
  EXPECT_FAILS(unsealed.name().map(size, 0), errc::protocol_error);
}

} // namespace
} // namespace tutti::test
