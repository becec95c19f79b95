#pragma once

#include <tutti/transport_plugin.hpp>

#include <cstring>

#include <ucp/api/ucp.h>

namespace tutti::plugin::ucx {

/// Comes before the packed key in a descriptor.
struct extent {
  std::uint64_t address;
  std::uint64_t key_size;
};

class mapping final : public allocation {
public:
  mapping(ucp_context_h context, ucp_mem_h handle) : context_(context), handle_(handle) {}
  mapping(const mapping&) = delete;
  ~mapping() override { ucp_mem_unmap(context_, handle_); }

  /// Keeps UCX from registering an operation's buffer again. `local` may be null.
  static void add_handle(const registration* local, ucp_request_param_t& to) {
    if (local == nullptr)
      return;
    to.op_attr_mask |= UCP_OP_ATTR_FIELD_MEMH;
    to.memh = static_cast<const mapping*>(local)->handle_;
  }

  ucs_status_t describe(std::span<std::byte> memory) {
    memory_ = memory;
    void* key = nullptr;
    std::size_t size = 0;
    if (const auto status = ucp_rkey_pack(context_, handle_, &key, &size); status != UCS_OK)
      return status;
    const extent head{reinterpret_cast<std::uintptr_t>(memory.data()), size};
    descriptor_.resize(sizeof head + size);
    std::memcpy(descriptor_.data(), &head, sizeof head);
    std::memcpy(descriptor_.data() + sizeof head, key, size);
    ucp_rkey_buffer_release(key);
    return descriptor_.size() <= longest_descriptor ? UCS_OK : UCS_ERR_EXCEEDS_LIMIT;
  }

  byte_view descriptor() const override { return descriptor_; }
  std::span<std::byte> memory() const override { return memory_; }

private:
  ucp_context_h context_;
  ucp_mem_h handle_;
  std::span<std::byte> memory_;
  std::vector<std::byte> descriptor_;
};

} // namespace tutti::plugin::ucx
