// One rank of `tutti bench`.

#include "driver.hpp"
#include "tutti_actors.hpp"
#include "tutti_backend.hpp"

#include <filesystem>

#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

namespace {

/// Runs this program under the `tutti` that lies beside it.
void run_one_barrier(std::size_t ranks) {
  const auto self = std::filesystem::read_symlink("/proc/self/exe");
  std::array<std::string, 6> words{self.parent_path() / "tutti", "run", "-n",
                                   std::to_string(ranks),        self,  "--one-barrier"};
  std::array<char*, words.size() + 1> command{};
  std::ranges::transform(words, command.begin(), [](std::string& word) { return word.data(); });
  pid_t launcher = 0;
  int status = 0;
  if (::posix_spawn(&launcher, command[0], nullptr, nullptr, command.data(), environ) != 0 ||
      ::waitpid(launcher, &status, 0) != launcher || status != 0)
    bench::fail(words.front() + " did not run a job of " + std::to_string(ranks) + " ranks");
}

/// The row start_N: nanoseconds for a whole job of N ranks with one barrier, from its command to
/// its exit. The median of seven jobs, or of as many as begin within a second.
double time_jobs(std::size_t ranks) {
  using clock = std::chrono::steady_clock;
  const auto enough = clock::now() + std::chrono::seconds{1};
  std::vector<double> times;
  do {
    const auto start = clock::now();
    run_one_barrier(ranks);
    times.push_back(std::chrono::duration<double, std::nano>{clock::now() - start}.count());
  } while (times.size() < 7 && clock::now() < enough);
  std::ranges::sort(times);
  return times[times.size() / 2];
}

struct backend_with_actors : bench::tutti_backend {
  explicit backend_with_actors(const tutti::node& own) : tutti_backend(own), node(own) {}

  double time_actors(const std::string& row) { return largest(bench::time_actors(node, row)); }

  /// Rank 0 starts the jobs while the other ranks sleep.
  double time_start(std::size_t ranks) { return largest(rank() == 0 ? time_jobs(ranks) : 0); }

  const tutti::node& node;
};

} // namespace

int main(int argc, char** argv) {
  const auto system = bench::make_system();
  auto node = bench::must(tutti::node::start(*system));
  backend_with_actors net{node};
  const int status = bench::run(net, {argv + 1, argv + argc});
  bench::must(node.stop());
  return status;
}
