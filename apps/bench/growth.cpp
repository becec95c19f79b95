// `tutti-growth WHAT COUNT` does one kind of work COUNT times, and prints the time that it took and
// the memory that it added as one JSON object. `ranks` runs alone, and the others on two ranks.

#include "memory.hpp"
#include "tutti_backend.hpp"

#include <tutti/testing/cluster.hpp>

#include <caf/all.hpp>

#include <map>

namespace {

using namespace bench;
using tutti::communicator;

void expect(bool holds) {
  if (!holds)
    fail("a result is wrong");
}

/// Messages from rank 0 to rank 1, one after the other.
void messages(const tutti::node& node, int count) {
  const auto world = communicator::world(node);
  for (int i = 0; i < count; ++i) {
    std::array value{world.rank() == 0 ? i : -1};
    if (world.rank() == 0)
      must(world.send(1, tutti::tag{0}, value).wait());
    else
      must(world.receive(0, tutti::tag{0}, value).wait());
    expect(value[0] == i);
  }
}

/// One message of `count` KiB, there and back.
void bytes(const tutti::node& node, int count) {
  tutti_backend net{node};
  const buffers<> memory{1, std::size_t{1024} * count};
  if (net.rank() == 0) {
    write_message<coverage::whole>(memory[0], 1);
    net.send(1, 0, memory[0]);
  }
  net.receive(1 - net.rank(), 0, memory[0]);
  check_message<coverage::whole>(memory[0], 1);
  if (net.rank() == 1)
    net.send(0, 0, memory[0]);
}

/// Receives that are all posted before the first send, and are matched newest first.
void requests(const tutti::node& node, int count) {
  tutti_backend net{node};
  std::vector<int> values(count, -1);
  const auto slot = [&](int i) { return std::as_writable_bytes(std::span{&values[i], 1}); };
  for (int i = 0; i < count && net.rank() == 1; ++i)
    net.post_receive(0, i, slot(i));
  net.barrier();
  for (int i = count - 1; i >= 0 && net.rank() == 0; --i) {
    values[i] = i;
    net.post_send(1, i, slot(i));
  }
  net.wait_posted();
  for (int i = 0; i < count; ++i)
    expect(values[i] == i);
}

/// Communicators that all live at once, with an allreduce on each.
void communicators(const tutti::node& node, int count) {
  const auto world = communicator::world(node);
  std::vector<communicator> all;
  all.reserve(count);
  for (int i = 0; i < count; ++i)
    all.push_back(must(world.duplicate().wait()));
  for (const auto& each : all)
    expect(must(each.allreduce(std::array{1}, tutti::sum).wait())[0] == 2);
}

/// Actors that rank 1 publishes, and that rank 0 looks up, keeps and asks once.
void actors(const tutti::node& node, int count) {
  const auto responding = [](int answer) -> caf::behavior {
    return {[answer](caf::get_atom) { return answer; }};
  };
  std::vector<caf::actor> all;
  caf::scoped_actor self{node.system()};
  for (int i = 0; i < count && node.rank() == 1; ++i) {
    all.push_back(node.system().spawn(responding, i));
    must(node.publish(std::to_string(i), all.back()));
  }
  if (node.rank() == 0) {
    for (int i = 0; i < count; ++i)
      all.push_back(must(node.lookup(1, std::to_string(i)).wait()));
    for (const auto& each : all)
      self->send(each, caf::get_atom_v);
    for (int i = 0; i < count; ++i)
      self->receive([&](int answer) { expect(self->current_sender() == all.at(answer)); });
  }
  must(communicator::world(node).barrier().wait());
}

/// A simulated job of that many ranks, with one allreduce.
void ranks(const tutti::node&, int count) {
  tutti::testing::cluster job{count, 1};
  std::vector<tutti::request<std::array<int, 1>>> totals;
  totals.reserve(count);
  for (int rank = 0; rank < count; ++rank)
    totals.push_back(job.world(rank).allreduce(std::array{1}, tutti::sum));
  for (auto& each : totals)
    expect(must(each.wait())[0] == count);
}

} // namespace

int main(int argc, char** argv) {
  const std::map<std::string, void (*)(const tutti::node&, int)> kinds{
      {"messages", messages},           {"bytes", bytes},   {"requests", requests},
      {"communicators", communicators}, {"actors", actors}, {"ranks", ranks}};
  const int count = argc == 3 && kinds.contains(argv[1]) ? std::atoi(argv[2]) : 0;
  if (count < 1)
    fail("usage: tutti-growth messages|bytes|requests|communicators|actors|ranks COUNT");
  const auto work = kinds.at(argv[1]);
  auto node = must(tutti::node::start());
  tutti_backend net{node};
  if (net.size() != (work == ranks ? 1 : 2))
    fail("tutti-growth runs `ranks` alone, and the others under `tutti run -n 2`");

  net.barrier();
  const double before = memory_mib("VmRSS:");
  const auto start = std::chrono::steady_clock::now();
  work(node, count);
  const std::chrono::duration<double> took = std::chrono::steady_clock::now() - start;
  const double seconds = net.largest(took.count());
  const double mib = net.largest(memory_mib("VmHWM:") - before);
  if (net.rank() == 0)
    std::printf("{\"seconds\": %f, \"mib\": %f}\n", seconds, mib);
  must(node.stop());
}
