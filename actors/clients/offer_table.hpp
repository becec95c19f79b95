#pragma once

#include "actors/caf/compat.hpp"
#include "actors/cluster/common/note.hpp"
#include "actors/core/operation.hpp"

#include <tutti/cluster.hpp>

#include <fmt/core.h>

namespace tutti::detail {

/// What a member has offered to its clients, by name. Only callbacks use it.
struct offer_table : std::map<std::string, client_offer> {
  tl::expected<const client_offer*, fault> find_as(const std::string& name,
                                                   service_kind kind) const {
    const auto found = find(name);
    if (found == end() || !found->second.target)
      return tl::unexpected{
          fault{errc::not_found, "nothing is offered to clients under that name"}};
    if (found->second.kind != kind)
      return tl::unexpected{
          fault{errc::wrong_interface,
                fmt::format("that name is offered for {}", in_words(found->second.kind))}};
    return &found->second;
  }
};

} // namespace tutti::detail
