#include <tutti/tutti.hpp>

#include <iostream>
#include <vector>

int main() {
  const auto node = tutti::node::start().value();
  const auto world = tutti::communicator::world(node);
  const int self = world.rank().value();

  // Pass our rank to the next one round the ring.
  auto sent = world.send((self + 1) % world.size(), tutti::tag{0}, std::vector{self});
  auto got = world.receive(tutti::any_source, tutti::tag{0}, std::vector<int>(1)).wait();
  auto total = world.allreduce(std::vector{self}, tutti::sum).wait();
  if (!got || !total) {
    std::cerr << (got ? total.error() : got.error()) << '\n';
    return 1;
  }
  std::cout << self << " heard from " << got->data[0] << ", sum " << total->at(0) << '\n';
}
