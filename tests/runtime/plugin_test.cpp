#include "runtime/plugins/library_guard.hpp"
#include "runtime/plugins/plugin.hpp"
#include "runtime/plugins/sample.hpp"
#include "runtime/settings/config.hpp"
#include "scratch_folder.hpp"
#include "support/checks.hpp"

namespace tutti::test {
namespace {

TEST(plugin, is_found_beside_the_program_and_called) {
  const auto table = detail::load_plugin<sample_table>("sample", {});
  ASSERT_OK(table);
  EXPECT_EQ((*table)->twice(21), 42);
}

TEST(plugin, is_looked_for_first_where_the_setting_says) {
  const scratch_folder folder;
  const auto file = folder.write("tutti_sample.so", "");
  EXPECT_EQ(detail::find_plugin("sample", {.plugin_path = folder.path()}).value(), file);
}

TEST(plugin, that_is_missing_names_the_folders_tried) {
  EXPECT_FAILS(detail::find_plugin("absent", {}), errc::not_found, "no tutti_absent.so in /");
}

TEST(plugin, of_another_revision_or_kind_is_refused) {
  using detail::load_plugin_file;
  const auto sample = detail::find_plugin("sample", {}).value();
  EXPECT_FAILS(load_plugin_file(sample, "sample", 4), errc::incompatible, "in revision 3, and not");
  EXPECT_FAILS(load_plugin_file(sample, "transport", 3), errc::incompatible, "and not 'transport'");
  EXPECT_FAILS(load_plugin_file("libc.so.6", "sample", 3), errc::incompatible, "is not a plug-in");
  const scratch_folder folder;
  EXPECT_FAILS(load_plugin_file(folder.write("text.so", "text"), "sample", 3), errc::system_error,
               "text.so");
}

TEST(library_guard, sets_variables_for_a_while_and_leaves_those_of_the_user) {
  ::setenv("SET_BY_THE_USER", "theirs", 1);
  {
    const detail::library_guard guard{std::array{"SET_BY_THE_USER=ours", "ONLY_GUARDS=ours"}};
    EXPECT_STREQ(std::getenv("SET_BY_THE_USER"), "theirs");
    EXPECT_STREQ(std::getenv("ONLY_GUARDS"), "ours");
  }
  EXPECT_STREQ(std::getenv("ONLY_GUARDS"), nullptr);
  ::unsetenv("SET_BY_THE_USER");
}

} // namespace
} // namespace tutti::test
