#pragma once

#include "transports/fabric/plugin_interface.hpp"

namespace tutti::detail::fabric {

/// Memory that is registered with a port when it is first used there.
class buffer {
public:
  buffer(std::size_t size, use purpose)
      : memory_(std::make_unique_for_overwrite<std::byte[]>(size)), size_(size), purpose_(purpose) {
  }

  std::byte* data() const { return memory_.get(); }

  outcome<const registration*> registered_with(port& adapter) {
    for (const auto& [where, made] : registrations_)
      if (where == &adapter)
        return made.get();
    return adapter.register_memory({data(), size_}, purpose_).map([&](auto made) {
      return registrations_.emplace_back(&adapter, std::move(made)).second.get();
    });
  }

  /// Makes the keys that peers have for this buffer invalid.
  void deregister() { registrations_.clear(); }

private:
  std::unique_ptr<std::byte[]> memory_;
  std::size_t size_;
  use purpose_;
  std::vector<std::pair<const port*, std::unique_ptr<registration>>> registrations_;
};

/// Buffers of one size. None is freed before the pool, as a library may be slow to let go of one.
class buffer_pool {
public:
  buffer_pool(std::size_t size, use purpose) : size_(size), purpose_(purpose) {}

  buffer& take() {
    if (free_.empty())
      return *all_.emplace_back(std::make_unique<buffer>(size_, purpose_));
    buffer* const last = free_.back();
    free_.pop_back();
    return *last;
  }

  void give_back(buffer& used) { free_.push_back(&used); }
  std::size_t in_use() const { return all_.size() - free_.size(); }

  void deregister_all() {
    for (const auto& each : all_)
      each->deregister();
  }

private:
  std::size_t size_;
  use purpose_;
  std::vector<std::unique_ptr<buffer>> all_;
  std::vector<buffer*> free_;
};

} // namespace tutti::detail::fabric
