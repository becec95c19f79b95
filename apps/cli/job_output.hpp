#pragma once

#include "apps/cli/line_forwarder.hpp"
#include "apps/cli/spawner.hpp"

#include <optional>

namespace tutti::cli {

/// Takes what the ranks write to our standard streams, and to the file of the trace.
class job_output {
public:
  explicit job_output(const job& what);

  /// Before any rank starts.
  result<void> open();

  /// Once they have all started, since it makes threads.
  result<void> start();

  void add(int rank, rank_output pipes);

  /// The forwarder for standard error.
  line_forwarder& errors() { return err_; }

  /// Forwards what the pipes hold by now, and then `last_words`. Call it once.
  void finish(std::string last_words);

  /// Becomes readable when `done` may have changed, and must then be read.
  int event() const { return event_.get(); }
  bool done() const { return out_.done() && err_.done() && (!trace_ || trace_->done()); }

  /// Once done: whether all was written, or its reader has left.
  result<void> close();

private:
  bool write_to_trace(std::string_view text) const;

  const job& job_;
  detail::unique_fd event_;
  detail::unique_fd trace_file_;
  line_forwarder out_;
  line_forwarder err_;
  std::optional<line_forwarder> trace_;
};

} // namespace tutti::cli
