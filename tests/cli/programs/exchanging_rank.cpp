// exchanging_rank STARTS EXCHANGES RECORD_BYTES TIMEOUT_MS
//
// Bootstraps as a node does, checks every record, and prints the job's secret in hex.

#include "runtime/bootstrap/bootstrap.hpp"

#include <fmt/format.h>

#include <cstdlib>
#include <filesystem>

namespace {

using namespace tutti;

std::string record_of(int rank, int start, int step, std::size_t bytes) {
  auto record = fmt::format("{} {} {}", rank, start, step);
  record.resize(bytes, static_cast<char>(rank));
  return record;
}

auto open_descriptors() {
  return std::distance(std::filesystem::directory_iterator{"/proc/self/fd"}, {});
}

int fail(const error& why) {
  fmt::print("{} (start_failed: {}, rank: {})\n", why.message(), why.code() == errc::start_failed,
             why.peer().value_or(-1).value());
  return 1;
}

} // namespace

int main(int argc, char** argv) {
  if (argc != 5)
    return 2;
  auto values = detail::config::of(settings::from_environment().value());
  values.start_timeout = std::chrono::milliseconds{std::atoi(argv[4])};
  const std::size_t bytes = std::atoi(argv[3]);
  std::ptrdiff_t descriptors_before = 0;

  std::string secret;
  for (int start = 0; start < std::atoi(argv[1]); ++start) {
    const auto job = detail::make_bootstrap(values);
    if (!job)
      return fail(job.error());
    secret = (*job)->secret();
    if (start == 0) // PMIx keeps what it has opened.
      descriptors_before = open_descriptors();
    for (int step = 0; step < std::atoi(argv[2]); ++step) {
      const auto records = (*job)->exchange(record_of((*job)->rank(), start, step, bytes));
      if (!records)
        return fail(records.error());
      for (int rank = 0; rank < (*job)->size(); ++rank)
        if (records->at(rank) != record_of(rank, start, step, bytes))
          return 3;
    }
  }
  if (open_descriptors() != descriptors_before)
    return 4;
  for (const unsigned char byte : secret)
    fmt::print("{:02x}", byte);
  fmt::print("\n");
}
