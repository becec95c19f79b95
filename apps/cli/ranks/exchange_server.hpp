#pragma once

#include "apps/cli/ranks/rank_sockets.hpp"

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

namespace tutti::cli {

/// The launcher's side of `launcher_protocol.hpp`: collects an address record from every rank and
/// hands all of them to each, any number of times. It never blocks.
class exchange_server {
public:
  explicit exchange_server(int size);
  exchange_server(const exchange_server&) = delete;

  /// Opens a socket for a new process of `rank`, and returns the end that it inherits. The first
  /// processes come in rank order.
  result<detail::unique_fd> connect(int rank);

  /// Notes that `rank` has exited for good, after which no exchange can succeed.
  void rank_exited(int rank);

  rank_sockets& sockets() { return sockets_; }

  void watch(event_loop& loop);
  void serve(const event_loop& loop);

private:
  struct member {
    /// Open while the rank waits in an exchange.
    detail::unique_fd stream;
    std::uint32_t step = 0;
    std::string record;
    /// Whether `record` is the one with which the rank's process entered the job.
    bool joined = false;
    /// Whether the process was restarted or expelled, and has yet to enter a job again.
    bool restarted = false;
    bool exited = false;
    std::size_t stream_slot = event_loop::unwatched;
  };

  /// An answer that is being written to a rank.
  struct delivery {
    detail::unique_fd stream;
    std::shared_ptr<const std::string> answer;
    std::size_t sent = 0;
  };

  void handle_request(int rank, std::string_view packet, detail::unique_fd stream);
  void answer_exchange(bool timed_out);
  void refuse(const std::vector<int>& waiting, const std::vector<int>& blamed,
              const char* description);
  void deliver();

  std::shared_ptr<const std::string> list_records(auto wanted, std::uint64_t number = 0) const;

  std::vector<int> ranks_where(auto holds) const;

  int size_;
  std::string secret_;
  std::vector<member> members_;
  std::vector<delivery> deliveries_;
  rank_sockets sockets_;
};

} // namespace tutti::cli
