// One rank of `tutti bench`.

#include "driver.hpp"
#include "tutti_backend.hpp"

int main(int argc, char** argv) {
  auto node = bench::must(tutti::node::start());
  bench::tutti_backend net{node};
  const int status = bench::run(net, {argv + 1, argv + argc});
  bench::must(node.stop());
  return status;
}
