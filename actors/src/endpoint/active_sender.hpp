#pragma once

#include "endpoint/ledger.hpp"

namespace tutti::detail {

/// The active messages to one peer. They need no credit, as the peer stores none, and each ends
/// when the peer has said whether it has the handler.
class active_sender {
public:
  active_sender(outbox& wire, ledger& book) : wire_(wire), book_(book) {}

  void start(operation& op) { unsent_.push_back(op); }

  bool idle() const { return unsent_.empty(); }

  /// Sends a few, and returns whether more could follow at once.
  bool pump();

  void on_done(std::uint64_t number);
  void on_refused(std::uint64_t number);

  void interrupt(operation& op, interruption why);
  void fail_all(const fault& why);

  void for_each(function_ref<void(operation&)> visit) {
    for (auto* list : {&unanswered_, &unsent_})
      for (operation& op : *list)
        visit(op);
  }

  std::uint64_t sent() const { return sent_; }

private:
  outbox& wire_;
  ledger& book_;
  linked_list<operation> unsent_;
  linked_list<operation> unanswered_;
  std::uint64_t sent_ = 0;
};

} // namespace tutti::detail
