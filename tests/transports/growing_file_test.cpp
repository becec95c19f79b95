#include "transports/rig.hpp"
#include "transports/shm/memory_file.hpp"

#include <sys/mman.h>

namespace tutti::test {
namespace {

using shm::growing_file;

TEST(a_growing_file, is_made_longer_by_any_holder_and_never_shorter) {
  constexpr std::size_t piece = 1 << 20;
  const auto made = growing_file::create().value();
  growing_file other{unique_fd{::dup(static_cast<growing_file&>(*made).fd())}};
  const auto far = other.map(100 * piece, piece).value();
  far.get()[piece - 1] = std::byte{9};
  EXPECT_EQ(made->map(0, piece).value().get()[0], std::byte{});
  EXPECT_EQ(made->map(100 * piece, piece).value().get()[piece - 1], std::byte{9});
  EXPECT_NE(::ftruncate(other.fd(), piece), 0);
}

TEST(a_growing_file, is_refused_if_it_could_shrink) {
  growing_file unsealed{unique_fd{::memfd_create("unsealed", MFD_CLOEXEC)}};
  EXPECT_FAILS(unsealed.map(0, page_size()), errc::protocol_error);
}

} // namespace
} // namespace tutti::test
