#pragma once

#include "transports/fabric/plugin_names.hpp"

namespace tutti::detail::fabric {

/// Memory for one message, which is registered with a port when it is first used there.
class buffer {
public:
  std::byte* data() { return memory_.data(); }

  outcome<const registration*> registered_with(port& adapter) {
    for (const auto& [where, made] : registrations_)
      if (where == &adapter)
        return made.get();
    return adapter.register_memory(memory_, use::source).map([&](auto made) {
      return registrations_.emplace_back(&adapter, std::move(made)).second.get();
    });
  }

  void deregister() { registrations_.clear(); }

private:
  alignas(64) std::array<std::byte, largest_message> memory_;
  std::vector<std::pair<const port*, std::unique_ptr<registration>>> registrations_;
};

/// No buffer is freed before the pool, as a library may be slow to let go of one.
class buffer_pool {
public:
  buffer& take() {
    if (free_.empty())
      return *all_.emplace_back(std::make_unique_for_overwrite<buffer>());
    buffer* const last = free_.back();
    free_.pop_back();
    return *last;
  }

  void give_back(buffer& used) { free_.push_back(&used); }

  void deregister_all() {
    for (const auto& each : all_)
      each->deregister();
  }

private:
  std::vector<std::unique_ptr<buffer>> all_;
  std::vector<buffer*> free_;
};

} // namespace tutti::detail::fabric
