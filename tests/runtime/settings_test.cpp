#include "runtime/settings/config.hpp"
#include "scratch_folder.hpp"

#include <gmock/gmock.h>

#include <sstream>

#include <unistd.h>

using namespace tutti;
using namespace std::literals;
using detail::config;
using testing::ElementsAre;
using testing::HasSubstr;

namespace {

template <class T>
std::string error_of(const result<T>& outcome) {
  if (outcome)
    return "no error";
  EXPECT_EQ(outcome.error().code(), errc::invalid_setting);
  return outcome.error().message();
}

/// `settings::from_environment` with only these variables.
result<settings> from(std::vector<std::string> variables) {
  std::vector<char*> entries;
  for (auto& variable : variables)
    entries.push_back(variable.data());
  entries.push_back(nullptr);
  char** const before = std::exchange(environ, entries.data());
  auto made = settings::from_environment();
  environ = before;
  return made;
}

} // namespace

TEST(settings, each_name_sets_its_own_field) {
  const auto made =
      from({"TUTTI_RANK=2", "TUTTI_SIZE=3", "TUTTI_LAUNCHER_FD=4", "TUTTI_TRANSPORTS=tcp",
            "TUTTI_SINGLE_COPY=false", "TUTTI_EAGER_LIMIT=5", "TUTTI_SLAB_COUNT=6",
            "TUTTI_SLAB_SIZE=7MiB", "TUTTI_SPIN=8us", "TUTTI_BIND=numa", "TUTTI_START_TIMEOUT=9ms",
            "TUTTI_CONNECT_TIMEOUT=10min", "TUTTI_STOP_TIMEOUT=11h", "TUTTIFRUTTI=1"});
  ASSERT_EQ(error_of(made), "no error");
  const auto& got = config::of(*made);
  EXPECT_EQ(std::tuple(got.rank, got.size, got.launcher_fd, got.slab_count),
            std::tuple(2, 3, 4, 6));
  EXPECT_THAT(got.transports, ElementsAre("tcp"));
  EXPECT_TRUE(!got.single_copy && got.background_progress);
  EXPECT_TRUE(got.eager_limit == byte_count{5} && got.slab_size == byte_count{7 << 20});
  EXPECT_EQ(got.bind, detail::binding::numa);
  EXPECT_TRUE(got.spin == 8us && got.start_timeout == 9ms);
  EXPECT_TRUE(got.connect_timeout == 10min && got.stop_timeout == 11h);
  EXPECT_FALSE(config::of(from({"TUTTI_BACKGROUND_PROGRESS=0"}).value()).background_progress);
}

TEST(settings, take_the_usual_spellings_and_give_back_one) {
  const char* const cases[][3] = {
      {"eager_limit", "4096", "4KiB"},
      {"eager_limit", "0", "0"},
      {"eager_limit", "100 B", "100B"},
      {"eager_limit", " 64 kib\r", "64KiB"},
      {"slab_size", "1.5MiB", "1536KiB"},
      {"slab_size", "1GiB", "1GiB"},
      {"spin", "0", "0"},
      {"spin", "0.000000001s", "1ns"},
      {"stop_timeout", "0.1s", "100ms"},
      {"stop_timeout", "8760h", "365d"},
      {"single_copy", "False", "false"},
      {"single_copy", "on", "true"},
      {"transports", "tcp, SHM,tcp", "shm,tcp"},
      {"transports", "@mine, tcp,@mine", "tcp,@mine"},
      {"bind", "core", "core"},
      {"slab_count", "4096", "4096"},
      {"launcher_fd", "-1", "-1"},
  };
  for (const auto& [name, given, printed] : cases) {
    for (const char* text : {given, printed}) {
      settings values;
      EXPECT_EQ(error_of(values.set(name, text)), "no error");
      EXPECT_EQ(values.get(name).value(), printed);
    }
  }
}

TEST(settings, refuse_a_bad_name_or_value_and_suggest_a_good_one) {
  const char* const cases[][3] = {
      {"slab_szie", "1MiB", "unknown setting 'slab_szie'; did you mean 'slab_size'?"},
      {"eager", "0", "did you mean 'eager_limit'?"},
      {"TUTTI_SPIN", "0", "did you mean 'spin'?"},
      {"colour", "red", "the settings are rank, size,"},
      {"slab_size", "2MB", "set slab_size: '2MB' has an unknown unit; did you mean '2MiB'?"},
      {"slab_size", "127KiB", "out of range; use 128KiB to 1GiB"},
      {"slab_size", "18446744073709551617GiB", "out of range"},
      {"slab_size", "big", "not a size, such as 4096"},
      {"eager_limit", "65537", "use 0 to 64KiB"},
      {"eager_limit", "-1", "out of range"},
      {"eager_limit", "0.1KiB", "not a whole number of bytes"},
      {"eager_limit", "", "not a size"},
      {"slab_count", "0", "use 1 to 4096"},
      {"slab_count", "1,024", "not a whole number"},
      {"slab_count", "1.5", "not a whole number"},
      {"size", "4294967297", "out of range"},
      {"spin", "30", "needs a unit, as in '30s'"},
      {"spin", "5 sec", "did you mean '5s'?"},
      {"spin", "1.2.3s", "not a duration"},
      {"start_timeout", "0s", "use 1ns to 365d"},
      {"connect_timeout", "366d", "out of range"},
      {"single_copy", "flase", "did you mean 'false'?"},
      {"bind", "cores", "not one of none, core, numa; did you mean 'core'?"},
      {"transports", "shm,tpc", "did you mean 'tcp'?"},
      {"transports", "shm tcp", "commas"},
      {"transports", "", "the list is empty"},
  };
  settings values;
  for (const auto& [name, given, words] : cases)
    EXPECT_THAT(error_of(values.set(name, given)), HasSubstr(words));
  for (const auto& line : detail::report_settings(values))
    EXPECT_EQ(line.value, line.default_value);
  EXPECT_THAT(error_of(values.get("spni")), HasSubstr("did you mean 'spin'?"));
}

