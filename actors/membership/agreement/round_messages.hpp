#pragma once

#include "actors/membership/failure_detection/complaint.hpp"
#include "transports/directory/directory.hpp"

#include <algorithm>
#include <span>

// The three messages of a round. A leader's `proposal` spreads over the overlay, the `reply`s are
// merged on their way back, and if a majority has consented, a `grant` follows.

namespace tutti::detail {

/// A bit for each rank, in the words that go on the wire.
struct rank_set {
  static constexpr std::size_t most_words = most_ranks / 64 + 1;

  bool contains(process_id who) const {
    return word_of(who) < words.size() && (words[word_of(who)] & bit_of(who)) != 0;
  }

  void insert(process_id who) {
    words.resize(std::max(words.size(), word_of(who) + 1));
    words[word_of(who)] |= bit_of(who);
  }

  void erase(process_id who) {
    if (word_of(who) < words.size())
      words[word_of(who)] &= ~bit_of(who);
  }

  void merge(const rank_set& other) {
    words.resize(std::max(words.size(), other.words.size()));
    for (std::size_t i = 0; i < other.words.size(); ++i)
      words[i] |= other.words[i];
  }

  void subtract(const rank_set& other) {
    for (std::size_t i = 0; i < std::min(words.size(), other.words.size()); ++i)
      words[i] &= ~other.words[i];
  }

  bool empty() const {
    return std::ranges::all_of(words, [](std::uint64_t each) { return each == 0; });
  }

  std::vector<std::uint64_t> words;

private:
  static std::size_t word_of(process_id who) { return index_of(who) / 64; }
  static std::uint64_t bit_of(process_id who) { return std::uint64_t{1} << index_of(who) % 64; }
};

struct round_id {
  process_id leader{};
  std::uint32_t serial = 0;

  friend bool operator==(const round_id&, const round_id&) = default;
};

/// Of two leaders, members follow the one with the lesser claim.
struct claim {
  /// 0 if it has just had a majority.
  std::uint32_t unconfirmed = 1;
  /// See `electorate::doubts`.
  std::uint32_t doubts = 0;
  std::uint32_t rank = 0;

  friend auto operator<=>(const claim&, const claim&) = default;
};

struct proposal {
  static constexpr std::size_t most_removals = 1024;
  static constexpr std::size_t most_disputes = 16;

  round_id id;
  claim strength;
  /// The leader's beat, from which all members derive this round's times.
  std::int64_t beat_ns = 0;
  /// Those who have replied lately. Only they may take a lease from this round.
  rank_set present;
  /// Members whose leases have run out.
  std::vector<process_id> removals;
  /// Connections that were complained of, whose ends the witnesses are to ping.
  std::vector<link_ends> disputes;
};

struct reply {
  static constexpr std::size_t most_complaints = 64;
  static constexpr std::size_t most_named = 512;

  /// Each proposal gets one `declined` or `first`. Any number of `further` may accompany a `first`.
  enum class part : std::uint8_t { declined, first, further };

  round_id id;
  part which = part::further;
  /// Whether `ranks` consent. If not, they have only shown that they are alive.
  std::uint8_t consent = 0;
  rank_set ranks;
  std::vector<complaint> complaints;
  /// Members that a debugger holds, as seen from their hosts.
  std::vector<process_id> held;
  /// Members whose removal a voter has consented to, and that it will never support again.
  std::vector<process_id> barred;

  /// Adds another reply to the same round. What exceeds the limits is reported in a later round.
  void merge(const reply& other);
};

struct grant {
  /// What a leader has found. It may find more as late replies come.
  struct findings {
    /// The directory that all who consented had. A view of 0 says that it changed meanwhile.
    directory::version agreed{0, 0};
    /// A broken link whose `from` has to go, or two `stranger`s.
    link_ends loser{stranger, stranger};
    /// Whether a majority consented. Where none is needed, a round is granted without.
    std::uint8_t majority = 0;
    /// Whether every member that may hold a lease has `agreed`.
    std::uint8_t settled = 0;
    /// Whether the leader knows who is quiesced.
    std::uint8_t informed = 0;
    std::array<std::uint8_t, 5> unused{};

    friend bool operator==(const findings&, const findings&) = default;
  };

  round_id id;
  /// How long the lease lasts from the moment at which the receiver sent its `first` reply.
  std::int64_t lease_ns = 0;
  findings found;
};

template <class Message>
std::string encode_round(const Message& message);

/// Nothing unless `bytes` are one message, whose counts and times are all in range.
template <class Message>
std::optional<Message> decode_round(std::span<const std::byte> bytes);

} // namespace tutti::detail
