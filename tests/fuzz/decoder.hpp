#pragma once

#include "actors/caf/codec.hpp"
#include "actors/caf/own_system.hpp"

#include <caf/actor_system.hpp>
#include <caf/proxy_registry.hpp>

namespace tutti::fuzz {

/// The courier's codec, for a peer that has the same types.
class decoder : caf::proxy_registry::backend {
public:
  tl::expected<caf::message, std::string> decode(detail::byte_view bytes) {
    detail::attachment_list attachments{{buffer{byte_count{detail::attachment_list::least_size}}}};
    caf::proxy_registry proxies{*system_, *this};
    try {
      return theirs_->decode(bytes, attachments, proxies);
    } catch (const std::exception& thrown) {
      return tl::unexpected{std::string{thrown.what()}};
    }
  }

  detail::serialised_bytes encode(const caf::message& contents) const {
    detail::serialised_bytes out;
    detail::attachment_list attachments;
    std::vector<detail::actor_key> handles;
    (void)ours_->encode(contents, out, attachments, handles);
    return out;
  }

  std::size_t types() const { return ours_->names().size(); }

private:
  caf::strong_actor_ptr make_proxy(caf::node_id, caf::actor_id) override { return nullptr; }
  void set_last_hop(caf::node_id*) override {}

  std::shared_ptr<caf::actor_system> system_ = detail::make_actor_system();
  std::unique_ptr<detail::type_table> ours_ = detail::type_table::of(*system_);
  std::unique_ptr<detail::peer_types> theirs_ = ours_->compare(ours_->names());
};

} // namespace tutti::fuzz
