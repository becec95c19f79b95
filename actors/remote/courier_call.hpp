#pragma once

#include "actors/core/operation.hpp"

namespace tutti::detail {

class courier;
class mail_room;

/// An operation that the courier keeps. The hooks run in its handlers.
struct courier_call : operation {
  courier_call(courier& mail, process_id peer, std::string text);

  std::string describe() const final { return what; }

  virtual void begin(mail_room& room) = 0;

  /// Its deadline has passed. Returns true if it has succeeded with what it has.
  virtual bool make_do(mail_room&) { return false; }

  /// It is about to end early.
  virtual void withdraw(mail_room&) {}

  std::string what;
};

} // namespace tutti::detail
