// Times the patterns of real MPI programs. compare.py builds it for Tutti's MPI and for each peer.

#include "halo.hpp"
#include "moving.hpp"
#include "reducing.hpp"
#include "ring.hpp"
#include "server.hpp"
#include "threads.hpp"
#include "windows.hpp"

namespace bench::patterns {
namespace {

constexpr std::span<const pattern> tables[] = {ring_patterns,     halo_patterns,   moving_patterns,
                                               reducing_patterns, window_patterns, thread_patterns,
                                               server_patterns};

struct chosen_row {
  std::string name;
  const pattern* kind;
  std::size_t size;
};

std::string known_patterns() {
  std::string text = "The rows are:\n";
  for (const auto table : tables)
    for (const pattern& each : table)
      text.append("  ").append(each.name).append(each.takes == suffix::none      ? "\n"
                                                 : each.takes == suffix::clients ? "_<clients>\n"
                                                                                 : "_<size>\n");
  return text + "A size is a whole number of B, KiB, MiB or GiB, as in halo_12KiB.";
}

/// Reads what follows a pattern's name.
std::optional<std::size_t> parse_suffix(suffix takes, std::string_view text) {
  if (takes == suffix::none)
    return text.empty() ? std::optional<std::size_t>{0} : std::nullopt;
  if (!text.starts_with('_'))
    return std::nullopt;
  const std::string number{text.substr(1)};
  if (takes != suffix::clients)
    return parse_size(number);
  return number.find_first_not_of("0123456789") == std::string::npos ? parse_size(number + 'B')
                                                                     : std::nullopt;
}

std::optional<chosen_row> parse_pattern(const std::string& name) {
  for (const auto table : tables)
    for (const pattern& each : table)
      if (name.starts_with(each.name))
        if (const auto size = parse_suffix(each.takes, name.c_str() + each.name.size()))
          return chosen_row{name, &each, *size};
  return std::nullopt;
}

/// Why `row` cannot run on `ranks` ranks, or an empty string. `make_plan` calls it.
std::string why_cannot_run(const chosen_row& row, int ranks) {
  if (ranks < 2)
    return row.name + " needs at least 2 ranks";
  if (row.kind->takes == suffix::clients)
    return row.size + 1 == static_cast<std::size_t>(ranks)
               ? ""
               : row.name + " needs a rank for each client, and one for the server";
  const std::size_t copies = row.kind->copies + 3 * ranks;
  if (row.size > host_memory() / copies / ranks)
    return row.name + " may need more than this host's memory";
  if (row.size > std::numeric_limits<int>::max() / copies)
    return row.name + " is too large for MPI's counts";
  if (row.kind->takes == suffix::words && row.size % 8 != 0)
    return row.name + " works on words, so its size must be a multiple of 8 bytes";
  return {};
}

/// `run` calls it.
double run_row(mpi_backend& net, timing& how, const chosen_row& row) {
  return row.kind->time({net, how, row.size});
}

bool needs_threads(const std::string& name) {
  const auto row = parse_pattern(name);
  return row && row->kind->threads;
}

int run_patterns(int argc, char** argv) {
  auto asked = parse_options({argv + 1, argv + argc});
  asked.help |= asked.names.empty() && !asked.one_barrier;
  const bool threads = std::ranges::any_of(asked.names, needs_threads);
  const int wanted = threads ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE;
  int provided = 0;
  MPI_Init_thread(&argc, &argv, wanted, &provided);
  mpi_backend net;
  auto todo = make_plan(asked, net.size(), parse_pattern, known_patterns());
  if (todo.problem.empty() && provided < wanted)
    todo.problem = "this MPI lacks MPI_THREAD_MULTIPLE";
  if (todo.problem.empty() && threads && !std::ranges::all_of(asked.names, needs_threads))
    todo.problem = "run the threads_ rows by themselves, since their thread level slows the others";
  const int status =
      run(net, todo, {"mpi-patterns", "[--json] [--short] [--once] ROW...", known_patterns()});
  MPI_Finalize();
  return status;
}

} // namespace
} // namespace bench::patterns

int main(int argc, char** argv) {
  return bench::patterns::run_patterns(argc, argv);
}
