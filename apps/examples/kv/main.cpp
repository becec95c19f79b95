// A key-value store with two shards on each rank: `tutti run -n 4 tutti-kv`. Rank 0 reads commands
// from standard input, and takes each to the shard that owns its key.

#include "shard.hpp"

#include <tutti/tutti.hpp>

#include <iostream>
#include <sstream>

namespace kv {
namespace {

constexpr int shards_per_rank = 2;
constexpr std::chrono::seconds patience{10};

class client {
public:
  client(caf::actor_system& system, tutti::group<shard> shards)
      : self_(system), shards_(std::move(shards)) {}

  /// Prints the answer, and returns whether the command could be carried out.
  bool obey(const std::string& line) {
    std::istringstream words{line};
    std::string verb;
    std::string key;
    std::string value;
    words >> verb >> key >> std::ws;
    std::getline(words, value, '\r');
    failure_.clear();
    if (verb == "put" && !value.empty())
      ask(shards_.for_key(key), [](caf::ok_atom) { say("stored"); }, caf::put_atom_v, key, value);
    else if (verb == "get" && !key.empty() && value.empty())
      ask(shards_.for_key(key), [](const std::string& found) { say(found); }, caf::get_atom_v, key);
    else if (verb == "delete" && !key.empty() && value.empty())
      ask(
          shards_.for_key(key), [](bool had) { say(had ? "deleted" : "not found"); },
          caf::delete_atom_v, key);
    else if (verb == "count" && key.empty())
      count();
    else if (!verb.empty())
      failure_ = "the commands are put KEY VALUE, get KEY, delete KEY and count";
    if (!failure_.empty())
      std::cerr << "tutti-kv: " << line << ": " << failure_ << '\n';
    return failure_.empty();
  }

private:
  static void say(const std::string& answer) { std::cout << answer << std::endl; }

  template <class OnAnswer, class... Question>
  void ask(const shard& owner, OnAnswer on_answer, const Question&... question) {
    self_->request(owner, patience, question...).receive(on_answer, [this](const caf::error& why) {
      if (why == no_such_key)
        say("not found");
      else
        failure_ = to_string(why);
    });
  }

  void count() {
    std::string counts;
    for (const shard& each : shards_.members())
      ask(each, [&](std::uint64_t keys) { counts += ' ' + std::to_string(keys); }, caf::get_atom_v);
    say("keys in each shard:" + counts);
  }

  caf::scoped_actor self_;
  tutti::group<shard> shards_;
  std::string failure_;
};

/// Returns the exit status.
tutti::result<int> serve(const tutti::node& node) {
  for (int i = 0; i < shards_per_rank; ++i)
    if (const auto joined = node.join_group("shards", node.system().spawn<shard_actor>()); !joined)
      return tl::unexpected{joined.error()};
  int status = 0;
  if (node.rank() == 0) {
    const auto shards = node.open_group<shard>("shards", shards_per_rank * node.size()).wait();
    if (!shards)
      return tl::unexpected{shards.error()};
    client user{node.system(), *shards};
    for (std::string line; std::getline(std::cin, line);)
      status = user.obey(line) ? status : 1;
  }
  // The other ranks serve, asleep here, until rank 0 has finished.
  return tutti::communicator::world(node).barrier().wait().map([&] { return status; });
}

} // namespace
} // namespace kv

int main() {
  const auto status = tutti::node::start().and_then(kv::serve);
  if (!status)
    std::cerr << "tutti-kv: " << status.error() << '\n';
  return status.value_or(1);
}