TEST(settings, name_the_variable_that_is_wrong) {
  EXPECT_EQ(error_of(from({"TUTTI_TRANSPORT=tcp"})),
            "read TUTTI_TRANSPORT: unknown variable; did you mean TUTTI_TRANSPORTS?");
  EXPECT_THAT(error_of(from({"TUTTI_CONFG=a"})), HasSubstr("did you mean TUTTI_CONFIG?"));
  EXPECT_THAT(error_of(from({"TUTTI_spin=0"})), HasSubstr("did you mean TUTTI_SPIN?"));
  EXPECT_THAT(error_of(from({"TUTTI_COLOUR=red"})), HasSubstr("the variables are TUTTI_CONFIG"));
  EXPECT_THAT(error_of(from({"TUTTI_SPIN=5"})), HasSubstr("read TUTTI_SPIN: '5' needs a unit"));
}

TEST(settings, in_code_override_variables_which_override_the_file) {
  const scratch_folder folder;
  const auto file = folder.write("a.toml", "slab_count = 1\nspin = '1us'\nbind = 'core'\n");
  const auto first = from({"TUTTI_SPIN=2us", "TUTTI_SLAB_COUNT=2", "TUTTI_CONFIG=" + file}).value();
  auto second = first;
  ASSERT_TRUE(second.set("slab_count", "3"));
  EXPECT_EQ(second.get("bind").value(), "core");
  EXPECT_EQ(second.get("spin").value(), "2us");
  EXPECT_EQ(second.get("slab_count").value(), "3");
  EXPECT_EQ(first.get("slab_count").value(), "2");
}

TEST(settings, load_a_file_saved_on_windows) {
  const scratch_folder folder;
  settings values;
  ASSERT_TRUE(values.load(folder.write("a.toml", "\xEF\xBB\xBFtransports = [\"tcp\"]\r\n# why\r\n"
                                                 "single_copy = false\r\neager_limit = 4_096")));
  EXPECT_EQ(values.get("transports").value(), "tcp");
  EXPECT_EQ(values.get("single_copy").value(), "false");
  EXPECT_EQ(values.get("eager_limit").value(), "4KiB");
}

TEST(settings, mean_the_same_however_the_file_was_typed) {
  const scratch_folder folder;
  for (const char* text :
       {"transports=['tcp']\nslab_size='2MiB'",
        "\n\n\ttransports\t= \"tcp\" \n  slab_size = 2097152\n\n",
        "# caf\xC3\xA9\nslab_size = \"2 MiB\" # each\n\"transports\" = [\n  \"tcp\",\n]\n"}) {
    settings values;
    const auto loaded = values.load(folder.write("a.toml", text));
    ASSERT_TRUE(loaded) << loaded.error();
    EXPECT_EQ(values.get("transports").value(), "tcp") << text;
    EXPECT_EQ(values.get("slab_size").value(), "2MiB") << text;
  }
}

TEST(settings, name_the_line_that_is_wrong_and_keep_none_of_the_file) {
  const std::string cases[][2] = {
      {"spinn = '1us'\nbind = 7", "a.toml:2: unknown setting 'spinn'; did you mean 'spin'?"},
      {"\nspin = 5", "a.toml:3: spin: '5' needs a unit"},
      {"spin = 0.5", "a.toml:2: spin: expected an integer"},
      {"bind = ['core']", "a.toml:2: bind: expected an integer"},
      {"transports = ['tcp', 1]", "a.toml:2: transports: expected an array of strings"},
      {"transports = []", "a.toml:2: transports: the list is empty"},
      {"[tutti]\nspin = 0", "a.toml:2: 'tutti' is a table"},
      {"slab_size = 2MiB # more", "did you mean \"2MiB\", in quotes?"},
      {"bind=core", "did you mean \"core\", in quotes?"},
      {"slab_count = 3", "a.toml:2: "},
      {"s\0p\0"s, "save it as UTF-8"},
      {std::string(1 << 20, '#'), "larger than 1MiB"},
  };
  const scratch_folder folder;
  settings values;
  for (const auto& [text, words] : cases)
    EXPECT_THAT(error_of(values.load(folder.write("a.toml", "slab_count = 2\n" + text))),
                HasSubstr(words));
  EXPECT_EQ(values.get("slab_count").value(), "32");
  EXPECT_THAT(error_of(values.load(folder.path())), HasSubstr("Is a directory"));
  EXPECT_THAT(error_of(from({"TUTTI_CONFIG=" + folder.path() + "/b.toml"})),
              HasSubstr("b.toml (named by TUTTI_CONFIG): No such file"));
}

TEST(settings, are_all_in_the_docs_with_their_defaults) {
  std::ostringstream page;
  page << std::ifstream{TUTTI_SOURCE_DIR "/docs/reference/settings.md"}.rdbuf();
  const auto lines = detail::report_settings(settings{});
  ASSERT_FALSE(lines.empty());
  for (const auto& line : lines)
    EXPECT_THAT(page.str(), HasSubstr("| `" + line.name + "` | `" + line.default_value + "` |"));
}
