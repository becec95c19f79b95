// A key-value store with two shards on each rank: `tutti run -n 4 tutti-kv`. The lowest living rank
// reads commands from standard input, and sends each to the shards that hold its key. With
// `--on-failure continue` the store loses no key when ranks die one at a time.

#include "store.hpp"

#include <iostream>
#include <sstream>

#include <poll.h>
#include <unistd.h>

namespace kv {
namespace {

using answer = tl::expected<std::string, std::string>;

/// Runs `work`, and runs it again whenever a rank's death has cut it short.
answer with_retries(store& keys, const std::function<answer()>& work) {
  for (;;) {
    try {
      keys.rebalance();
      return work();
    } catch (const caf::error& why) {
      if (!keys.await_change())
        return tl::unexpected{to_string(why)};
    }
  }
}

answer execute(store& keys, const std::string& line) {
  std::istringstream words{line};
  std::string verb;
  std::string key;
  std::string value;
  words >> verb >> key >> std::ws;
  std::getline(words, value, '\r');
  const bool only_key = !key.empty() && value.empty();
  bool was_there = false;
  return with_retries(keys, [&]() -> answer {
    if (verb == "put" && !value.empty()) {
      keys.put(key, value);
      return "stored\n";
    }
    if (verb == "get" && only_key)
      return keys.get(key).value_or("not found") + '\n';
    if (verb == "delete" && only_key) {
      was_there = was_there || keys.get(key);
      keys.erase(key);
      return was_there ? "deleted\n" : "not found\n";
    }
    if (verb == "count" && key.empty()) {
      std::string text = "keys in each shard:";
      for (const auto count : keys.counts())
        text += ' ' + std::to_string(count);
      return text + '\n';
    }
    if (verb.empty())
      return "";
    return tl::unexpected<std::string>{
        "the commands are put KEY VALUE, get KEY, delete KEY and count"};
  });
}

/// Reads a byte at a time, so that the rest of the input is still there for the next rank if this
/// one dies. While it waits, it replaces the copies of keys that were on dead ranks.
std::optional<std::string> next_line(store& keys) {
  for (std::string line;;) {
    pollfd input{STDIN_FILENO, POLLIN, 0};
    char character = 0;
    if (::poll(&input, 1, 100) <= 0)
      (void)with_retries(keys, [] { return ""; });
    else if (::read(STDIN_FILENO, &character, 1) != 1)
      return line.empty() ? std::nullopt : std::optional{line};
    else if (character == '\n')
      return line;
    else
      line += character;
  }
}

/// Returns the exit status.
int take_commands(store keys) {
  int status = 0;
  while (const auto line = next_line(keys)) {
    if (const auto reply = execute(keys, *line)) {
      std::cout << *reply << std::flush;
    } else {
      std::cerr << "tutti-kv: " << *line << ": " << reply.error() << '\n';
      status = 1;
    }
  }
  return status;
}

int serve(const tutti::node& node) {
  for (std::size_t i = 0; i < shards_per_rank; ++i)
    if (const auto joined = node.join_group("shards", node.system().spawn<shard_actor>()); !joined)
      throw std::runtime_error{joined.error().message()};
  for (auto ranks = tutti::communicator::world(node);;) {
    // Shrinking leaves out the dead ranks, and ends only when all living ones have their shards.
    ranks = ranks.shrink().wait().value();
    const bool reads = ranks.rank() == 0;
    const int status =
        reads ? take_commands({node.system(), node.open_group<shard>("shards").wait().value()}) : 0;
    // The other ranks sleep here while their shards serve, until the reader has finished or died.
    if (ranks.agree(reads ? 0 : 1).wait().value().flags == 0)
      return status;
  }
}

} // namespace
} // namespace kv

int main() try {
  const auto node = tutti::node::start().value();
  // A restarted process exits at once, since the other ranks have taken over its keys.
  return node.incarnation() == 0 ? kv::serve(node) : 0;
} catch (const std::exception& why) {
  std::cerr << "tutti-kv: " << why.what() << '\n';
  return 1;
}
