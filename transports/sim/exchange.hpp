#pragma once

#include "runtime/base/failure.hpp"
#include "transports/interface/memory_exchange.hpp"
#include "transports/sim/network_state.hpp"

#include <cstdlib>

namespace tutti::detail::sim {

/// The memory that the nodes of a simulated host share.
class exchange final : public memory_exchange {
public:
  exchange(network_state& net, bool& wants_polling) : memory_exchange(wants_polling), net_(net) {}

  std::string_view transport_name() const override { return "sim"; }
  void ring(std::string_view) override {}

  result<shared_memory> create(std::size_t size, std::span<const std::string_view>) override {
    // Untouched pages cost nothing, as in a memory file.
    constexpr std::size_t page = 4096;
    std::size_t room = size + page;
    void* start = std::calloc(room, 1);
    const std::shared_ptr<void> whole{start, std::free};
    const std::shared_ptr<std::byte> base{
        whole, static_cast<std::byte*>(std::align(page, size, start, room))};
    net_.memories.push_back(base);
    return shared_memory{memory_key{net_.memories.size() - 1}, base};
  }

  result<memory_key> invite(const shareable_memory& memory, std::string_view) override {
    net_.memories.push_back(memory.base);
    return memory_key{net_.memories.size() - 1};
  }

  result<shared_memory> accept(memory_key key, std::size_t) override {
    const auto index = static_cast<std::size_t>(key);
    if (auto base = index < net_.memories.size() ? net_.memories[index].lock() : nullptr)
      return shared_memory{key, std::move(base)};
    return os_failure("attach shared memory", ENOENT);
  }

private:
  network_state& net_;
};

} // namespace tutti::detail::sim
