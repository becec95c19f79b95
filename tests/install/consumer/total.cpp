#include <tutti/communicator.hpp>

#include <iostream>

int main() {
  const auto node = tutti::node::start().value();
  const auto world = tutti::communicator::world(node);
  const auto total = world.allreduce(std::vector{world.rank().value()}, tutti::sum).wait().value();
  if (world.rank() == 0)
    std::cout << "total " << total[0] << '\n';
}
