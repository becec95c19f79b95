// One rank of `tutti bench`.

#include "driver.hpp"
#include "tutti_actors.hpp"
#include "tutti_backend.hpp"
#include "tutti_services.hpp"

#include <filesystem>

#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

namespace {

/// Runs this program with those arguments, under the `tutti` that lies beside it. Returns the exit
/// status. The job's standard streams go to `output`, unless that is -1.
int run_job(std::size_t ranks, const char* on_failure, std::vector<std::string> words,
            int output = -1) {
  const auto self = std::filesystem::read_symlink("/proc/self/exe");
  words.insert(words.begin(), {self.parent_path() / "tutti", "run", "-n", std::to_string(ranks),
                               "--on-failure", on_failure, self});
  std::vector<char*> command(words.size() + 1);
  std::ranges::transform(words, command.begin(), [](std::string& word) { return word.data(); });
  posix_spawn_file_actions_t streams{};
  ::posix_spawn_file_actions_init(&streams);
  if (output != -1)
    for (const int each : {STDOUT_FILENO, STDERR_FILENO})
      ::posix_spawn_file_actions_adddup2(&streams, output, each);
  pid_t launcher = 0;
  int status = -1;
  if (::posix_spawn(&launcher, command[0], &streams, nullptr, command.data(), environ) == 0)
    ::waitpid(launcher, &status, 0);
  ::posix_spawn_file_actions_destroy(&streams);
  return status;
}

void run_one_barrier(std::size_t ranks) {
  if (run_job(ranks, "abort", {"--one-barrier"}) != 0)
    bench::fail("tutti did not run a job of " + std::to_string(ranks) + " ranks");
}

/// The row failover: the median of five jobs that each lose a member with a quarter of the
/// entities.
double time_failovers() {
  std::array<double, 5> times{};
  for (double& each : times) {
    const std::unique_ptr<std::FILE, int (*)(std::FILE*)> output{std::tmpfile(), std::fclose};
    if (!output)
      bench::fail("cannot make a temporary file");
    run_job(4, "continue", {"--lose-a-member", "1024"}, ::fileno(output.get()));
    std::array<char, 4096> text{};
    const std::string label = "{\"failover\": ";
    const char* found = ::pread(::fileno(output.get()), text.data(), text.size() - 1, 0) > 0
                            ? std::strstr(text.data(), label.c_str())
                            : nullptr;
    if (found == nullptr)
      bench::fail(std::string{"a job did not survive its loss: "} + text.data());
    each = std::strtod(found + label.size(), nullptr);
  }
  std::ranges::sort(times);
  return times[times.size() / 2];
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

  double time_actors(const std::string& row) {
    if (row == "failover")
      return largest(rank() == 0 ? time_failovers() : 0);
    return largest(bench::time_actors(node, row));
  }

  /// Rank 0 starts the jobs while the other ranks sleep.
  double time_start(std::size_t ranks) { return largest(rank() == 0 ? time_jobs(ranks) : 0); }

  const tutti::node& node;
};

} // namespace

int main(int argc, char** argv) {
  const auto system = bench::make_system();
  auto node = bench::must(tutti::node::start(*system));
  if (argc == 3 && argv[1] == std::string_view{"--lose-a-member"}) {
    if (node.size() != 4 || std::atol(argv[2]) < 16)
      bench::fail("--lose-a-member takes at least 16 entities, and a job of 4 ranks");
    bench::lose_a_member(node, std::atol(argv[2]));
    return 0;
  }
  backend_with_actors net{node};
  const int status = bench::run(net, {argv + 1, argv + argc});
  bench::must(node.stop());
  return status;
}
