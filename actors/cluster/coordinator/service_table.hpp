#pragma once

#include "actors/cluster/common/note.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <functional>
#include <set>

namespace tutti::detail {

/// What the coordinator's decisions depend on.
struct situation {
  std::uint64_t view = 0;
  std::set<process_id> draining;
  /// False once the coordinator is about to leave, which would lose what a move hands over.
  bool may_move = true;
};

/// The coordinator's record of one name of a singleton, of entities or of a topic. Its users are
/// the members that have declared that name.
class service_table {
public:
  using sender = std::function<void(process_id to, note what)>;

  service_table(std::string name, definition agreed, sender send)
      : name_(std::move(name)), defined_(std::move(agreed)), send_(std::move(send)) {}
  virtual ~service_table() = default;

  const definition& defined() const { return defined_; }

  /// Why a member with that definition cannot take part, or an empty string.
  std::string conflict_with(const definition& other) const {
    if (other.kind != defined_.kind)
      return fmt::format("the job has that name for {}", in_words(defined_.kind));
    // A newer build may take more messages, so either interface may be a part of the other.
    if (other.interface.empty() != defined_.interface.empty() ||
        !(is_within(other) || std::ranges::includes(defined_.interface, other.interface)))
      return fmt::format("the job has that name {}, but the handle is {}",
                         in_words(defined_.interface), in_words(other.interface));
    if (other.shards != 0 && other.shards != defined_.shards)
      return fmt::format("the job has that name with {} shards, and not {}", defined_.shards,
                         other.shards);
    return {};
  }

  void on_declared(const note& declared) {
    if (declared.defined.shards != 0 && is_within(declared.defined))
      defined_.interface = declared.defined.interface;
    add_user(declared);
  }

  /// Returns whether any user is left.
  virtual bool remove_user(process_id gone) = 0;

  virtual void on_note(const note& news) = 0;

  /// Acts on all that it has heard since the last call.
  virtual void decide(const situation& now) = 0;

  /// Whether nothing is moving, and that member has nothing left that could move.
  virtual bool is_drained(process_id /*member*/, const std::set<process_id>& /*draining*/) const {
    return true;
  }

protected:
  const std::string name_;
  definition defined_;
  const sender send_;

private:
  virtual void add_user(const note& declared) = 0;

  bool is_within(const definition& other) const {
    return std::ranges::includes(other.interface, defined_.interface);
  }
};

} // namespace tutti::detail
