// Callers that lack the secret, and keeping the secret out of sight.

#include "cli/launching.hpp"
#include "joining/loopback_job.hpp"

#include <fstream>

namespace tutti::test {
namespace {

bool was_hung_up_on(const detail::unique_fd& socket) {
  pollfd watched{socket.get(), POLLRDHUP, 0};
  return ::poll(&watched, 1, 0) == 1;
}

std::vector<detail::unique_fd> crowd_at(const loopback_job& place) {
  EXPECT_TRUE(eventually([&] { return bool{place.call()}; }));
  std::vector<detail::unique_fd> crowd(200);
  std::ranges::generate(crowd, [&] { return place.call(); });
  return crowd;
}

TEST(a_silent_crowd, is_limited_and_keeps_out_neither_an_initial_rank_nor_a_newcomer) {
  const loopback_job place{2};
  auto pending = place.start_aside(0);
  const auto waiting = [](const auto& crowd) {
    return std::ranges::count_if(crowd, std::not_fn(was_hung_up_on));
  };
  const auto early = crowd_at(place);
  EXPECT_TRUE(eventually([&] { return waiting(early) <= 64; }));
  const auto second = place.start(1).value();
  const auto first = pending.get().value();
  const auto late = crowd_at(place);
  EXPECT_TRUE(eventually([&] { return waiting(early) + waiting(late) <= 64 + 2; }));
  EXPECT_TRUE(talks_to(place.start(-1).value(), first));
}

TEST(a_silent_crowd, is_hung_up_on_after_connect_timeout) {
  const loopback_job place{1, {{"connect_timeout", "200ms"}}};
  const auto self = place.start(0).value();
  const auto crowd = crowd_at(place);
  EXPECT_TRUE(eventually([&] { return std::ranges::all_of(crowd, was_hung_up_on); }));
}

TEST(the_secret, does_not_show_in_tutti_info_or_in_what_is_said_about_mistakes) {
  const scratch_folder folder;
  const auto info = [](const std::string& variable, const std::string& value) {
    const auto shown = run({tutti_command, "info"}, {.environment = {{variable, value}}});
    EXPECT_THAT(shown.out + shown.err, Not(HasSubstr("horse"))) << variable;
    return shown.out + shown.err;
  };
  EXPECT_THAT(info("TUTTI_SECRET", the_secret), HasSubstr("secret = (hidden)"));
  EXPECT_THAT(info("TUTTI_SECRET", "horse"), HasSubstr("shorter than 16"));
  EXPECT_THAT(info("TUTTI_SECERT", the_secret), HasSubstr("did you mean TUTTI_SECRET?"));
  for (const std::string& line :
       {"secret = \"" + the_secret + '"', "secret = " + the_secret, "secret: " + the_secret,
        "secert = " + the_secret, "secret = \"" + the_secret,
        "secret = [\"" + the_secret + "\"]"}) {
    std::ofstream{folder.path + "/job.toml"} << line << '\n';
    info("TUTTI_CONFIG", folder.path + "/job.toml");
  }
  settings values;
  ASSERT_OK(values.set("secret", the_secret));
  EXPECT_EQ(values.get("secret").value(), "(hidden)");
}

TEST(the_secret, comes_from_a_file_and_is_then_in_no_command_line_environment_or_output) {
  const scratch_folder folder;
  std::ofstream{folder.path + "/secret"} << the_secret << '\n';
  const loopback_job place{2};
  auto options = place.variables(0, {{"secret_file", folder.path + "/secret"}});
  EXPECT_THAT(run({TUTTI_MEMBER, "sum"}, options).out, HasSubstr("keep one"));
  options.environment.erase("TUTTI_SECRET");
  child_process server{{TUTTI_MEMBER, "serve"}, options};
  const auto refused = place.start(1, {{"secret", "wrong-horse-battery-staple"}});
  ASSERT_FALSE(refused);
  const auto client = place.start(1).value();
  ASSERT_TRUE(server.wait_for_line("serves"));

  std::ostringstream seen;
  for (const char* file : {"/cmdline", "/environ"})
    seen << std::ifstream{"/proc/" + std::to_string(server.pid()) + file}.rdbuf();
  server.send_signal(SIGKILL);
  const auto said = server.wait();
  seen << said.out << said.err << refused.error() << run({tutti_command, "info"}, options).out;
  EXPECT_THAT(seen.str(), testing::AllOf(HasSubstr("TUTTI_SECRET_FILE="), Not(HasSubstr("horse"))));
}

} // namespace
} // namespace tutti::test
