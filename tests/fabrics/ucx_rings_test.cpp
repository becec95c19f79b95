// Eager rings on UCX itself: over its shared memory, or over verbs under `./dev test-rdma`.

#include "transports/pair_of_ends.hpp"

#ifdef TUTTI_HAS_UCX
#include <dlfcn.h>
#include <ucp/api/ucp.h>

namespace tutti::test {
namespace {

int puts_at_once = 0;

TEST(ucx_rings, carry_the_small_frames_of_a_busy_pair) {
  ::setenv("UCX_TLS", "sm", 0);
  pair_of_ends ends{"ucx"};
  constexpr std::size_t count = 500;
  for (std::size_t i = 0; i < count; ++i) {
    ends.send({}, pattern(i % 50, i));
    ASSERT_TRUE(ends.receive(i + 1));
    ASSERT_TRUE(same(ends.far_log.payloads[i], pattern(i % 50, i)));
  }
  EXPECT_GT(puts_at_once, count / 2);
}

} // namespace
} // namespace tutti::test

[[gnu::visibility("default")]] ucs_status_ptr_t ucp_put_nbx(ucp_ep_h ep, const void* buffer,
                                                            size_t count, uint64_t remote_addr,
                                                            ucp_rkey_h rkey,
                                                            const ucp_request_param_t* param) {
  static const auto real = reinterpret_cast<decltype(&ucp_put_nbx)>(
      ::dlsym(::dlopen("libucp.so.0", RTLD_NOW | RTLD_NOLOAD), "ucp_put_nbx"));
  void* const request = real(ep, buffer, count, remote_addr, rkey, param);
  tutti::test::puts_at_once += request == nullptr ? 1 : 0;
  return request;
}
#else
TEST(ucx_rings, carry_the_small_frames_of_a_busy_pair) {
  GTEST_SKIP() << "UCX was not found";
}
#endif
