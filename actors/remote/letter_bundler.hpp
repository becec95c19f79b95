#pragma once

#include "actors/messaging/endpoint.hpp"
#include "actors/messaging/endpoint_table.hpp"
#include "actors/remote/wire.hpp"
#include "runtime/base/byte_io.hpp"

namespace tutti::detail {

/// Posts the letters for one peer to its endpoint, and has those of a burst share frames. The first
/// few after each step of the poller leave at once. Later ones wait until their bundle is full, or
/// for the next step. It needs the progress lock.
class letter_bundler {
public:
  letter_bundler(poller& loop, endpoint_table& endpoints, process_id peer)
      : loop_(loop), endpoints_(endpoints), peer_(peer) {}

  void send(endpoint& target, std::unique_ptr<letter> next) {
    if (std::exchange(last_step_, loop_.steps()) != loop_.steps())
      in_burst_ = 0;
    if (++in_burst_ <= letters_before_bundling || next->body.size() > largest_bundled) {
      if (open_) [[unlikely]]
        flush();
      return target.post<endpoint::send_letter>(std::move(next));
    }
    if (!open_) {
      open_ = make_control_letter(letter_kind::bundle, 0, 0);
      open_->header.traffic = 1;
      open_->body.reserve(full_size + largest_bundled + sizeof(frame_header) + sizeof(size_type));
      loop_.defer(flush_due_);
    }
    open_->append(next->header);
    open_->append(static_cast<size_type>(next->body.size()));
    open_->append_bytes(next->bytes());
    if (++open_->header.word == most_letters || open_->body.size() >= full_size)
      flush();
  }

  void flush() {
    flush_due_.unlink();
    auto full = std::move(open_);
    if (endpoint* target = full ? endpoints_.find(peer_) : nullptr)
      target->post<endpoint::send_letter>(std::move(full));
  }

  /// Whether the body of a bundle is well formed, and `test(header, body)` holds for each letter.
  static bool all_of(byte_view bundle, auto test) {
    for (byte_reader in{bundle}; !in.rest.empty();) {
      frame_header header;
      size_type size = 0;
      if (!in.plain(header) || !in.plain(size) || size > in.rest.size() ||
          !test(header, bundle.last(in.rest.size()).first(size)))
        return false;
      in.rest.remove_prefix(size);
    }
    return true;
  }

private:
  using size_type = std::uint32_t;

  static constexpr std::size_t letters_before_bundling = 8;
  // The receiver should be at work while the next bundle fills.
  static constexpr std::size_t most_letters = 16;
  static constexpr std::size_t full_size = 3 << 10;
  static constexpr std::size_t largest_bundled = 512;

  poller& loop_;
  endpoint_table& endpoints_;
  process_id peer_;
  std::uint64_t last_step_ = 0;
  std::size_t in_burst_ = 0;
  std::unique_ptr<letter> open_;
  deferred_task flush_due_{[this] { flush(); }};
};

} // namespace tutti::detail
