#pragma once

#include "apps/cli/script/scenario/scenario.hpp"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <pugixml.hpp>
#include <sstream>
#include <vector>

namespace tutti::cli::script {

struct test_case {
  std::string file;
  std::string name;
  double seconds = 0;
  outcome ran;
};

/// Ranks may print any bytes. XML takes only valid UTF-8 without control characters, which pugixml
/// does not check.
inline std::string xml_text(const std::string& bytes) {
  using nlohmann::json;
  const auto valid = json::parse(json(bytes).dump(-1, ' ', false, json::error_handler_t::replace))
                         .get<std::string>();
  std::string text;
  for (const char each : valid) {
    if (static_cast<unsigned char>(each) < ' ' && each != '\n' && each != '\t')
      text += fmt::format("\\x{:02x}", static_cast<int>(each));
    else
      text += each;
    // These two are valid UTF-8, but no characters.
    if (text.ends_with("\xef\xbf\xbe") || text.ends_with("\xef\xbf\xbf"))
      text.back() = '\xbd';
  }
  return text;
}

inline void add_attribute(pugi::xml_node element, const char* name, const std::string& value) {
  element.append_attribute(name) = xml_text(value).c_str();
}

inline void add_case(pugi::xml_node suite, const test_case& one) {
  auto element = suite.append_child("testcase");
  add_attribute(element, "classname", one.file);
  add_attribute(element, "name", one.name);
  add_attribute(element, "file", one.file);
  add_attribute(element, "time", fmt::format("{:.3f}", one.seconds));
  const auto& [what, cause, evidence] = one.ran;
  if (what == outcome::kind::passed)
    return;
  auto problem = element.append_child(what == outcome::kind::failed ? "failure" : "error");
  add_attribute(problem, "message", cause.substr(0, cause.find('\n')));
  problem.text() = xml_text(cause + '\n' + evidence).c_str();
}

inline std::ptrdiff_t count_of(const std::vector<test_case>& cases, outcome::kind what) {
  return std::ranges::count(cases, what, [](const test_case& each) { return each.ran.what; });
}

/// A report in JUnit's XML, as CI servers read it.
inline std::string junit_report(const std::vector<test_case>& cases) {
  pugi::xml_document document;
  auto declaration = document.append_child(pugi::node_declaration);
  add_attribute(declaration, "version", "1.0");
  add_attribute(declaration, "encoding", "UTF-8");
  auto suites = document.append_child("testsuites");
  auto suite = suites.append_child("testsuite");
  add_attribute(suite, "name", "tutti script");
  double seconds = 0;
  for (const test_case& each : cases) {
    add_case(suite, each);
    seconds += each.seconds;
  }
  for (const auto element : {suites, suite}) {
    add_attribute(element, "tests", std::to_string(cases.size()));
    add_attribute(element, "failures", std::to_string(count_of(cases, outcome::kind::failed)));
    add_attribute(element, "errors", std::to_string(count_of(cases, outcome::kind::not_run)));
    add_attribute(element, "time", fmt::format("{:.3f}", seconds));
  }
  std::ostringstream text;
  document.save(text, "  ");
  return text.str();
}

} // namespace tutti::cli::script
