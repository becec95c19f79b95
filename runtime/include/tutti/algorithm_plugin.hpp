#pragma once

#include <tutti/plugin.hpp>

#include <cstdint>
#include <span>
#include <string_view>

/// \file
/// The interface of a plug-in with collective algorithms. An algorithm moves no data. It writes
/// down one rank's sends, receives, reductions and copies, which Tutti then runs for each fragment.

namespace tutti::plugin {

/// Some bytes of a call's buffers or of scratch memory, named without their address.
struct piece {
  /// Tutti's name for the buffer.
  std::uint64_t buffer = 0;
  /// Where the bytes start in that buffer.
  std::uint64_t offset = 0;
  /// How many there are.
  std::uint64_t size = 0;

  /// `length` of these bytes, after the first `start`.
  piece slice(std::uint64_t start, std::uint64_t length) const {
    return {buffer, offset + start, length};
  }
};

/// One fragment of a call, as one rank sees it. An algorithm must depend on nothing else.
struct call_shape {
  /// The rank that the schedule is for.
  int self = 0;
  /// How many ranks take part.
  int ranks = 1;
  /// The root, if the collective has one.
  int root = 0;
  /// The bytes of the data, or of one rank's part where it has parts.
  std::uint64_t size = 0;
  /// A reduction must get whole elements.
  std::uint64_t element_size = 1;
};

/// Takes one rank's tasks in order. A task waits only for the earlier ones that write what it
/// touches, or read what it writes. The nth send to a rank meets that rank's nth receive.
class schedule_writer {
public:
  virtual ~schedule_writer() = default;

  /// `part` is a rank if that buffer has a part for each, and otherwise 0. In a call in place, the
  /// two may be the same memory. A broadcast has only an output.
  virtual piece input(int part) = 0;
  /// The same of the output.
  virtual piece output(int part) = 0;

  /// Fresh memory for `count` times the size of the data.
  virtual piece scratch(int count) = 0;

  /// Sends a piece to the rank `to`.
  virtual void send(int to, piece from) = 0;
  /// Fills a piece from the rank `from`.
  virtual void receive(int from, piece to) = 0;
  /// Sets `to` to `left` combined with `right`, by the call's reducer.
  virtual void reduce(piece to, piece left, piece right) = 0;
  /// Copies between two pieces of one size.
  virtual void copy(piece to, piece from) = 0;
};

/// An algorithm for one collective.
struct algorithm {
  /// As in the setting `algorithms`: any from "broadcast" to "reduce_scatter".
  std::string_view collective;
  /// Writes one rank's tasks.
  void (*write)(const call_shape& call, schedule_writer& plan);
  /// A rank asks for at most `scratch + scratch_per_rank * ranks` times the size as scratch.
  int scratch = 0;
  /// See `scratch`.
  int scratch_per_rank = 0;
};

/// The table that a plug-in with algorithms gives to TUTTI_PLUGIN.
struct algorithms {
  /// See `stamp::kind`.
  static constexpr const char* kind = "algorithms";
  /// See `stamp::revision`.
  static constexpr int revision = 1;

  /// At most one for each collective.
  std::span<const algorithm> offered;
};

} // namespace tutti::plugin
