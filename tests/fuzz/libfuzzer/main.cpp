// Runs the target that FUZZ_TARGET names, having written its seeds to the folder FUZZ_CORPUS.

#include "fuzz/fuzz.hpp"

#include <fstream>

namespace {

const tutti::fuzz::target* chosen = nullptr;

} // namespace

extern "C" int LLVMFuzzerInitialize(int*, char***) {
  const auto& all = tutti::fuzz::target::all();
  const char* name = std::getenv("FUZZ_TARGET");
  tutti::fuzz::require(name != nullptr && all.contains(name), "FUZZ_TARGET names a target");
  chosen = all.at(name);
  if (const char* folder = std::getenv("FUZZ_CORPUS")) {
    int number = 0;
    for (const auto& each : chosen->seeds())
      std::ofstream{std::string{folder} + "/seed-" + std::to_string(++number)}.write(
          reinterpret_cast<const char*>(each.data()), std::ssize(each));
  }
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const std::byte* data, std::size_t size) {
  chosen->run(tutti::fuzz::input{{data, size}});
  return 0;
}

// CAF detaches a thread of each actor system. While that is ending, a check between two inputs can
// take its list of thread-local destructors for a leak. And tagged pointers hide the entries of the
// command queue of a node that lasts from one input to the next.
extern "C" const char* __lsan_default_suppressions() {
  return "leak:__cxa_thread_atexit_impl\nleak:boost::lockfree::queue";
}
