#include "runtime/base/printable.hpp"
#include "runtime/base/split_text.hpp"

#include <tutti/counters.hpp>

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <functional>
#include <utility>

namespace tutti {

namespace {

struct counter_meaning {
  /// Empty if any part may have it.
  std::string_view part;
  std::string_view name;
  /// Whether the counter only grows.
  bool total;
  std::string_view help;
};

constexpr bool grows = true;
constexpr bool varies = false;

constexpr auto counter_meanings = std::to_array<counter_meaning>({
    {"", "mailbox_handled", grows, "Messages that the actor has handled."},
    {"", "mailbox_queued", varies, "Messages in the actor's mailbox."},

    {"endpoint", "messages_sent", grows, "Messages to the peer."},
    {"endpoint", "bytes_sent", grows, "Bytes in the messages to the peer."},
    {"endpoint", "messages_received", grows, "Messages from the peer."},
    {"endpoint", "bytes_received", grows, "Bytes in the messages from the peer."},
    {"endpoint", "frames_sent", grows, "Frames to the peer, those of the protocol included."},
    {"endpoint", "frames_received", grows, "Frames from the peer, those of the protocol included."},
    {"endpoint", "eager_sent", grows, "Messages sent before the peer asked."},
    {"endpoint", "announced", grows, "Messages announced for a rendezvous."},
    {"endpoint", "active_sent", grows, "Active messages sent."},
    {"endpoint", "letters_sent", grows, "Letters sent for remote actors."},
    {"endpoint", "single_copy_bytes", grows, "Bytes copied to or from the peer's memory."},
    {"endpoint", "rails", varies, "Connections that carry the traffic."},
    {"endpoint", "times_starved", grows, "Credit stalls: times that sends ran out of credit."},
    {"endpoint", "channel_stalls", grows, "Times that the channel had no room."},
    {"endpoint", "backlog", varies, "Sends that wait for credit or room."},
    {"endpoint", "backlogged", grows, "Sends that have had to wait for credit or room."},
    {"endpoint", "sends_awaiting_peer", varies, "Announced sends that have not ended."},
    {"endpoint", "receives_under_way", varies, "Matched receives whose data is still coming."},

    {"pool", "posted", varies, "Receives and probes that wait for a message."},
    {"pool", "matched", grows, "Messages that a receive has taken."},
    {"pool", "unexpected", varies, "Messages that wait for a receive."},
    {"pool", "unexpected_bytes", varies, "Bytes of such messages in the slabs."},
    {"pool", "slabs_in_use", varies, "Slabs that hold messages."},
    {"pool", "slabs_retired", grows, "Times that a slab has filled up."},
    {"pool", "slabs_rearmed", grows, "Times that a slab has become free again."},
    {"pool", "slabs_copied_out", grows, "Times that a slab was freed by copying."},
    {"pool", "active_handled", grows, "Active messages that have found their handler."},

    {"communicator", "size", varies, "Ranks in the communicator."},
    {"communicator", "pending", varies, "Collectives that have not ended."},
    {"communicator", "completed", grows, "Collectives that have succeeded."},
    {"communicator", "fragments_out", varies, "Fragments that are in the stages."},
    {"communicator", "ended_at_once", grows, "Collectives that needed no fragment."},
    {"communicator", "bank_waits", grows, "Times that a fragment has waited for a bank."},
    {"communicator", "banks_recycled", grows, "Times that a bank has become free again."},
    {"communicator", "routes_built", grows, "Routes worked out, one for each shape of call."},
    {"communicator", "served_by", grows, "Collectives that this provider has served."},
    {"communicator", "fragments", grows, "Fragments that this stage has passed on."},
    {"communicator", "messages_sent", grows, "Messages that this stage has sent."},
    {"communicator", "bytes_sent", grows, "Bytes that this stage has sent."},
    {"communicator", "library_calls", grows, "Calls that this stage has handed to UCC."},
    {"communicator", "rings", grows, "Times that this stage has woken a rank."},
    {"communicator", "lines_read", grows, "Other ranks' cache lines of control that it has read."},

    {"window", "size", varies, "Bytes in the window."},
    {"window", "leases", varies, "Views that may access the window."},
    {"window", "served_frames", grows, "Frames that the window has served."},
    {"window", "notices", grows, "Notices of puts."},
    {"view", "mapped_bytes", grows, "Bytes accessed through a mapping."},
    {"view", "copied_bytes", grows, "Bytes that the endpoint has copied."},
    {"view", "served_bytes", grows, "Bytes that the window's actor has served."},

    {"poller", "steps", grows, "Steps taken, idle ones included."},
    {"poller", "longest_step_ns", varies, "The longest of the steps that were timed."},

    {"courier", "sent", grows, "Messages sent to remote actors."},
    {"courier", "delivered", grows, "Messages from remote actors delivered."},
    {"courier", "backlog", varies, "Messages that wait for a remote actor's credit."},
    {"courier", "backlogged", grows, "Messages that have had to wait for credit."},
    {"courier", "proxies", varies, "Remote actors that this process has handles of."},
    {"courier", "exported", varies, "Local actors that are kept for other processes."},
    {"courier", "open_requests", varies, "Requests that other processes have yet to answer."},
    {"courier", "dead_letters", grows, "Messages that were not delivered."},
    {"courier", "stalls", grows, "Times that a pinned actor has passed stall_limit."},
    {"courier", "shared_bytes", varies, "Bytes of buffer_budget that are in use."},

    {"actor", "sent", grows, "Messages that this rank has sent to the actor."},
    {"actor", "received", grows, "Messages that have come for the actor from other ranks."},
    {"actor", "backlog", varies, "Messages that wait in this rank for the actor's credit."},
    {"actor", "unconsumed_bytes", varies, "What this rank's messages take of actor_budget."},
    {"message", "sent", grows, "Messages with these types to remote actors."},
    {"message", "received", grows, "Messages with these types from other ranks."},

    {"placement", "shards", varies, "Shards that this rank owns."},
    {"placement", "shards_taken", grows, "Shards that this rank has been given."},
    {"placement", "shards_released", grows, "Shards that this rank has handed over."},
    {"placement", "running", varies, "Entities or singletons that run in this rank."},
    {"placement", "activations", grows, "Times that one has been started in this rank."},
    {"placement", "waiting", varies, "Messages that wait in this rank for their shard's owner."},
    {"placement", "lease_ms", varies,
     "For how long this rank's shards cannot go to another without its consent."},

    {"topic", "published", grows, "Messages that this rank has published."},
    {"topic", "waiting", varies,
     "Copies of them that wait in this rank for a subscriber's process."},
    {"topic", "subscribers", varies,
     "Subscribers in this rank, with one for each client that has any."},
    {"topic", "dropped", grows, "Messages that those have missed because they were slow."},

    {"clients", "connected", varies, "Clients that are connected to this rank."},
    {"clients", "accepted", grows, "Connections of clients that have proved their secret."},
    {"clients", "dropped", grows,
     "Clients that this rank has hung up on, for silence, a backlog or nonsense."},
    {"clients", "received", grows, "Messages that clients have sent."},

    {"rank", "up", varies, "Whether the rank has answered tutti top."},

    {"membership", "members", varies, "Processes that have neither left nor died."},
    {"membership", "changes", grows, "Changes of membership."},
    {"membership", "news_sent", grows, "Pieces of news sent."},
    {"membership", "heartbeats_sent", grows, "Heartbeats sent."},
});

/// A communicator's counters may start with a stage's name, or end with a provider's.
const counter_meaning* meaning_of(std::string_view part, std::string_view name) {
  const auto find = [part](std::string_view wanted) -> const counter_meaning* {
    const auto* const found = std::ranges::find_if(counter_meanings, [&](const auto& each) {
      return each.name == wanted && (each.part.empty() || each.part == part);
    });
    return found != counter_meanings.end() ? found : nullptr;
  };
  if (const auto* exact = find(name); exact != nullptr || part != "communicator")
    return exact;
  return find(name.starts_with("served_by_") ? "served_by" : name.substr(name.find('_') + 1));
}

std::string legal_name(std::string name) {
  const auto is_legal = [](char c) {
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9');
  };
  std::ranges::replace_if(name, std::not_fn(is_legal), '_');
  return name.empty() || name.front() <= '9' ? '_' + name : name;
}

std::string label_text(const std::map<std::string, std::string>& labels) {
  std::string text;
  for (const auto& [name, value] : labels) {
    text += (text.empty() ? '{' : ',') + legal_name(name) + "=\"";
    // The format has an escape for a newline, and none for the other control characters.
    const char* separator = "";
    for (const auto line : detail::split_text(value, '\n')) {
      text += std::exchange(separator, "\\n");
      for (const char c : detail::printable(line)) {
        if (c == '\\' || c == '"')
          text += '\\';
        text += c;
      }
    }
    text += '"';
  }
  return text.empty() ? text : text + '}';
}

} // namespace

std::string prometheus_text(std::span<const counter_set> sets) {
  // All samples of a name have to stand together.
  std::map<std::string, std::string> families;
  for (const counter_set& set : sets) {
    const auto labels = label_text(set.labels);
    for (const auto& [key, value] : set.values) {
      const counter_meaning* known = meaning_of(set.part, key);
      auto name = legal_name(fmt::format("tutti_{}_{}", set.part, key));
      const bool is_time = name.ends_with("_ns");
      if (is_time)
        name = name.substr(0, name.size() - 2) + "seconds";
      if (known != nullptr && known->total)
        name += "_total";
      std::string& family = families[name];
      if (family.empty() && known != nullptr)
        family = fmt::format("# HELP {0} {1}\n# TYPE {0} {2}\n", name, known->help,
                             known->total ? "counter" : "gauge");
      constexpr std::uint64_t second = 1'000'000'000;
      family += is_time
                    ? fmt::format("{}{} {}.{:09}\n", name, labels, value / second, value % second)
                    : fmt::format("{}{} {}\n", name, labels, value);
    }
  }
  std::string text;
  for (const auto& [name, family] : families)
    text += family;
  return text;
}

} // namespace tutti
