#pragma once

#include "apps/cli/process/line_forwarder.hpp"
#include "apps/cli/ranks/rank_spawner.hpp"

#include <optional>

namespace tutti::cli {

/// Forwards what the ranks write to our standard streams, and their events to the trace file.
class job_output {
public:
  explicit job_output(const job& what);

  /// Opens the trace file. Call it before any rank starts.
  result<void> open();

  /// Starts the forwarders' threads. Call it once all ranks have started.
  result<void> start();

  void add(int rank, rank_output pipes);

  /// The forwarder for standard error.
  line_forwarder& errors() { return err_; }

  /// Forwards what the pipes hold by now, and then `last_message`. Call it once.
  void finish(std::string last_message);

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
