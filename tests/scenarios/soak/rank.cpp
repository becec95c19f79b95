// `soak-rank PAUSE_MS` is one rank of `soak.py`. It talks to all others in rounds, with that pause
// between them, and prints all that it is told. At SIGUSR1 it prints whom it still reaches.

#include <tutti/tutti.hpp>

#include <atomic>
#include <csignal>
#include <iostream>
#include <thread>

#include <unistd.h>

namespace {

using namespace std::chrono_literals;

constexpr tutti::handler_id ping{1};

std::atomic<int> rounds_done = 0;
std::atomic<bool> rounds_ended = false;
std::atomic<bool> was_told = false;
/// What comes after the answer is only the scenario's killing of the ranks.
std::atomic<bool> has_answered = false;

void say(const std::string& text) {
  if (!has_answered)
    std::cout << text + '\n' << std::flush;
}

void tell(const tutti::membership_change& change) {
  using kind = tutti::membership_change::kind;
  if (change.what == kind::joined)
    return;
  was_told = true;
  // All hosts of a scenario have the same clock.
  const auto now = std::to_string(std::chrono::steady_clock::now().time_since_epoch() / 1us);
  if (change.what == kind::died || change.what == kind::left)
    say("told at " + now + " of the end of " + std::to_string(change.who.rank.value()));
  else
    say("told at " + now + " to stop");
}

/// Returns what went wrong, if anything. Every third round has messages that need a rendezvous.
std::string run_round(const tutti::communicator& world, int round) {
  const int self = world.rank().value();
  const int shift = 1 + round % (world.size() - 1);
  const int source = (self + world.size() - shift) % world.size();
  const std::size_t count = round % 3 == 0 ? 50'000 : 10;
  auto sent = world.send((self + shift) % world.size(), tutti::tag{},
                         std::vector(count, round * 100 + self));
  const auto got = world.receive(source, tutti::tag{}, std::vector(count, -1)).wait();
  if (!got)
    return got.error().message();
  if (got->data != std::vector(count, round * 100 + source))
    return "a wrong message";
  if (const auto ended = sent.wait(); !ended)
    return ended.error().message();
  const auto sum = world.allreduce(std::vector{round}, tutti::sum).wait();
  if (!sum)
    return sum.error().message();
  return sum->front() == round * world.size() ? "" : "a wrong sum";
}

void run_rounds(const tutti::communicator& world, std::chrono::milliseconds pause) {
  std::string trouble;
  while ((trouble = run_round(world, rounds_done)).empty()) {
    if (++rounds_done == 1)
      say("ready");
    std::this_thread::sleep_for(pause);
  }
  say("failed: " + trouble);
  rounds_ended = true;
}

std::string those_reached(const tutti::node& self) {
  std::string ranks;
  for (const tutti::process each : self.members())
    if (self.send_active(each.rank, ping, std::vector{0}, tutti::within(10s)).wait())
      ranks += ' ' + std::to_string(each.rank.value());
  return ranks;
}

} // namespace

int main(int argc, char** argv) {
  if (argc != 2) {
    std::cerr << "Usage: soak-rank PAUSE_MS\n";
    return 2;
  }
  sigset_t awaited;
  ::sigemptyset(&awaited);
  ::sigaddset(&awaited, SIGUSR1);
  ::sigprocmask(SIG_BLOCK, &awaited, nullptr);

  const auto self = tutti::node::start();
  if (!self) {
    say("failed: " + self.error().message());
    return 1;
  }
  self->set_handler(ping, [](tutti::rank, std::span<const std::byte>) {});
  self->on_warning([](const std::string& text) { say("warned: " + text); });
  self->on_membership(tell);
  std::thread{run_rounds, tutti::communicator::world(*self),
              std::chrono::milliseconds{std::strtol(argv[1], nullptr, 10)}}
      .detach();

  while (::sigwaitinfo(&awaited, nullptr) < 0) {
  }
  // A job that is whole must still get through a round. If it does not, the scenario times out.
  for (const int before = rounds_done; rounds_done == before && !rounds_ended && !was_told;)
    std::this_thread::sleep_for(10ms);
  say("reaches" + those_reached(*self));
  has_answered = true;
  for (;;)
    ::pause();
}
