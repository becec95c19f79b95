#pragma once

#include "actors/messaging/endpoint.hpp"
#include "actors/remote/packet.hpp"
#include "fuzz/fuzz.hpp"
#include "support/sim_cluster.hpp"
#include "transports/interface/direct_path.hpp"

#include <deque>

namespace tutti::fuzz {

/// A real node whose only peer, rank 1, says back to it what it has said. That is a valid
/// conversation in nearly every protocol, and its user may tamper with each frame on the way.
class mirror {
public:
  /// Which transport the channel behaves like.
  enum class likeness : std::uint8_t { fabric, tcp, shm };

  struct utterance {
    detail::frame_header header;
    std::vector<std::byte> payload;
    /// Then the tag is the key, and the word the offset.
    bool is_put = false;
  };

  explicit mirror(likeness kind, const detail::config& values = test::tiny_pool())
      : cluster(2, {}, values) {
    constexpr detail::process_id peer{1};
    cluster.network().cut(detail::process_id{0}, peer);
    cluster.core(0).endpoints().find_or_open(peer)->connect(
        std::make_unique<mirror_channel>(*this, kind));
    cluster.core(0).loop().settle(false);
  }

  tutti::node& node() { return cluster.node(0); }
  const communicator& world() const { return cluster[0]; }

  void hear(const utterance& next) {
    tell([&](detail::channel_sink& sink) {
      if (next.is_put)
        land(next, sink);
      else if (next.payload.size() <= channel_->limits().max_packed)
        sink.on_frame({next.header, next.payload, leases_});
    });
    require(leases_ == 0, "no frame is kept past its step");
  }

  /// Says back the oldest `count` frames, or until the node has no more to say.
  void reflect(std::size_t count = 1000) {
    for (; count > 0 && speaks(); --count)
      hear(take());
  }

  /// Whether the node has said something, or does within the few steps that its callbacks take.
  bool speaks() {
    for (int steps = 0; steps < 4 && said.empty(); ++steps)
      cluster.step();
    return !said.empty();
  }

  utterance take() {
    utterance next = std::move(said.front());
    said.pop_front();
    if (!next.is_put && kind_of(next.header) == detail::frame_kind::letter)
      turn_around(next);
    return next;
  }

  void set_full(bool full) {
    if (std::exchange(full_, full) && !full)
      tell([](detail::channel_sink& sink) { sink.on_room(); });
  }

  void hang_up() {
    tell([](detail::channel_sink& sink) { sink.on_closed("connection closed"); });
    closed_ = true;
  }

  /// What the node has said and the peer has yet to say back.
  std::deque<utterance> said;
  detail::single_copy_state claims{};
  bool copies_fail = false;

private:
  class mirror_channel final : public detail::channel, detail::direct_path {
  public:
    mirror_channel(mirror& owner, likeness kind)
        : channel({.transport = "mirror",
                   .max_packed = kind == likeness::tcp ? 64U << 10 : 16U << 10,
                   .max_put = kind == likeness::tcp ? 16U << 10 : 0,
                   .max_continued = kind == likeness::fabric ? 64U << 10 : 0}),
          owner_(owner), shares_memory_(kind == likeness::shm) {
      owner.channel_ = this;
    }
    ~mirror_channel() override { owner_.channel_ = nullptr; }

    using channel::sink;

    detail::send_status send_short(const detail::frame_header& header,
                                   detail::byte_view payload) override {
      return send_packed(header, payload.size(), detail::copy_of(payload));
    }

    detail::send_status send_packed(const detail::frame_header& header, std::size_t size,
                                    packer pack) override {
      require(size <= limits().max_packed, "a frame is within the channel's limit");
      if (owner_.full_)
        return detail::send_status::no_resource;
      pack(owner_.said.emplace_back(utterance{header, std::vector<std::byte>(size)}).payload);
      return detail::send_status::done;
    }

    detail::send_status send_continuation(const detail::frame_header& header,
                                          detail::byte_view payload) override {
      return send_short(header, payload);
    }

    detail::send_status put(detail::region_key key, std::uint64_t offset,
                            detail::byte_view data) override {
      const auto status =
          send_short({.tag = static_cast<std::uint64_t>(key), .word = offset}, data);
      if (status == detail::send_status::done)
        owner_.said.back().is_put = true;
      return status;
    }

    void expose(const detail::exposed_region& region) override { exposed[region.key] = &region; }
    void conceal(detail::region_key key) override { exposed.erase(key); }
    direct_path* direct() override { return shares_memory_ ? this : nullptr; }

    bool usable() const override { return true; }
    bool read(std::uint64_t, std::span<std::byte> into) override {
      std::memset(into.data(), 1, into.size());
      return !owner_.copies_fail;
    }
    bool write(detail::write_gate&, std::uint64_t, detail::byte_view from) override {
      touch(from);
      return !owner_.copies_fail;
    }
    bool peer_is_writing(const detail::write_gate&) const override { return false; }
    detail::single_copy_state& inbound() override { return owner_.claims; }
    detail::single_copy_state& outbound() override { return owner_.claims; }

    std::map<detail::region_key, const detail::exposed_region*> exposed;

  private:
    mirror& owner_;
    bool shares_memory_;
  };

  /// Swaps "my actor" and "your actor", or the node would only ever hear of its own.
  void turn_around(utterance& letter) {
    using namespace detail;
    const auto ours = static_cast<std::uint64_t>(origin_of(node_of(node().system())).value());
    auto& body = letter.payload;
    for (std::size_t at = 0; at + sizeof ours <= body.size(); ++at) {
      std::uint64_t word = 0;
      std::memcpy(&word, &body[at], sizeof word);
      if ((word | 1) == (ours | 1))
        body[at] ^= std::byte{1};
    }
    const auto form = form_of(letter.header);
    if (const auto parts = form.full ? packet_view::of(form, body) : std::nullopt)
      for (std::size_t at = 0; at < parts->actors.size(); at += sizeof(named_actor))
        body[parts->message.size() + at + offsetof(named_actor, home)] ^= std::byte{1};
  }

  void tell(detail::function_ref<void(detail::channel_sink&)> news) {
    if (channel_ != nullptr && !closed_) {
      news(channel_->sink());
      cluster.core(0).loop().settle(false);
    }
    cluster.step();
  }

  // The bounds are the transport's to check.
  void land(const utterance& put, detail::channel_sink& sink) {
    const auto found = channel_->exposed.find(detail::region_key{put.header.tag});
    if (found == channel_->exposed.end() ||
        !detail::byte_range{put.header.word, put.payload.size()}.within(
            found->second->memory.size()))
      return;
    std::ranges::copy(put.payload, found->second->memory.data() + put.header.word);
    sink.on_landed(found->first, put.payload.size());
  }

  mirror_channel* channel_ = nullptr;
  int leases_ = 0;
  bool full_ = false;
  bool closed_ = false;

public:
  /// Comes last, as its end still uses the rest.
  test::sim_cluster cluster;
};

} // namespace tutti::fuzz
