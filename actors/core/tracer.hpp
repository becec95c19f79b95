#pragma once

#include "runtime/settings/config.hpp"
#include "transports/directory/directory.hpp"

namespace tutti::detail {

/// Writes one poller's events to the pipe of `tutti run --trace` or to a file, a line of JSON each,
/// in the format that `docs/operations/inspecting.md` describes. It needs the progress lock.
class tracer {
public:
  static constexpr int format_version = 1;

  /// Checks the setting `trace_fd`. If that is off and `trace` names a file, it opens that and sets
  /// `trace_fd` to the result, which must live until the tracers have been made.
  static result<unique_fd> find_output(config& values);

  /// Null if tracing is off.
  static std::unique_ptr<tracer> open(const config& values, poller& loop, const directory& peers,
                                      process_id self, std::size_t poller_index);

  tracer(unique_fd output, poller& loop, process_id self, std::size_t poller_index);
  ~tracer() { flush(); }

  /// The time, on a scale that all hosts share as far as their clocks agree.
  duration now() const { return loop_.now().time_since_epoch() + shift_; }

  /// One end of an arrow.
  struct arrow_end {
    bool outgoing;
    process_id peer;
    /// Counts the arrows between the two in this direction.
    std::uint64_t number;
    duration when;
  };

  // Names need no escaping, and `details` are the members of a JSON object.

  void arrow(const arrow_end& end, std::string_view name, std::string_view details);

  /// Spans with different `subject`s may overlap.
  void begin_span(const void* subject, std::string_view name, std::string_view details);
  void end_span(const void* subject, std::string_view name);

  void flush();

private:
  void add(char phase, std::string_view name, duration when, std::string_view rest);
  bool write(std::string_view lines);

  unique_fd output_;
  poller& loop_;
  process_id self_;
  std::size_t poller_index_;
  duration shift_ = duration::max();
  /// The JSON members that name the process and the poller.
  std::string place_;
  std::string line_;
  std::string unwritten_;
  /// Whether to say so if writing fails. The launcher does that for its own file.
  bool reports_failure_ = false;
  /// Events that could not be written, since the last "events lost".
  std::uint64_t lost_ = 0;
  timer flush_due_{[this] { flush(); }};
};

} // namespace tutti::detail
