// A correct program for valgrind: it sends bytes that it has never set, and branches on what has
// come into memory that was fresh.

#include <tutti/communicator.hpp>
#include <tutti/window.hpp>

#include <algorithm>
#include <array>
#include <memory>

namespace {

struct padded {
  char mark;
  int number;
};

struct fresh {
  explicit fresh(std::size_t count) : memory(new padded[count]), all(memory.get(), count) {}

  void fill() const {
    for (padded& each : all) {
      each.mark = 'x';
      each.number = 7;
    }
  }

  bool is_filled() const {
    return std::ranges::all_of(all, [](const padded& each) { return each.number == 7; });
  }

  std::unique_ptr<padded[]> memory;
  std::span<padded> all;
};

bool pass_messages(const tutti::communicator& world, std::size_t count) {
  const fresh data{count};
  if (world.rank() == 1)
    return world.receive(0, tutti::tag{1}, data.all).wait() && data.is_filled();
  data.fill();
  return world.send(1, tutti::tag{1}, data.all).wait().has_value();
}

// The answer may land in shared memory where the question's padding was.
bool ask_and_answer(const tutti::communicator& world) {
  const int peer = 1 - world.rank().value();
  bool right = true;
  for (int turn = 0; turn < 8; ++turn) {
    const fresh question{1};
    std::array<long, 1> answer{7};
    question.fill();
    if (world.rank() == 0)
      right &= world.send(peer, tutti::tag{2}, question.all).wait() &&
               world.receive(peer, tutti::tag{2}, answer).wait() && answer[0] == 7;
    else
      right &= world.receive(peer, tutti::tag{2}, question.all).wait() &&
               world.send(peer, tutti::tag{2}, answer).wait();
  }
  return right;
}

bool put(const tutti::node& self, const tutti::communicator& world) {
  const fresh data{10'000};
  const auto ours = tutti::window::expose(self, data.all).value();
  const auto key = world.broadcast(1, std::vector{ours.key()}).wait().value()[0];
  bool done = true;
  if (world.rank() == 0) {
    data.fill();
    done = tutti::remote_window{self, key}.put_synchronous(0, data.all).wait().has_value();
  }
  return world.barrier().wait() && done && data.is_filled();
}

} // namespace

int main() {
  const auto self = tutti::node::start().value();
  const auto world = tutti::communicator::world(self);
  bool right = put(self, world) && ask_and_answer(world);
  for (const std::size_t count : {1U, 1000U, 50'000U})
    right &= pass_messages(world, count);
  return right ? 0 : 1;
}
