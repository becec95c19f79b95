// The program of docs/tutorials/node-in-a-server.md: a server with its own event loop, which passes
// what it reads on to all servers of the job. Standard input stands for its clients.

#include <tutti/tutti.hpp>

#include <caf/all.hpp>

#include <algorithm>
#include <array>
#include <atomic>
#include <csignal>
#include <iostream>

#include <poll.h>
#include <unistd.h>

using namespace std::chrono_literals;

namespace {

std::atomic<bool> stopping{false};

void check(const tutti::result<void>& done) {
  if (!done)
    throw std::runtime_error{done.error().message()};
}

/// At most a second, so that a signal that comes just before `poll` is noticed soon.
int milliseconds_until(std::chrono::steady_clock::time_point due) {
  using namespace std::chrono;
  const auto left = std::clamp<nanoseconds>(due - steady_clock::now(), 0s, 1s);
  return static_cast<int>(ceil<milliseconds>(left).count());
}

/// Empty at the end of the input.
std::string read_from(int descriptor) {
  std::array<char, 4096> bytes;
  const auto size = ::read(descriptor, bytes.data(), bytes.size());
  return {bytes.data(), size > 0 ? static_cast<std::size_t>(size) : 0};
}

caf::behavior printer() {
  return {[](const std::string& text) { std::cout << "got " << text << std::flush; }};
}

void log_change(const tutti::membership_change& change) {
  using kind = tutti::membership_change::kind;
  if (change.what == kind::died)
    std::cout << "rank " << change.who.rank.value() << " died" << std::endl;
  else if (change.what == kind::joined && change.who.incarnation > 0)
    std::cout << "rank " << change.who.rank.value() << " is back" << std::endl;
  else if (change.what == kind::expelled)
    stopping = true;
}

void serve(const tutti::node& node, const tutti::group<>& servers) {
  std::array watched{pollfd{STDIN_FILENO, POLLIN, 0}, pollfd{node.descriptor().value(), POLLIN, 0}};
  auto& input = watched[0];
  while (!stopping) {
    const auto due = node.step();
    if (::poll(watched.data(), watched.size(), milliseconds_until(due)) <= 0 || input.revents == 0)
      continue;
    if (const auto text = read_from(input.fd); text.empty())
      input.fd = -1;
    else
      for (const auto& each : servers.members())
        caf::anon_send(each, text);
  }
}

} // namespace

int main() try {
  auto settings = tutti::settings::from_environment().value();
  check(settings.set("background_progress", "false"));
  auto node = tutti::node::start(settings).value();

  node.on_warning([](const std::string& line) { std::clog << "tutti: " << line << '\n'; });
  node.on_membership(log_change);

  check(node.join_group("servers", node.spawn_pinned(printer)));
  const auto servers =
      node.open_group("servers", node.members().size(), tutti::within(30s)).wait().value();

  std::signal(SIGTERM, [](int) { stopping = true; });
  std::cout << "ready" << std::endl;
  serve(node, servers);
  check(node.stop());
} catch (const std::exception& why) {
  std::cerr << why.what() << '\n';
  return 1;
}
