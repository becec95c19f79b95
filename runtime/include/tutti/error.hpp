#pragma once

#include <tutti/types.hpp>

#include <tl/expected.hpp>

#include <iosfwd>
#include <memory>
#include <optional>
#include <string>

namespace tutti {

/// The kinds of failure. Later versions may add more.
enum class errc : std::uint8_t {
  invalid_argument = 1, ///< The call itself is wrong, such as a rank out of range.
  invalid_setting,      ///< An unknown name or a bad value, in code, a variable or a file.
  system_error,         ///< The operating system refused something.
  start_failed,         ///< The ranks of the job did not all meet.
  unreachable,          ///< No transport led to the peer.
  incompatible,         ///< The peer's version or protocol settings differ from ours.
  protocol_error,       ///< The peer sent something that makes no sense.
  peer_died,            ///< The connection ended without a goodbye, or the peer fell silent.
  peer_left,            ///< The peer stopped its node.
  peer_gave_up,         ///< The peer's half of a transfer timed out or was dropped.
  truncated,            ///< The message is larger than the buffer, which holds its first part.
  unknown_handler,      ///< The peer has no handler for an active message.
  mismatch,             ///< Ranks disagree about a collective.
  cancelled,            ///< The operation was cancelled, or its node stopped first.
  timed_out,            ///< The deadline passed.
  stopped,              ///< The operation was posted to a node that has stopped.
  would_deadlock,       ///< A blocking call was made inside a callback.
  not_found,            ///< No actor, or type of actor, has that name.
  wrong_interface,      ///< The actor does not have the interface that was asked for.
  bad_type,             ///< A message holds a type that cannot be sent, or that the peer lacks.
  overflow,             ///< Sends to a remote actor have exceeded `actor_budget`.
  actor_exited,         ///< The remote actor has ended.
  expelled,             ///< This process was declared dead, or has lost the majority.
  revoked,              ///< The communicator was revoked.
  out_of_bounds,        ///< A one-sided access reaches beyond its window.
  withdrawn,            ///< The window's key was withdrawn, or never named a window.
  out_of_resources,     ///< This process lacks descriptors, memory or another named resource.
};

/// What failed, why, and which rank it concerns. Immutable and cheap to copy.
class error {
public:
  /// Makes an error. Control characters in the texts are replaced by visible escapes.
  error(errc code, std::string operation, std::string cause, std::optional<rank> peer = {});

  /// The kind of failure, for a program to act on.
  errc code() const;

  /// What was being done, such as "receive from rank 3 (host b)".
  const std::string& operation() const;

  /// Why it failed, such as "peer died".
  const std::string& cause() const;

  /// The rank that the failure concerns, if there is one.
  std::optional<rank> peer() const;

  /// The operation and the cause as one line.
  std::string message() const;

private:
  struct data;
  std::shared_ptr<const data> data_;
};

/// Writes the error's `message()`.
std::ostream& operator<<(std::ostream& out, const error& what);

/// A value, or the error that took its place. For an error, `value()` throws a
/// `tl::bad_expected_access<tutti::error>`, whose `what()` is the error's message.
template <class T>
using result = tl::expected<T, error>;

} // namespace tutti

/// \cond
// Doxygen cannot place a specialisation of another library's template.
template <>
class tl::bad_expected_access<tutti::error> : public std::exception {
public:
  explicit bad_expected_access(tutti::error why) : why_(std::move(why)), text_(why_.message()) {}

  const char* what() const noexcept override { return text_.c_str(); }
  const tutti::error& error() const { return why_; }

private:
  tutti::error why_;
  std::string text_;
};
/// \endcond
