// Cancels and deadlines at random moments, in every protocol, with next to no credit.

#include "system/job.hpp"

#include <deque>
#include <random>
#include <thread>

namespace tutti::test {
namespace {

constexpr std::size_t largest = 400'000;

/// One thread's traffic with its twin on the other rank. A message starts with its number, which
/// decides the rest of it.
class unruly_thread {
public:
  unruly_thread(const communicator& world, std::uint32_t index)
      : world_(world), peer_(1 - world.rank().value()), index_(index),
        random_(index * 2 + world.rank().value()) {}

  void run() {
    for (int round = 0; round < 12; ++round) {
      for (int i = 0; i < 150; ++i)
        random_() % 4 < (round % 2 == 0 ? 3U : 1U) ? send() : receive();
      for (auto& each : receives_)
        check(each.wait());
      for (auto& each : sends_)
        check_failure(each.wait());
      receives_.clear();
      sends_.clear();
    }
  }

  std::uint64_t received() const { return received_; }

private:
  static bytes content(std::uint64_t number) {
    auto data = pattern(8 + (number * 2654435761 % (largest - 8) >> number % 12), number);
    std::memcpy(data.data(), &number, sizeof number);
    return data;
  }

  tag random_tag() { return tag{index_ * 4 + static_cast<std::uint32_t>(random_() % 4)}; }
  deadline random_deadline() { return within(std::chrono::microseconds{50'000 >> random_() % 12}); }

  void send() {
    sends_.push_back(world_.send(peer_, random_tag(), content(++sent_), random_deadline()));
    disturb(sends_);
  }

  void receive() {
    receives_.push_back(world_.receive(peer_, random_tag(), bytes(largest), random_deadline()));
    disturb(receives_);
  }

  void disturb(auto& requests) {
    auto& one = requests[random_() % requests.size()];
    random_() % 8 == 0 ? one.cancel() : void(one.test());
  }

  void check(const result<tutti::received<bytes>>& got) {
    if (!got)
      return check_failure(got);
    std::uint64_t number = 0;
    std::memcpy(&number, got->data.data(), sizeof number);
    EXPECT_TRUE(same(std::span{got->data}.first(got->size.value()), content(number)));
    EXPECT_LT(std::exchange(last_number_[got->tag.value() % 4], number), number);
    ++received_;
  }

  template <class T>
  static void check_failure(const result<T>& got) {
    EXPECT_TRUE(got || failed(got, errc::timed_out) || failed(got, errc::cancelled) ||
                failed(got, errc::peer_gave_up))
        << got.error();
  }

  const communicator& world_;
  rank peer_;
  std::uint32_t index_;
  std::mt19937_64 random_;
  std::deque<request<bytes>> sends_;
  std::deque<request<tutti::received<bytes>>> receives_;
  std::uint64_t sent_ = 0;
  std::uint64_t received_ = 0;
  std::array<std::uint64_t, 4> last_number_{};
};

TUTTI_OVER_EVERY_ROUTE(chaos);

TEST_P(chaos, never_damages_doubles_or_reorders_a_message) {
  const auto plan = ranks(2, {{"TUTTI_SLAB_COUNT", "1"}, {"TUTTI_SLAB_SIZE", "128KiB"}});
  run_ranks(plan, [](node&, const communicator& world) {
    ASSERT_OK(world.barrier().wait());
    std::array twins{unruly_thread{world, 0}, unruly_thread{world, 1}};
    std::thread other{[&] { twins[1].run(); }};
    twins[0].run();
    other.join();
    EXPECT_GT(twins[0].received() + twins[1].received(), 0U);
    EXPECT_OK(world.barrier().wait());
  });
}

} // namespace
} // namespace tutti::test
