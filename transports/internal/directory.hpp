#pragma once

#include "slot.hpp"
#include "transport.hpp"

#include <optional>

namespace tutti::detail {

/// Where each process of the job lives and how it is reached. Fixed once the node has started, so
/// any thread may read it.
class directory {
public:
  /// Numbers the hosts. Processes that share a kernel and a network namespace are on one.
  enum class host_id : std::uint32_t {};

  /// The addresses of `ways` in one string, for the peers' `add`.
  static std::string card(const std::vector<std::unique_ptr<transport>>& ways);

  host_id add_host(std::string name);

  /// Adds the process in the next slot.
  void add(host_id host, std::string_view card);

  std::size_t size() const { return entries_.size(); }
  host_id host_of(slot peer) const { return at(peer).host; }
  bool same_host(slot a, slot b) const { return at(a).host == at(b).host; }

  /// Such as "rank 3 (host b)".
  std::string describe(slot peer) const;

  std::optional<std::string_view> address(slot peer, std::string_view transport_name) const;

private:
  struct entry {
    host_id host;
    std::uint32_t card_size;
    std::size_t card_start;
  };

  const entry& at(slot peer) const { return entries_[index_of(peer)]; }

  std::vector<entry> entries_;
  std::string cards_;
  std::vector<std::string> host_names_;
};

} // namespace tutti::detail
