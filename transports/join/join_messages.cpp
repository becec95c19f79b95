#include "transports/join/join_messages.hpp"

#include "runtime/base/addresses.hpp"
#include "runtime/base/byte_io.hpp"
#include "runtime/settings/config.hpp"

#include <boost/mp11/algorithm.hpp>
#include <fmt/core.h>

#include <algorithm>

namespace tutti::detail::join_protocol {

namespace {

template <class T>
concept number = std::is_integral_v<T> || std::is_enum_v<T>;

/// The fields of `what` in their order on the wire.
template <class T>
auto fields_of(T& what) {
  using type = std::remove_const_t<T>;
  if constexpr (std::is_same_v<type, cpu_affinity>)
    return std::tie(what.kernel, what.mask);
  else if constexpr (std::is_same_v<type, join_request>)
    return std::tie(what.request_id, what.rank, what.size, what.local, what.job_settings, what.who,
                    what.where);
  else if constexpr (std::is_same_v<type, join_status>)
    return std::tie(what.blamed, what.reason);
  else if constexpr (std::is_same_v<type, redirect>)
    return std::tie(what.reason, what.members);
  else if constexpr (std::is_same_v<type, refusal>)
    return std::tie(what.code, what.blamed, what.reason);
  else if constexpr (std::is_same_v<type, welcome>)
    return std::tie(what.job, what.you, what.initial_ranks, what.rank_0_address, what.records,
                    what.cpu_affinities, what.from);
  else if constexpr (std::is_same_v<type, rejoin_request>)
    return std::tie(what.size, what.job_settings, what.members, what.job);
  else if constexpr (std::is_same_v<type, stats_request>)
    return std::tie(what.with_pending, what.digest);
  else if constexpr (std::is_same_v<type, stats_reply>)
    return std::tie(what.who, what.pid, what.digest, what.records, what.state);
  else if constexpr (std::is_same_v<type, snapshot>)
    return std::tie(what.thread_waits, what.counters, what.pending, what.left_out);
  else if constexpr (std::is_same_v<type, counter_set>)
    return std::tie(what.part, what.labels, what.values);
  else if constexpr (std::is_same_v<type, pending_operation>)
    return std::tie(what.what, what.action, what.awaited, what.needs, what.count);
  else
    return std::tie();
}

bool is_rank_or_none(std::int32_t rank) {
  return rank >= -1 && rank < static_cast<std::int32_t>(most_ranks);
}

bool is_size(std::uint32_t size) {
  return size >= 1 && size <= most_ranks;
}

bool in_range(const cpu_affinity& what) {
  return what.mask.size() <= cpu_affinity::most_cpus / 8;
}

bool in_range(const join_request& what) {
  return is_rank_or_none(what.rank) && is_size(what.size);
}

bool in_range(const auto&) {
  return true;
}

bool in_range(const pending_operation& what) {
  return what.needs <= pending_operation::need::receive;
}

bool in_range(const stats_reply& what) {
  return index_of(what.who) < most_ranks;
}

bool in_range(const join_status& what) {
  return is_rank_or_none(what.blamed);
}

bool in_range(const redirect& what) {
  return what.members.size() <= most_contacts;
}

bool in_range(const refusal& what) {
  return is_rank_or_none(what.blamed) &&
         (what.code == errc::start_failed || what.code == errc::incompatible ||
          what.code == errc::invalid_setting || what.code == errc::expelled);
}

bool in_range(const welcome& what) {
  const auto rank = [](const record& each) { return index_of(each.id); };
  return (what.rank_0_address.empty() || host_and_port::parse(what.rank_0_address)) &&
         is_size(what.initial_ranks) && what.initial_ranks <= what.records.size() &&
         std::ranges::adjacent_find(what.records, std::greater_equal{}, rank) ==
             what.records.end() &&
         rank(what.records[what.initial_ranks - 1]) == what.initial_ranks - 1 &&
         (what.cpu_affinities.empty() || (what.cpu_affinities.size() == what.initial_ranks &&
                                          what.records.size() == what.initial_ranks));
}

bool in_range(const rejoin_request& what) {
  return is_size(what.size) && !what.members.empty() && what.members.size() <= most_contacts;
}

struct encoder : byte_writer<std::string> {
  void put(number auto value) { plain(value); }
  void put(const record& value) { bytes += value.encode(); }
  void put(const std::string& value) { list(value); }

