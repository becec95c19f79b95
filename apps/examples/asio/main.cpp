// A service whose own event loop drives Tutti. On each tick of its timer, the ranks add up their
// load. Nothing blocks, and everything runs on the loop's thread.

#include "node_driver.hpp"

#include <tutti/communicator.hpp>

#include <iostream>
#include <vector>

namespace {

constexpr int rounds = 3;

class service {
public:
  service(boost::asio::io_context& loop, tutti::communicator world)
      : loop_(loop), world_(std::move(world)), tick_(loop) {
    await_tick();
  }

  bool finished() const { return round_ == rounds; }

private:
  void await_tick() {
    tick_.expires_after(std::chrono::milliseconds{20});
    tick_.async_wait([this](auto) { share_load(); });
  }

  void share_load() {
    const int load = (round_ + 1) * (world_.rank().value() + 1);
    world_.allreduce(std::vector{load}, tutti::sum)
        .then([this](const std::vector<int>& total) { report(total[0]); },
              [this](const tutti::error& why) {
                std::cerr << why << '\n';
                loop_.stop();
              });
  }

  void report(int total) {
    ++round_;
    if (world_.rank() == 0)
      std::cout << "round " << round_ << ": the load is " << total << '\n';
    finished() ? loop_.stop() : await_tick();
  }

  boost::asio::io_context& loop_;
  tutti::communicator world_;
  boost::asio::steady_timer tick_;
  int round_ = 0;
};

} // namespace

int main() {
  auto settings = tutti::settings::from_environment().value();
  if (!settings.set("background_progress", "false"))
    return 1;
  const auto node = tutti::node::start(settings).value();
  node.on_warning([](const std::string& line) { std::clog << "tutti: " << line << '\n'; });

  boost::asio::io_context loop;
  node_driver driver{loop, node};
  service reporter{loop, tutti::communicator::world(node)};
  loop.run();
  return reporter.finished() ? 0 : 1;
}
