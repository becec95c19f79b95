#pragma once

#include "runtime/base/clock.hpp"
#include "runtime/base/failure.hpp"
#include "transports/interface/native_access.hpp"

#include <functional>
#include <map>

namespace tutti::detail::sim {

/// All the memory that the nodes of a simulated network have registered.
class registry final : public memory_domain {
public:
  result<std::unique_ptr<registration>> register_memory(std::span<std::byte> memory) override {
    memories_[++last_] = memory;
    return std::make_unique<entry>(*this, last_);
  }

  /// Empty once the registration has gone.
  std::span<std::byte> find(std::uint64_t number) const {
    const auto found = memories_.find(number);
    return found != memories_.end() ? found->second : std::span<std::byte>{};
  }

private:
  struct entry final : registration {
    entry(registry& of, std::uint64_t given) : owner(of), number(given) {}
    ~entry() override { owner.memories_.erase(number); }
    byte_view descriptor() const override { return bytes_of(number); }

    registry& owner;
    std::uint64_t number;
  };

  std::map<std::uint64_t, std::span<std::byte>> memories_;
  std::uint64_t last_ = 0;
};

/// One channel's reads and writes of that memory. Each happens all at once, when it is due.
class adapter final : public native_access {
public:
  /// Says when a transfer that starts now is due, or nothing to refuse it.
  using scheduler = std::function<std::optional<time_point>()>;

  adapter(registry& all, scheduler due) : all_(all), due_(std::move(due)) {}

  memory_domain& domain() override { return all_; }
  std::size_t max_transfer() const override { return 64 << 10; }

  result<std::unique_ptr<imported_memory>> import(byte_view descriptor) override {
    auto made = std::make_unique<imported>();
    if (descriptor.size() != sizeof made->number)
      return failure(errc::protocol_error, "import memory", "the descriptor has the wrong size");
    std::memcpy(&made->number, descriptor.data(), descriptor.size());
    return made;
  }

  send_status write(imported_memory& to, std::uint64_t offset, byte_view from,
                    transfer_sink& sink) override {
    return start({&to, offset, from, {}, &sink});
  }

  send_status read(imported_memory& from, std::uint64_t offset, std::span<std::byte> into,
                   transfer_sink& sink) override {
    return start({&from, offset, {}, into, &sink});
  }

  void abandon() override { transfers_.clear(); }

  bool poll(time_point now) {
    int done = 0;
    for (; done < frames_per_poll && !transfers_.empty() && transfers_.begin()->first <= now;
         ++done)
      finish(transfers_.extract(transfers_.begin()).mapped());
    return done > 0;
  }

private:
  struct imported final : imported_memory {
    std::uint64_t number = 0;
  };

  struct transfer {
    imported_memory* remote;
    std::uint64_t offset;
    /// One of the two is empty.
    byte_view from;
    std::span<std::byte> into;
    transfer_sink* sink;
  };

  send_status start(const transfer& wanted) {
    const auto due = due_();
    if (!due)
      return send_status::no_resource;
    transfers_.emplace(*due, wanted);
    return send_status::posted;
  }

  void finish(const transfer& due) const {
    const auto memory = all_.find(static_cast<imported&>(*due.remote).number);
    const auto size = due.from.size() + due.into.size();
    if (due.offset > memory.size() || size > memory.size() - due.offset)
      return due.sink->on_transferred("remote access error");
    copy_bytes(memory.data() + due.offset, due.from.data(), due.from.size());
    copy_bytes(due.into.data(), memory.data() + due.offset, due.into.size());
    due.sink->on_transferred({});
  }

  registry& all_;
  scheduler due_;
  std::multimap<time_point, transfer> transfers_;
};

} // namespace tutti::detail::sim
