#include "runtime/settings/config.hpp"

#include <gmock/gmock.h>

namespace tutti::test {
namespace {

/// The setting as it is printed after it has been set, or the error.
std::string after_setting(const char* name, const char* text) {
  settings values;
  const auto done = values.set(name, text);
  return done ? values.get(name).value() : done.error().cause();
}

TEST(rules, for_collectives_are_printed_as_they_can_be_set) {
  for (const auto& [name, text, printed] : std::to_array<std::array<const char*, 3>>({
           {"algorithms", " None", "none"},
           {"algorithms", "scan:@mine:1KiB", "scan:@mine:1KiB:1"},
           {"algorithms", "allreduce:Ring", "allreduce:ring:0:1"},
           {"algorithms", "gather:linear:1.5KiB, alltoall : bruck:0:8",
            "gather:linear:1536B:1,alltoall:bruck:0:8"},
           {"providers", "shared:off,shared:off:scan", "shared:off"},
           {"providers", "hierarchical:least_ranks:9,flat:OFF:reduce,flat:off:barrier",
            "flat:off:barrier,flat:off:reduce,hierarchical:least_ranks:9"},
       })) {
    EXPECT_EQ(after_setting(name, text), printed);
    EXPECT_EQ(after_setting(name, printed), printed);
  }
}

TEST(rules, that_make_no_sense_are_refused_with_the_reason) {
  for (const auto& [name, text, reason] : std::to_array<std::array<const char*, 3>>({
           {"algorithms", "", "write collective:algorithm"},
           {"algorithms", "allreduce:ring,ring", "in the rule 'ring'"},
           {"algorithms", "allreduse:ring", "allreduce"},
           {"algorithms", "barrier:@mine", "cannot serve barrier"},
           {"algorithms", "scan:@../mine", "no plug-in's name"},
           {"algorithms", "barrier:ring", "dissemination"},
           {"algorithms", "allreduce:ring:1MB", "1MiB"},
           {"algorithms", "allreduce:ring:0:0", "out of range"},
           {"providers", "shared", "write provider:off"},
           {"providers", "shared:least_ranks", "write provider:off"},
           {"providers", "shraed:off", "shared"},
           {"providers", "shared:off:sum", "'sum'"},
       }))
    EXPECT_THAT(after_setting(name, text), testing::HasSubstr(reason)) << text;
}

} // namespace
} // namespace tutti::test