  template <class T>
  void put(const std::vector<T>& values) {
    put(static_cast<std::uint32_t>(values.size()));
    for (const T& each : values)
      put(each);
  }

  template <class T>
  void put(const std::map<std::string, T>& values) {
    put(static_cast<std::uint32_t>(values.size()));
    for (const auto& [key, value] : values) {
      put(key);
      put(value);
    }
  }

  template <class T>
    requires std::is_class_v<T>
  void put(const T& value) {
    std::apply([&](const auto&... each) { (put(each), ...); }, fields_of(value));
  }
};

struct decoder : byte_reader {
  using byte_reader::byte_reader;

  bool take(number auto& value) { return plain(value); }
  bool take(bool& value) { return choice(value, false, true); }
  bool take(std::string& value) { return list(value); }

  bool take(record& value) {
    auto taken = record::take(rest);
    if (taken)
      value = std::move(*taken);
    return taken.has_value();
  }

  // Nothing is reserved, so a false count costs no more than the bytes that follow it.
  template <class T>
  bool take(std::vector<T>& values) {
    std::uint32_t count = 0;
    if (!take(count) || count > most_ranks)
      return false;
    while (values.size() < count)
      if (!take(values.emplace_back()))
        return false;
    return true;
  }

  template <class T>
  bool take(std::map<std::string, T>& values) {
    std::uint32_t count = 0;
    if (!take(count) || count > most_ranks)
      return false;
    for (std::string key; values.size() < count;)
      if (!take(key) || (!values.empty() && key <= values.rbegin()->first) || !take(values[key]))
        return false;
    return true;
  }

  template <class T>
    requires std::is_class_v<T>
  bool take(T& value) {
    return std::apply([&](auto&... each) { return (take(each) && ...); }, fields_of(value)) &&
           in_range(value);
  }
};

} // namespace

cpu_affinity cpu_affinity::of(host_id kernel, const std::vector<int>& cpus) {
  cpu_affinity made{kernel};
  for (const std::size_t cpu : cpus) {
    if (cpu >= most_cpus)
      continue;
    made.mask.resize(std::max(made.mask.size(), cpu / 8 + 1));
    made.mask[cpu / 8] = static_cast<char>(made.mask[cpu / 8] | 1 << cpu % 8);
  }
  return made;
}

std::vector<int> cpu_affinity::cpus() const {
  std::vector<int> found;
  for (std::size_t cpu = 0; cpu < mask.size() * 8; ++cpu)
    if ((mask[cpu / 8] >> cpu % 8 & 1) != 0)
      found.push_back(static_cast<int>(cpu));
  return found;
}

std::string encode(const message& what) {
  encoder out;
  out.put(static_cast<std::uint8_t>(what.index()));
  std::visit([&](const auto& value) { out.put(value); }, what);
  return std::move(out.bytes);
}

std::optional<message> decode(std::string_view bytes) {
  decoder in{bytes};
  std::uint8_t kind = 0;
  constexpr auto kinds = std::variant_size_v<message>;
  if (!in.take(kind) || kind >= kinds)
    return std::nullopt;
  message said;
  const auto take = [&](auto index) {
    return in.take(said.emplace<decltype(index)::value>()) && in.rest.empty();
  };
  return boost::mp11::mp_with_index<kinds>(kind, take) ? std::optional{std::move(said)}
                                                       : std::nullopt;
}

std::optional<refusal> check_compatible(const join_request& asked, std::size_t initial_ranks,
                                        const std::string& job_settings) {
  const bool any = asked.rank == config::any_rank;
  const auto who = any ? "the newcomer" : fmt::format("rank {}", asked.rank);
  if (!any && asked.size != initial_ranks)
    return refusal{
        errc::incompatible, asked.rank,
        fmt::format("the job has size={}, but {} has size={}", initial_ranks, who, asked.size)};
  if (const auto differing = differing_settings(job_settings, asked.job_settings))
    return refusal{
        errc::incompatible, asked.rank,
        fmt::format("the job has {}, but {} has {}", differing->first, who, differing->second)};
  return std::nullopt;
}

refusal loopback_refusal(const join_request& asked) {
  return {errc::invalid_setting, asked.rank,
          fmt::format("a process on host {} listens on loopback only, but the job has other hosts; "
                      "give it an address that they reach, or set interface",
                      asked.who.host_name)};
}

} // namespace tutti::detail::join_protocol
