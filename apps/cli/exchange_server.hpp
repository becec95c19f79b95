#pragma once

#include "apps/cli/node_links.hpp"

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include <poll.h>

namespace tutti::cli {

/// The launcher's side of `launcher_protocol.hpp`: collects a card from every rank and hands all
/// of them to each, any number of times. It never blocks.
class exchange_server {
public:
  explicit exchange_server(int size);

  /// Opens a socket for a new process of `rank`, and returns the end that it inherits. The first
  /// processes come in rank order.
  result<detail::unique_fd> connect(int rank);

  /// From now on no exchange can succeed.
  void rank_exited(int rank);

  /// Takes in all that `rank` has sent, which is due before its exit is judged.
  void catch_up(int rank);

  /// The running nodes of the ranks that are our own children.
  node_links& links() { return links_; }

  /// Appends the descriptors to wait for.
  void watch(std::vector<pollfd>& watched) const;

  /// Does all that can be done, given the results for what `watch` appended.
  void serve(const pollfd* results);

private:
  struct member {
    detail::unique_fd socket;
    /// Open while the rank waits in an exchange.
    detail::unique_fd stream;
    std::uint32_t step = 0;
    std::string card;
    /// Whether `card` is the one with which its process entered the job.
    bool joined = false;
    /// Whether its process is not the first or was expelled, and has yet to enter a job.
    bool restarted = false;
    bool exited = false;
  };

  struct delivery {
    detail::unique_fd stream;
    std::shared_ptr<const std::string> answer;
    std::size_t sent = 0;
  };

  bool receive(int rank);
  void heed(int rank, std::string_view packet, detail::unique_fd stream);
  void conclude(bool timed_out);
  void refuse(const std::vector<int>& waiting, const std::vector<int>& blamed, const char* deed);
  void deliver();

  template <class Predicate>
  std::shared_ptr<const std::string> list_cards(Predicate wanted, std::uint64_t number = 0) const;

  template <class Predicate>
  std::vector<int> ranks_where(Predicate holds) const;

  int size_;
  std::string secret_;
  std::vector<member> members_;
  std::vector<delivery> deliveries_;
  node_links links_;
};

} // namespace tutti::cli
