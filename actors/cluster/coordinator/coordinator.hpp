#pragma once

#include "actors/cluster/coordinator/service_table.hpp"

#include <tutti/membership.hpp>

#include <list>
#include <memory>

namespace tutti::detail {

/// Decides which member owns each shard and each name. The oldest member of the view runs it. It
/// keeps nothing that it could not learn anew: it begins by asking every member what that has, and
/// decides nothing while one has yet to answer.
class coordinator {
public:
  /// `send` reaches a member's agent, once that has been found.
  coordinator(process_id self, std::uint64_t epoch, service_table::sender send)
      : self_(self), epoch_(epoch), send_(std::move(send)) {}

  std::uint64_t epoch() const { return epoch_; }

  /// Returns the members that are new, and so must be sent a `prepare`.
  std::vector<process_id> on_view(const membership_view& view);

  void on_note(note news);

  /// Acts on all that it has heard since the last call.
  void decide();

private:
  void forget(process_id gone);

  // These return false if the question has to wait for another member.
  bool answer_declaration(const note& declared);
  bool answer_about_name(const note& asked);

  service_table* table_for(const note& declared);

  const process_id self_;
  const std::uint64_t epoch_;
  service_table::sender send_;
  situation now_;
  std::set<process_id> members_;
  /// The members of the first view that have not said `ready`.
  std::set<process_id> unheard_;
  std::map<std::string, std::unique_ptr<service_table>> tables_;
  /// The names of the tables that have something to decide.
  std::set<std::string> stirred_;
  bool all_stirred_ = false;
  /// Who has published each name.
  std::map<std::string, process_id> holders_;
  std::list<note> unanswered_;
};

} // namespace tutti::detail
