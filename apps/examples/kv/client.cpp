// The key-value service's command line, and its load generator.

#include <tutti/tutti.hpp>

#include <caf/all.hpp>

#include <csignal>
#include <future>
#include <iostream>

namespace {

using namespace std::chrono_literals;

std::string ask(caf::scoped_actor& self, const caf::actor& entry, const auto&... question) {
  std::string answer;
  self->request(tutti::retrying(entry, 60s), 90s, question...)
      .receive([&](const std::string& given) { answer = given; },
               [](const caf::error& why) { throw std::runtime_error{to_string(why)}; });
  return answer;
}

std::atomic<bool> stopping{false};

/// Until SIGINT or SIGTERM, a thread for each key counts it up and checks each answer. As it is the
/// key's only writer, a lost or doubled write and a stale read all show at once.
void load(caf::actor_system& system, const tutti::entity_set<>& entries, unsigned long keys) {
  for (const int each : {SIGINT, SIGTERM})
    std::signal(each, [](int) { stopping = true; });
  std::vector<std::atomic<long>> writes(keys);
  const auto count_up = [&](std::size_t index) {
    caf::scoped_actor self{system};
    const caf::actor entry = entries["load-" + std::to_string(index)];
    for (auto count = std::stoll('0' + ask(self, entry, caf::get_atom_v)); !stopping;
         ++writes[index]) {
      const std::string expected = std::to_string(++count);
      if (ask(self, entry, caf::add_atom_v, tutti::new_request_id()) != expected ||
          ask(self, entry, caf::get_atom_v) != expected)
        throw std::runtime_error{"wrong answer: load-" + std::to_string(index) + " is not " +
                                 expected};
    }
  };
  std::vector<std::future<void>> threads;
  for (std::size_t i = 0; i < keys; ++i)
    threads.push_back(std::async(std::launch::async, count_up, i));
  for (long shown = 0; !stopping; std::this_thread::sleep_for(20ms)) {
    for (const auto& each : threads)
      if (each.wait_for(0s) == std::future_status::ready)
        stopping = true;
    if (const long least = *std::ranges::min_element(writes); least >= shown + 3)
      std::cout << "every key has had " << (shown = least) << " writes" << std::endl;
  }
  for (auto& each : threads)
    each.get();
}

} // namespace

int main(int argc, char** argv) try {
  const std::vector<std::string> words{argv + std::min(argc, 3), argv + argc};
  const auto is = [&](const char* verb, std::size_t count) {
    return words.size() == count && words[0] == verb;
  };
  if (!is("get", 2) && !is("put", 3) && !is("add", 2) && !(is("load", 2) && std::atoi(argv[4]) > 0))
    throw std::runtime_error{
        "usage: tutti-kv ADDRESSES SECRET_FILE get KEY | put KEY VALUE | add KEY | load KEYS"};
  caf::actor_system_config config;
  tutti::prepare(config);
  caf::actor_system system{config};
  const auto client =
      tutti::client::connect(system, {.address = argv[1], .secret_file = argv[2]}).value();
  const auto entries = client.entities("kv").wait().value();
  caf::scoped_actor self{system};
  const caf::actor entry = entries[words[1]];
  if (is("load", 2))
    load(system, entries, std::stoul(words[1]));
  else if (is("get", 2))
    std::cout << ask(self, entry, caf::get_atom_v) << '\n';
  else if (is("add", 2))
    std::cout << ask(self, entry, caf::add_atom_v, tutti::new_request_id()) << '\n';
  else
    std::cout << ask(self, entry, caf::put_atom_v, tutti::new_request_id(), words[2]) << '\n';
} catch (const std::exception& why) {
  std::cerr << "tutti-kv: " << why.what() << '\n';
  return 1;
}
