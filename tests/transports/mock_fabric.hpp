#pragma once

#include "transports/fabric/factory.hpp"

#include <algorithm>
#include <deque>
#include <map>
#include <random>

namespace tutti::test {

/// Stands in for a plug-in, to do what the libraries may do but will not do on demand: reorder,
/// refuse, fail and overrun. Like an adapter, it insists on registered memory.
class mock_fabric {
public:
  using event = detail::fabric::event;

  struct adapter;

  detail::fabric::port_list ports(int count) {
    detail::fabric::port_list made;
    for (int i = 0; i < count; ++i)
      made.push_back(std::make_unique<adapter>(*this));
    return made;
  }

  /// How many registrations of more than a message there are.
  auto regions() const {
    return std::ranges::count_if(regions_, [](const auto& each) {
      return each.second.size() > detail::fabric::largest_message;
    });
  }

  /// In the order in which they were made. Null once gone.
  std::vector<adapter*> adapters;

  /// While it is set, nothing of `write_now` lands.
  bool holds_writes = false;

  struct region final : detail::fabric::allocation {
    region(mock_fabric& owner, std::span<std::byte> memory) : owner(owner), key(++owner.last_key_) {
      owner.regions_[key] = memory;
    }
    std::span<std::byte> memory() const override { return owner.regions_.at(key); }
    ~region() override { owner.regions_.erase(key); }
    detail::byte_view descriptor() const override { return detail::bytes_of(key); }

    mock_fabric& owner;
    std::uint64_t key;
    struct alignas(64) cache_line {};
    std::vector<cache_line> allocated;
  };

  struct remote final : detail::imported_memory {
    std::uint64_t key = 0;
  };

  struct adapter final : detail::fabric::port {
    explicit adapter(mock_fabric& owner) : owner(owner), index(owner.adapters.size()) {
      owner.adapters.push_back(this);
      facts = {.dialect = "mock",
               .summary = "mock",
               .address = std::to_string(index),
               .max_immediate = 80,
               .max_joined = 6000,
               .max_transfer = 1 << 20,
               .max_written_now = 100};
    }
    ~adapter() override { owner.adapters[index] = nullptr; }

    const detail::fabric::port_traits& traits() const override { return facts; }

    detail::fabric::outcome<std::unique_ptr<detail::fabric::peer>>
    connect(std::string_view address) override {
      auto made = std::make_unique<mock_peer>(*this, std::stoul(std::string{address}));
      last_peer = made.get();
      return made;
    }

    detail::fabric::outcome<std::unique_ptr<detail::registration>>
    register_memory(std::span<std::byte> memory, detail::fabric::use) override {
      const bool is_large = memory.size() > detail::fabric::largest_message;
      if (is_large && pins_little)
        return tl::unexpected<std::string>{"over the limit"};
      large_registrations += is_large ? 1 : 0;
      return std::make_unique<region>(owner, memory);
    }

    detail::fabric::outcome<std::unique_ptr<detail::fabric::allocation>>
    allocate(std::size_t size) override {
      std::vector<region::cache_line> lines(size / 64 + 1);
      auto made =
          std::make_unique<region>(owner, std::as_writable_bytes(std::span{lines}).first(size));
      made->allocated = std::move(lines);
      ++allocations;
      return made;
    }

    /// Picks among the oldest few.
    std::span<const event> poll() override {
      owner.land_some_bytes();
      batch.clear();
      texts.clear();
      while (!stalled && !queue.empty() && batch.size() < 8) {
        const auto next = queue.begin() + owner.dice_() % std::min<std::size_t>(queue.size(), 4);
        const auto happen = std::move(next->second);
        queue.erase(next);
        batch.push_back(happen());
      }
      return batch;
    }

    bool arm() override { return queue.empty(); }
    std::string last_failure() const override { return "the mock refuses"; }

    event say(event::type kind, std::string text, detail::fabric::request_context* op = nullptr) {
      return {kind, std::as_bytes(std::span{texts.emplace_back(std::move(text))}), op};
    }

    void report(event::type kind, const std::string& text) {
      queue.emplace_back(nullptr, [this, kind, text] { return say(kind, text); });
    }

    mock_fabric& owner;
    std::size_t index;
    detail::fabric::port_traits facts;
    std::deque<std::pair<const void*, std::function<event()>>> queue;
    std::vector<event> batch;
    std::deque<std::string> texts;
    std::string last_message;
    const detail::fabric::peer* last_peer = nullptr;
    int messages = 0;
    std::size_t longest_message = 0;
    int joined = 0;
    int allocations = 0;
    std::size_t bytes_read = 0;
    int large_registrations = 0;
    bool pins_little = false;
    bool stalled = false;
    /// Its operations complete with an error.
    bool failing = false;
    /// This many of the next messages to it are reported as lost.
    int to_lose = 0;
  };

