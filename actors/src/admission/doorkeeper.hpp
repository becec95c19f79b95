#pragma once

#include "addresses.hpp"
#include "node_core.hpp"
#include "parley.hpp"

#include <list>

namespace tutti::detail {

/// Answers the processes that want to join the running job. That of the coordinator lets them in,
/// and the others refer them to it. It also answers `tutti top` and `tutti dump`. It lives until
/// the node has stopped.
class doorkeeper {
public:
  explicit doorkeeper(node_core& node);

  /// Takes the line of a stranger that has proved the secret.
  void take(std::unique_ptr<channel> line);

  /// Lets the process's owner in, as long as the node runs. See `owners_pass`.
  void leave_pass(const credentials& self);

  /// The directory has changed.
  void on_news();

private:
  using place = std::list<std::shared_ptr<parley>>::iterator;

  /// The last process of a rank that was let in here.
  struct admitted {
    std::uint64_t ticket = 0;
    process_id id = stranger;
  };

  bool on_duty() const;
  parley& talk_over(std::unique_ptr<channel> line);
  admission::message answer(const admission::application& asked);
  std::optional<admission::refusal> objection_to(const admission::application& asked) const;
  std::size_t free_rank() const;
  admission::welcome welcome_for(process_id newcomer) const;
  std::vector<record> contacts() const;
  void summon();

  node_core& node_;
  std::list<std::shared_ptr<parley>> talks_;
  std::map<std::size_t, admitted> admitted_;
  unique_fd pass_;
  std::optional<resolver> home_;
  timer next_summons_{[this] { summon(); }};
};

} // namespace tutti::detail
