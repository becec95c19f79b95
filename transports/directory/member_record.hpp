#pragma once

#include "runtime/base/clock.hpp"
#include "runtime/base/process_id.hpp"

#include <optional>
#include <string>
#include <string_view>

namespace tutti::detail {

/// Processes that share a kernel and a network namespace are on one host. Its ID is the same in all
/// processes.
enum class host_id : std::uint64_t {};

host_id host_id_of(std::string_view identity);

/// `left` and `died` are final: whichever is heard of first stays.
enum class member_state : std::uint8_t { alive, left, died };

/// All that is known about one process, as processes tell it to each other.
struct record {
  static constexpr std::size_t longest_name = 255;
  static constexpr std::size_t longest_address_record = 8192;

  process_id id{};
  host_id host{};
  std::string host_name;
  /// The addresses of its transports, as the directory encodes them.
  std::string address_record;
  member_state state = member_state::alive;
  /// How often it has quiesced or resumed. Odd while it is quiesced.
  std::uint32_t turns = 0;
  /// How long it may stay quiesced.
  duration leave{};
  /// Its process ID on its host, or 0.
  std::uint32_t pid = 0;
  /// The number of the view that it was admitted to. 0 for those that started the job.
  std::uint32_t admitted_in = 0;
  /// Whether its death is only the outcome of a vote, so that it may in fact still run.
  bool voted_out = false;

  bool asleep() const { return state == member_state::alive && turns % 2 == 1; }

  std::string encode() const;

  /// Takes a record off the front of `bytes`. Nothing if they do not begin with one.
  static std::optional<record> take(std::string_view& bytes);
};

} // namespace tutti::detail
