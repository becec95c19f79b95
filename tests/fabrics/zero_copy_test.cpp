// Counts what a large message costs on verbs. `./dev test-rdma` runs it.

#include "transports/pair_of_ends.hpp"

#include <dlfcn.h>
#include <sys/mman.h>

namespace tutti::test {
namespace {

constexpr std::size_t message_size = 64 << 20;

/// A buffer that the processor cannot touch once it is registered, so that a copy is a crash. An
/// adapter goes by the pages that were pinned.
struct guarded_buffer {
  guarded_buffer() { all.push_back(this); }
  guarded_buffer(const guarded_buffer&) = delete;
  ~guarded_buffer() {
    std::erase(all, this);
    ::munmap(memory.data(), memory.size());
  }

  void allow(int access) const { ::mprotect(memory.data(), memory.size(), access); }

  static inline std::vector<guarded_buffer*> all;

  std::span<std::byte> memory{
      static_cast<std::byte*>(::mmap(nullptr, message_size, PROT_READ | PROT_WRITE,
                                     MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)),
      message_size};
  int registrations = 0;
  std::size_t bytes_registered = 0;
};

/// One of the functions that register may call the other.
thread_local int depth = 0;

template <class... Rest>
void* register_and_count(const char* name, void* domain, void* start, std::size_t size,
                         Rest... rest) {
  void* const verbs = ::dlopen("libibverbs.so.1", RTLD_NOW | RTLD_NOLOAD);
  ++depth;
  void* const made = reinterpret_cast<void* (*)(void*, void*, std::size_t, Rest...)>(
      ::dlsym(verbs, name))(domain, start, size, rest...);
  const auto* const first = static_cast<std::byte*>(start);
  for (guarded_buffer* each : guarded_buffer::all) {
    if (depth == 1 && first <= &each->memory.back() && first + size > each->memory.data()) {
      ++each->registrations;
      each->bytes_registered += size;
      each->allow(PROT_NONE);
    }
  }
  --depth;
  return made;
}

TEST(zero_copy, a_large_message_is_registered_once_on_each_side_and_never_copied) {
  if (std::getenv("TEST_EMULATED") == nullptr)
    GTEST_SKIP() << "it needs verbs, which ./dev test-rdma supplies";
  pair_of_ends ends{std::string{fabric_under_test()}};
  guarded_buffer from;
  guarded_buffer into;
  std::ranges::copy(pattern(1 << 20, 1), from.memory.begin());
  for (std::size_t at = 1 << 20; at < message_size; at += 1 << 20) {
    std::memcpy(&from.memory[at], from.memory.data(), 1 << 20);
    from.memory[at] = static_cast<std::byte>(at >> 20);
  }
  const exposed_region target{region_key{3}, into.memory};
  ends.far->expose(target);
  ASSERT_EQ(ends.near->put(region_key{3}, 0, from.memory), send_status::posted);
  ASSERT_TRUE(ends.world.step_until([&] {
    return ends.far_log.landed == message_size && ends.near_log.sent == ends.near->posted();
  }));
  for (const guarded_buffer* each : {&from, &into}) {
    each->allow(PROT_READ);
    EXPECT_EQ(each->registrations, 1);
    EXPECT_EQ(each->bytes_registered, message_size);
  }
  EXPECT_EQ(std::memcmp(from.memory.data(), into.memory.data(), message_size), 0);
}

/// Call it once the plug-in is loaded.
std::string_view ucx_version() {
  void* const library = ::dlopen("libucp.so.0", RTLD_NOW | RTLD_NOLOAD);
  return reinterpret_cast<const char* (*)()>(::dlsym(library, "ucp_get_version_string"))();
}

TEST(zero_copy, the_nodes_own_memory_is_registered_once_for_many_messages) {
  if (std::getenv("TEST_EMULATED") == nullptr)
    GTEST_SKIP() << "it needs verbs, which ./dev test-rdma supplies";
  constexpr std::size_t part = 1 << 20;
  pair_of_ends ends{std::string{fabric_under_test()}};
  if (fabric_under_test() == "ucx" && ucx_version().starts_with("1.13."))
    GTEST_SKIP() << "UCX 1.13 registers the buffer of each read itself";
  const auto sent = pattern(4 * part, 1);
  guarded_buffer into;
  const auto own = into.memory.first(sent.size());
  const lasting_memory::range listed{ends.far_loop.lasting_ranges(), own};
  const exposed_region target{region_key{3}, own};
  ends.far->expose(target);
  for (std::size_t at = 0; at < sent.size(); at += part) {
    ASSERT_EQ(ends.near->put(target.key, at, byte_view{sent}.subspan(at, part)),
              send_status::posted);
    ASSERT_TRUE(ends.world.step_until([&] {
      return ends.far_log.landed == at + part && ends.near_log.sent == ends.near->posted();
    }));
  }
  into.allow(PROT_READ);
  EXPECT_EQ(into.registrations, 1);
  EXPECT_TRUE(same(own, sent));
}

} // namespace
} // namespace tutti::test

extern "C" [[gnu::visibility("default")]] void* ibv_reg_mr(void* domain, void* start,
                                                           std::size_t size, int access) {
  return tutti::test::register_and_count("ibv_reg_mr", domain, start, size, access);
}

extern "C" [[gnu::visibility("default")]] void*
ibv_reg_mr_iova2(void* domain, void* start, std::size_t size, std::uint64_t iova, unsigned access) {
  return tutti::test::register_and_count("ibv_reg_mr_iova2", domain, start, size, iova, access);
}
