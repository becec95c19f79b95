// One rank of `tutti bench`.

#include "driver.hpp"
#include "start_row.hpp"
#include "tutti_actors.hpp"
#include "tutti_backend.hpp"

namespace {

struct backend_with_actors : bench::tutti_backend {
  explicit backend_with_actors(const tutti::node& own) : tutti_backend(own), node(own) {}

  double time_actors(const std::string& row) { return largest(bench::time_actors(node, row)); }

  /// Rank 0 starts the jobs while the other ranks sleep.
  double time_start(std::size_t ranks) {
    return largest(rank() == 0 ? bench::time_start(ranks) : 0);
  }

  const tutti::node& node;
};

} // namespace

int main(int argc, char** argv) {
  auto node = bench::must(tutti::node::start());
  backend_with_actors net{node};
  const int status = bench::run(net, {argv + 1, argv + argc});
  bench::must(node.stop());
  return status;
}
