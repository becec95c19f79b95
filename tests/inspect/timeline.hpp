#pragma once

#include <gtest/gtest.h>
#include <nlohmann/json.hpp>

#include <map>
#include <set>

namespace tutti::test {

/// A trace, read as a viewer would.
struct timeline {
  /// Fails the test unless `text` is JSON, and each arrow and span that ends has begun.
  explicit timeline(const std::string& text) : events(nlohmann::json::parse(text, nullptr, false)) {
    EXPECT_TRUE(events.is_array()) << text.substr(0, 2000);
    if (!events.is_array())
      return;
    for (const auto& each : events) {
      if (each.contains("flow_out")) {
        EXPECT_TRUE(in_flight.emplace(each["bind_id"], each).second) << each;
      }
    }
    for (const auto& each : events) {
      const std::string phase = each["ph"];
      if (each.contains("flow_in"))
        land(each);
      else if (phase == "b" || phase == "e")
        follow_span(each, phase == "b");
      else if (each["name"] == "tutti_trace" && each.contains("pid"))
        versions[each["pid"].get<int>() - 1] = each["args"]["version"];
    }
  }

  /// The format in use, each member as "X message out /args/tag number".
  std::set<std::string> members() const {
    std::set<std::string> all;
    for (const auto& each : events) {
      const auto flat = each.flatten();
      for (const auto& member : flat.items())
        all.insert(each["ph"].get<std::string>() + ' ' + each["name"].get<std::string>() + ' ' +
                   member.key() + ' ' + member.value().type_name());
    }
    return all;
  }

  nlohmann::json events;
  /// By rank.
  std::map<int, int> versions;
  /// Each as "0 > 1: message out" and its arguments.
  std::multiset<std::string> arrows;
  std::map<std::string, nlohmann::json> in_flight;
  /// Arrivals of which the sending is not in the trace.
  int from_nowhere = 0;
  /// By how many microseconds a message has arrived before it was sent.
  double most_backwards = 0;
  /// Each as "0: flat: allreduce".
  std::multiset<std::string> spans;
  std::map<std::string, std::string> open_spans;

private:
  static std::string rank_in(const nlohmann::json& event) {
    return std::to_string(event["pid"].get<int>() - 1);
  }

  void land(const nlohmann::json& end) {
    const auto start = in_flight.extract(end["bind_id"].get<std::string>());
    if (!start) {
      ++from_nowhere;
      return;
    }
    auto sent = start.mapped()["args"];
    auto got = end["args"];
    EXPECT_EQ(sent["to"].dump(), rank_in(end));
    EXPECT_EQ(got["from"].dump(), rank_in(start.mapped()));
    most_backwards =
        std::max(most_backwards, start.mapped()["ts"].get<double>() - end["ts"].get<double>());
    sent.erase("to");
    got.erase("from");
    EXPECT_EQ(sent, got);
    arrows.insert(rank_in(start.mapped()) + " > " + rank_in(end) + ": " +
                  start.mapped()["name"].get<std::string>() + ' ' + sent.dump());
  }

  void follow_span(const nlohmann::json& event, bool begins) {
    const auto id = rank_in(event) + event["id2"].dump();
    const auto name = rank_in(event) + ": " + event["name"].get<std::string>();
    if (begins) {
      EXPECT_TRUE(open_spans.emplace(id, name).second) << event;
    } else {
      EXPECT_EQ(open_spans[id], name);
      open_spans.erase(id);
      spans.insert(name);
    }
  }
};

} // namespace tutti::test
