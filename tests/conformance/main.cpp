// Installed as tutti-conformance. Without a name, it tests the transports that need no plug-in.

#include <gmock/gmock.h>

#include <cstdlib>
#include <iostream>
#include <span>

int main(int argc, char** argv) {
  // The suites read the name while GoogleTest starts.
  for (const std::string_view each : std::span{argv + 1, argv + argc})
    if (!each.starts_with('-'))
      ::setenv("TEST_FABRIC", each.data() + (each.starts_with('@') ? 1 : 0), 1);
  testing::InitGoogleMock(&argc, argv);
  if (argc > 2 || (argc == 2 && argv[1][0] == '-')) {
    std::cerr << "Usage: tutti-conformance [TRANSPORT] [--gtest_...]\n";
    return 2;
  }
  return RUN_ALL_TESTS();
}