  struct mock_peer final : detail::fabric::peer {
    using status = detail::send_status;
    using request_context = detail::fabric::request_context;

    mock_peer(adapter& own, std::size_t far) : own(own), far(far) {}
    ~mock_peer() override {
      std::erase_if(own.queue, [this](const auto& each) { return each.first == this; });
    }

    bool send_now(detail::byte_view message) override {
      return !own.failing && !refuses() && (deliver(message), true);
    }

    status send(detail::byte_view message, const detail::registration* local,
                request_context& op) override {
      return post(message, local, op, [this, message] { return deliver(message), true; });
    }

    status send_joined(detail::byte_view head, detail::byte_view body,
                       request_context& op) override {
      std::vector message(head.begin(), head.end());
      message.insert(message.end(), body.begin(), body.end());
      ++own.joined;
      return message.size() > own.facts.max_joined
                 ? status::failed
                 : post(op, [this, message] { return deliver(message), true; });
    }

    detail::fabric::outcome<std::unique_ptr<detail::imported_memory>>
    import(detail::byte_view descriptor) override {
      auto made = std::make_unique<remote>();
      if (descriptor.size() != sizeof made->key)
        return tl::unexpected<std::string>{"no key"};
      std::memcpy(&made->key, descriptor.data(), sizeof made->key);
      return made;
    }

    status read(const detail::imported_memory& from, std::uint64_t offset,
                std::span<std::byte> into, const detail::registration* local,
                request_context& op) override {
      return post(into, local, op, [this, &from, offset, into] {
        const std::byte* const place = find(from);
        own.bytes_read += into.size();
        return place != nullptr && std::memcpy(into.data(), place + offset, into.size());
      });
    }

    status write(const detail::imported_memory& to, std::uint64_t offset, detail::byte_view from,
                 const detail::registration* local, request_context& op) override {
      return post(from, local, op, [this, &to, offset, from] {
        std::byte* const place = find(to);
        return place != nullptr && std::memcpy(place + offset, from.data(), from.size());
      });
    }

    bool write_now(const detail::imported_memory& to, std::uint64_t offset,
                   detail::byte_view from) override {
      if (own.failing || refuses() || from.size() > own.facts.max_written_now)
        return false;
      auto& on_the_way = own.owner.on_the_way_;
      for (const std::byte each : from)
        on_the_way.push_back({static_cast<const remote&>(to).key, offset++, each});
      std::shuffle(on_the_way.end() - std::ssize(from), on_the_way.end(), own.owner.dice_);
      return true;
    }

    bool refuses() const { return own.owner.dice_() % 8 == 0; }

    std::byte* find(const detail::imported_memory& memory) const {
      const auto found = own.owner.regions_.find(static_cast<const remote&>(memory).key);
      return found != own.owner.regions_.end() ? found->second.data() : nullptr;
    }

    status post(detail::byte_view bytes, const detail::registration* local, request_context& op,
                const std::function<bool()>& work) {
      if (local == nullptr)
        return status::failed;
      const auto covered = own.owner.regions_.at(static_cast<const region*>(local)->key);
      if (bytes.data() < covered.data() || &bytes.back() > &covered.back())
        return status::failed;
      return post(op, work);
    }

    status post(request_context& op, const std::function<bool()>& work) {
      if (refuses())
        return status::no_resource;
      own.queue.emplace_back(this, [this, &op, work] {
        return !own.failing && work() ? own.say(event::type::finished, "", &op)
                                      : own.say(event::type::failed, "the mock has failed", &op);
      });
      return status::posted;
    }

    void deliver(detail::byte_view message) const {
      adapter* const to = own.owner.adapters[far];
      const std::string copy{reinterpret_cast<const char*>(message.data()), message.size()};
      if (to != nullptr && to->to_lose-- > 0)
        to->report(event::type::lost, "the mock has lost a message");
      else if (to != nullptr)
        to->report(event::type::message, to->last_message = copy);
      if (to == nullptr)
        return;
      ++to->messages;
      to->longest_message = std::max(to->longest_message, copy.size());
    }

    adapter& own;
    std::size_t far;
  };

private:
  struct written_byte {
    std::uint64_t key;
    std::uint64_t offset;
    std::byte value;
  };

  void land_some_bytes() {
    for (auto left = holds_writes || on_the_way_.empty() ? 0 : dice_() % 100;
         left != 0 && !on_the_way_.empty(); --left, on_the_way_.pop_front())
      if (const auto to = regions_.find(on_the_way_.front().key); to != regions_.end())
        to->second[on_the_way_.front().offset] = on_the_way_.front().value;
  }

  std::deque<written_byte> on_the_way_;
  std::mt19937 dice_{1};
  std::uint64_t last_key_ = 0;
  std::map<std::uint64_t, std::span<std::byte>> regions_;
};

} // namespace tutti::test
