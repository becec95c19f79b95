#include "transports/ring/self_channel.hpp"

#include "runtime/base/pointer_map.hpp"
#include "transports/ring/ring.hpp"

namespace tutti::detail {

namespace {

constexpr channel_limits self_limits{
    .transport = "self", .max_packed = ring::max_payload, .max_put = 256 << 10};

/// A ring with both ends in this process, so messages to oneself need no path of their own.
class self_channel final : public channel, source {
public:
  explicit self_channel(poller& owner) : channel(self_limits), owner_(owner) { owner_.add(*this); }
  ~self_channel() override { owner_.remove(*this); }

  send_status send_short(const frame_header& header, byte_view payload) override {
    return note(writer_.write_short(header, payload));
  }

  send_status send_packed(const frame_header& header, std::size_t size, packer pack) override {
    return note(writer_.write(header, size, pack));
  }

  send_status put(region_key key, std::uint64_t offset, byte_view data) override {
    if (const exposed_region* const target = exposed_.find(key))
      copy_bytes(target->memory.data() + offset, data.data(), data.size());
    // Even a dropped put is reported, since the endpoint compares what it has sent and received.
    landed_.emplace_back(key, data.size());
    return note(true);
  }

  void expose(const exposed_region& region) override { exposed_.try_insert(region.key, &region); }
  void conceal(region_key key) override { exposed_.take(key); }

private:
  send_status note(bool written) {
    blocked_ |= !written;
    if (written)
      owner_.note_local_work();
    return written ? send_status::done : send_status::no_resource;
  }

  bool poll() override {
    const bool unblocked = reader_.return_credit() && std::exchange(blocked_, false);
    if (unblocked)
      sink().on_room();
    if (!has_arrivals())
      return unblocked;
    owner_.note_local_work();
    for (const auto& [key, size] : landed_)
      sink().on_landed(key, size);
    landed_.clear();
    return reader_.read([this](frame&& arrived) { sink().on_frame(std::move(arrived)); });
  }

  bool has_arrivals() const { return reader_.has_frame() || !landed_.empty(); }
  bool arm() override { return !has_arrivals() && !(blocked_ && reader_.owes_credit()); }

  poller& owner_;
  std::unique_ptr<ring> ring_ = std::make_unique<ring>();
  ring_writer writer_{*ring_};
  ring_reader reader_{*ring_};
  bool blocked_ = false;
  pointer_map<region_key, const exposed_region> exposed_;
  /// The puts since the last poll.
  std::vector<std::pair<region_key, std::size_t>> landed_;
};

} // namespace

std::unique_ptr<channel> open_self_channel(poller& owner) {
  return std::make_unique<self_channel>(owner);
}

} // namespace tutti::detail
