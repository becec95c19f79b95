#pragma once

#include "collectives/providers/offload/offload_provider.hpp"
#include "collectives/providers/offload/signature_check.hpp"
#include "runtime/base/clock.hpp"
#include "runtime/settings/config.hpp"

#include <condition_variable>
#include <mutex>

namespace tutti::detail {

/// The thread that opens and closes an offload group, since both block. In between, the poller uses
/// the group. The thread touches nothing of the node, so nothing has to wait for it.
class offload_session final : offload_exchange {
public:
  using bytes = provider::bytes;

  /// What the thread asks of the poller next.
  struct setup_request {
    enum class kind : std::uint8_t { allgather, ready, failed };

    kind what;
    bytes ours;
    collective_set serves;
    std::string failure;
    /// Which part of the library serves what.
    std::string layers;
  };

  /// The only memory of a lane that the library sees, since a call cannot be taken back from it.
  struct workspace {
    std::array<std::uint64_t, signature_check::word_count> words{};
    std::unique_ptr<std::byte[]> data;
  };

  /// Until the session is closed, the thread writes to the eventfd `wake_fd` for each request.
  offload_session(offload_params params, const config& values, int wake_fd);

  static result<void> launch(std::shared_ptr<offload_session> session, offload_opener open);

  std::optional<setup_request> take_request();
  void answer(bytes all);

  // The poller may use these two from the request `ready` until `close`.
  offload_group& group() { return *group_; }
  workspace& memory(int team) { return memory_[team]; }

  /// Unless `orderly`, the group is never destroyed, since it may have calls pending and destroying
  /// it would wait for peers.
  void close(bool orderly);

private:
  bool start(byte_view ours, std::span<std::byte> all) override;
  offload_state test() override;

  /// Returns whether the group is gone.
  bool run(const offload_opener& open);
  offload_result<setup_request> set_up(const offload_opener& open);
  offload_result<void> meet();
  offload_result<void> try_out(int team);
  bool make_request(setup_request next);
  bool closed_within(duration time);

  offload_params params_;
  duration trial_limit_;
  int wake_fd_;
  std::array<workspace, lane_count> memory_;
  std::unique_ptr<offload_group> group_;
  std::span<std::byte> gathered_;
  /// Whether the group has communicated with its peers.
  bool used_ = false;

  /// Guards what follows.
  std::mutex lock_;
  std::condition_variable changed_;
  std::optional<setup_request> request_;
  std::optional<bytes> answer_;
  bool closed_ = false;
  bool orderly_ = false;
};

} // namespace tutti::detail
