// Keeps the targets working without libFuzzer. A target that finds a fault aborts.

#include "fuzz/fuzz.hpp"

#include <gtest/gtest.h>

#include <filesystem>
#include <fstream>
#include <random>

namespace tutti::fuzz {
namespace {

constexpr int mutations = 100;

void replay(const std::string& name, const target& subject) {
  const auto seeds = subject.seeds();
  ASSERT_FALSE(seeds.empty());
  subject.run(input{{}});
  for (const seed& each : seeds)
    subject.run(input{each});

  std::error_code none_saved;
  for (const auto& file :
       std::filesystem::directory_iterator{TUTTI_SAVED_INPUTS "/" + name, none_saved}) {
    std::ifstream in{file.path(), std::ios::binary};
    const std::string saved{std::istreambuf_iterator<char>{in}, {}};
    subject.run(input{std::as_bytes(std::span{saved})});
  }

  std::mt19937 random{1};
  for (int i = 0; i < mutations; ++i) {
    seed changed = seeds[i % seeds.size()];
    for (auto left = 1 + random() % 3; left > 0 && !changed.empty(); --left)
      changed[random() % changed.size()] = static_cast<std::byte>(random());
    subject.run(input{changed});
  }
}

struct fuzz_target : testing::TestWithParam<std::string> {};

TEST_P(fuzz_target, survives_its_seeds_saved_inputs_and_a_few_mutations) {
  replay(GetParam(), *target::all().at(GetParam()));
}

// GoogleTest calls this from `main`, when all targets have entered themselves.
std::vector<std::string> target_names() {
  std::vector<std::string> names;
  for (const auto& [name, each] : target::all())
    names.push_back(name);
  return names;
}

INSTANTIATE_TEST_SUITE_P(, fuzz_target, testing::ValuesIn(target_names()),
                         [](const auto& each) { return each.param; });

} // namespace
} // namespace tutti::fuzz
