#pragma once

#include "runtime/scratch_folder.hpp"
#include "support/child_process.hpp"
#include "system/job.hpp"

#include <gmock/gmock.h>

#include <unistd.h>

namespace tutti::test {

using testing::AllOf;
using testing::ContainsRegex;
using testing::HasSubstr;
using testing::Not;

// TSan's thread keeps a process from making a user namespace.
#if defined(__SANITIZE_THREAD__)
constexpr bool has_spare_thread = true;
#elif defined(__has_feature)
constexpr bool has_spare_thread = __has_feature(thread_sanitizer);
#else
constexpr bool has_spare_thread = false;
#endif

/// For tests that write scenarios.
struct with_files : testing::Test {
  std::vector<std::string> command_for(const std::string& text,
                                       std::vector<std::string> options = {}) const {
    options.insert(options.begin(), {tutti_command, "script", folder.write("s.toml", text)});
    return options;
  }

  outcome run_scenario(const std::string& text,
                       const std::vector<std::string>& options = {}) const {
    return run(command_for(text, options));
  }

  std::string contents_of(const std::string& name) const {
    std::ifstream in{folder.path() + '/' + name};
    return {std::istreambuf_iterator<char>{in}, {}};
  }

  scratch_folder folder;
};

/// For tests that also run scenarios.
struct with_namespaces : with_files {
  void SetUp() override {
    if (const auto why = no_namespaces())
      GTEST_SKIP() << *why;
    if (has_spare_thread && ::geteuid() != 0)
      GTEST_SKIP() << "TSan's thread rules out a user namespace";
  }
};

/// A `[job]` whose ranks run a script of the shell's.
inline std::string shell_job(int ranks, const std::string& script, const std::string& more = "") {
  return "[job]\nranks = " + std::to_string(ranks) + "\ncommand = ['sh', '-c', '''" + script +
         " ''']\n" + more + '\n';
}

/// A `[[step]]` for each action, in two lines.
inline std::string steps(const std::vector<std::string>& actions) {
  std::string text;
  for (const auto& action : actions)
    text += "[[step]]\n" + action + '\n';
  return text;
}

inline testing::AssertionResult ends_with(int status, const outcome& ran,
                                          const std::string& words = "") {
  const auto said = ran.out + ran.err;
  if (ran.status == status && said.find(words) != said.npos)
    return testing::AssertionSuccess();
  return testing::AssertionFailure()
         << "wanted status " << status << " and \"" << words << "\", got " << ran.status << ":\n"
         << said;
}

} // namespace tutti::test
