// Variables that nobody typed, files that make no sense, and names with control characters.

#include "runtime/base/printable.hpp"
#include "runtime/settings/config.hpp"
#include "scratch_folder.hpp"

#include <gmock/gmock.h>

namespace tutti::detail {
namespace {

using testing::HasSubstr;

std::string repeated(std::string_view text, int times) {
  std::string all;
  while (times-- > 0)
    all += text;
  return all;
}

bool starts_with_variable(const char* name, const char* value) {
  ::setenv(name, value, 1);
  const bool accepted = settings::from_environment().has_value();
  ::unsetenv(name);
  return accepted;
}

TEST(service_variables, are_passed_over_whatever_the_service_is_called) {
  for (const char* name :
       {"TUTTI_SERVICE_HOST", "TUTTI_FOO_SERVICE_PORT", "TUTTI_SERVICE_PORT_PEERS",
        "TUTTI_RANK_0_PORT_53_UDP", "TUTTI_PORT_80_TCP_PROTO", "TUTTI_A_PORT_9_SCTP_PORT",
        "TUTTI_PORT_80_TCP_ADDR"})
    EXPECT_TRUE(starts_with_variable(name, "80")) << name;
  EXPECT_TRUE(starts_with_variable("TUTTI_PORT", "tcp://127.0.0.9:80"));
  EXPECT_TRUE(starts_with_variable("TUTTI_FOO_PORT", "sctp://[::1]:80"));
}

TEST(service_variables, hide_no_slip) {
  for (const char* name :
       {"TUTTI_PORT", "TUTTI_SERVICE", "TUTTI_TCP", "TUTTI_PORTS_TCP", "TUTTI_ADDR"})
    EXPECT_FALSE(starts_with_variable(name, "80")) << name;
}

TEST(a_settings_file, of_200_kilobytes_of_nonsense_is_refused_in_a_few_words) {
  const scratch_folder folder;
  const std::string word(200'000, 'a');
  for (const std::string& text :
       {repeated("a.", 100'000) + "a = 1", '[' + repeated("'a' . ", 40'000) + "a]",
        R"(x = ["""a"""", '\', {)" + repeated("a.", 100'000) + "a = 1}]",
        "a = " + repeated("[", 200'000), "a = " + repeated("{a.a.a.a=", 20'000), word + " = 1",
        "bind = " + word, "bind = '" + word + "'", "address = '" + word + "'"}) {
    const auto loaded = settings{}.load(folder.write("a.toml", "spin = 0\n" + text));
    ASSERT_FALSE(loaded);
    EXPECT_THAT(loaded.error().operation(), HasSubstr("a.toml:2"));
    EXPECT_LT(loaded.error().cause().size(), 1000U) << excerpt(text);
  }
}

TEST(a_settings_file, may_have_any_number_of_dots_and_brackets_in_strings_and_comments) {
  const scratch_folder folder;
  const auto marks = repeated(".[", 100);
  EXPECT_TRUE(
      settings{}.load(folder.write("a.toml", "# it's " + marks + "\nplugin_path = \"\\\"" + marks +
                                                 "\"\nsecret = '''\n'" + marks + "'''")));
}

TEST(a_settings_file, means_the_same_in_utf16_and_with_any_line_ends) {
  const scratch_folder folder;
  std::string little = "\xff\xfe";
  std::string big = "\xfe\xff";
  for (const char latin1 : std::string{"# a\r\nplugin_path = 'caf\xe9'\r\n"}) {
    little += {latin1, '\0'};
    big += {'\0', latin1};
  }
  for (const std::string& text : {little, big, std::string{"# a\rplugin_path = 'caf\u00e9'\r"}}) {
    settings values;
    ASSERT_TRUE(values.load(folder.write("a.toml", text)));
    EXPECT_THAT(report_settings(values), testing::Contains(testing::Truly([](const auto& each) {
                  return each.value.find("caf\u00e9") != std::string::npos;
                })));
  }
}

TEST(a_secret_file, is_not_decoded_as_text) {
  const scratch_folder folder;
  config values;
  const std::string secret = "\xff\xfe" + repeated("a\r\n", 8) + 'z';
  values.secret_file = folder.write("secret", secret);
  EXPECT_EQ(given_secret(values).value(), secret);
}

TEST(a_name, stays_plain_text_on_one_line_in_an_error) {
  EXPECT_THAT(settings{}.load("no\nsuch\x1b[2J").error().message(),
              HasSubstr(R"(read no\nsuch\x1b[2J: )"));
  EXPECT_EQ(printable("caf\u00e9 \xc2\x9b"), "caf\u00e9 \\u009b");
  EXPECT_EQ(excerpt('a' + repeated("\u00e9", 100)), 'a' + repeated("\u00e9", 39) + "...");
}

} // namespace
} // namespace tutti::detail
