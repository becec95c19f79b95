// A distributed hash table on one-sided access: `tutti run -n 4 tutti-dht [KEYS]`. All ranks race
// to insert the squares of 1 to KEYS, and then each looks up twice as many numbers.

#include "table.hpp"

#include <charconv>
#include <iostream>

namespace {

constexpr std::uint64_t most_keys = 1'000'000'000;

/// Returns whether each key was inserted exactly once, and every lookup gave the right answer.
bool race(const tutti::node& node, std::uint64_t keys) {
  const auto world = tutti::communicator::world(node);
  dht::table squares{node, 2 * keys / world.size() + 1};
  std::uint64_t inserted = 0;
  for (std::uint64_t key = 1; key <= keys; ++key)
    inserted += squares.insert(key, key * key) ? 1 : 0;
  squares.synchronise();

  std::uint64_t found = 0;
  std::uint64_t wrong = 0;
  for (std::uint64_t key = 1; key <= 2 * keys; ++key) {
    const auto value = squares.find(key);
    found += value ? 1 : 0;
    wrong += (key <= keys ? value == key * key : !value) ? 0 : 1;
  }
  squares.synchronise();

  const auto all = world.allreduce(std::vector{inserted, found, wrong}, tutti::sum).wait().value();
  if (world.rank() == 0)
    std::cout << all[0] << " of " << keys * world.size() << " inserts won; " << all[1] << " of "
              << 2 * keys * world.size() << " lookups found their key; " << all[2] << " wrong\n";
  return all[0] == keys && all[2] == 0;
}

} // namespace

int main(int argc, char** argv) try {
  const std::string_view text = argc > 1 ? argv[1] : "10000";
  std::uint64_t keys = 0;
  const auto parsed = std::from_chars(text.data(), text.data() + text.size(), keys);
  if (argc > 2 || parsed.ptr != text.data() + text.size() || keys == 0 || keys > most_keys) {
    std::cerr << "Usage: tutti-dht [KEYS], with KEYS from 1 to " << most_keys << '\n';
    return 2;
  }
  return race(tutti::node::start().value(), keys) ? 0 : 1;
} catch (const std::exception& why) {
  std::cerr << "tutti-dht: " << why.what() << '\n';
  return 1;
}
