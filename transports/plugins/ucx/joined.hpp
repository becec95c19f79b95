#pragma once

#include <tutti/transport_plugin.hpp>

#include <algorithm>

#include <ucp/api/ucp.h>

namespace tutti::plugin::ucx {

struct joined_message {
  /// Returns how much of `out` it has filled, from `offset` bytes into the message on.
  std::size_t read(std::size_t offset, std::span<std::byte> out) const {
    std::size_t filled = 0;
    for (const byte_view part : {head, body}) {
      const auto skipped = std::min(offset, part.size());
      const auto length = std::min(part.size() - skipped, out.size() - filled);
      std::copy_n(part.data() + skipped, length, out.data() + filled);
      offset -= skipped;
      filled += length;
    }
    return filled;
  }

  byte_view head;
  byte_view body;
  std::vector<std::byte> copy;
};

/// A generic datatype for messages in two parts. UCX copies those straight into its own buffers.
/// It never registers them, so the parts can move while a send waits for room.
class joined_datatype {
public:
  joined_datatype() = default;
  joined_datatype(const joined_datatype&) = delete;
  ~joined_datatype() {
    if (type_ != 0)
      ucp_dt_destroy(type_);
  }

  ucs_status_t create() {
    static constexpr ucp_generic_dt_ops_t packing{
        .start_pack = [](void*, const void* message,
                         std::size_t) { return const_cast<void*>(message); },
        .packed_size =
            [](void* message) { return at(message).head.size() + at(message).body.size(); },
        .pack =
            [](void* message, std::size_t offset, void* out, std::size_t room) {
              return at(message).read(offset, {static_cast<std::byte*>(out), room});
            },
        .finish = [](void*) {}};
    return ucp_dt_create_generic(&packing, nullptr, &type_);
  }

  ucp_datatype_t type() const { return type_; }

  /// The element to send. The next call reuses it, unless `keep` comes first.
  joined_message& describe(byte_view head, byte_view body) {
    if (!latest_)
      latest_ = std::make_unique<joined_message>();
    latest_->head = head;
    latest_->body = body;
    return *latest_;
  }

  /// Gives the last element its own copy of the parts, and hands it over.
  std::unique_ptr<joined_message> keep() {
    std::vector<std::byte> copy(latest_->head.size() + latest_->body.size());
    latest_->read(0, copy);
    latest_->copy = std::move(copy);
    latest_->head = {};
    latest_->body = latest_->copy;
    return std::move(latest_);
  }

private:
  static const joined_message& at(void* state) { return *static_cast<joined_message*>(state); }

  ucp_datatype_t type_ = 0;
  std::unique_ptr<joined_message> latest_;
};

} // namespace tutti::plugin::ucx
