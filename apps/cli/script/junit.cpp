#include "apps/cli/script/junit.hpp"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <algorithm>

namespace tutti::cli::script {
namespace {

/// Ranks may print any bytes, and XML takes only valid UTF-8 without control characters.
std::string xml_text(const std::string& bytes) {
  using nlohmann::json;
  const auto valid = json::parse(json(bytes).dump(-1, ' ', false, json::error_handler_t::replace))
                         .get<std::string>();
  std::string text;
  for (const char each : valid) {
    if (each == '<' || each == '>' || each == '&' || each == '"')
      text += fmt::format("&#{};", static_cast<int>(each));
    else if (static_cast<unsigned char>(each) < ' ' && each != '\n' && each != '\t')
      text += fmt::format("\\x{:02x}", static_cast<int>(each));
    else
      text += each;
    // These two are valid UTF-8, but no characters.
    if (text.ends_with("\xef\xbf\xbe") || text.ends_with("\xef\xbf\xbf"))
      text.back() = '\xbd';
  }
  return text;
}

std::string xml_of(const test_case& one) {
  const auto opening =
      fmt::format(R"(    <testcase classname="{0}" name="{1}" file="{0}" time="{2:.3f}")",
                  xml_text(one.file), xml_text(one.name), one.seconds);
  if (one.ran.what == outcome::kind::passed)
    return opening + "/>\n";
  const auto& cause = one.ran.cause;
  return fmt::format("{0}>\n      <{1} message=\"{2}\">{3}</{1}>\n    </testcase>\n", opening,
                     one.ran.what == outcome::kind::failed ? "failure" : "error",
                     xml_text(cause.substr(0, cause.find('\n'))),
                     xml_text(cause + '\n' + one.ran.evidence));
}

} // namespace

std::string junit_report(const std::vector<test_case>& cases) {
  const auto count = [&](outcome::kind what) {
    return std::ranges::count(cases, what, [](const test_case& each) { return each.ran.what; });
  };
  std::string body;
  double seconds = 0;
  for (const test_case& each : cases) {
    body += xml_of(each);
    seconds += each.seconds;
  }
  return fmt::format("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites {0}>\n"
                     "  <testsuite name=\"tutti script\" {0}>\n{1}  </testsuite>\n</testsuites>\n",
                     fmt::format(R"(tests="{}" failures="{}" errors="{}" time="{:.3f}")",
                                 cases.size(), count(outcome::kind::failed),
                                 count(outcome::kind::not_run), seconds),
                     body);
}

} // namespace tutti::cli::script
