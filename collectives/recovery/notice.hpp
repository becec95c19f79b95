#pragma once

#include "actors/core/envelope.hpp"
#include "collectives/engine/call_id.hpp"
#include "collectives/engine/signature.hpp"

#include <tutti/error.hpp>

#include <variant>
#include <vector>

// A notice is a control message between the ranks of a communicator. It travels as one tagged
// message of the control class, with context 0 and tag 0, to the peer's communicator manager.
//
// Its bytes are `to`, `from`, the body's place in `notice::body` as one byte, and the body's fields
// in the order in which they are declared. Numbers are little-endian and have the size of their
// type; a bool is a byte that is 0 or 1. A list or a text is a 32-bit count and then its elements.
// Nothing is padded, and nothing follows.

namespace tutti::detail {

/// A rank's number in an agreement. Of two groups, the one whose first process has the lower ID
/// comes first, so these numbers are the same on every rank.
using voter_id = std::uint32_t;

/// What ranks bring to an agreement, alone or merged, and what comes of it.
struct agreement_value {
  enum purpose : std::uint8_t { to_agree = 1, to_shrink = 2 };

  struct offer {
    voter_id by = 0;
    context_id context{};

    friend auto operator<=>(const offer&, const offer&) = default;
  };

  /// Has both bits if some ranks called `agree` and others `shrink`.
  std::uint8_t purposes = 0;
  /// The AND of each group's flags.
  std::array<std::uint64_t, 2> flags{~std::uint64_t{0}, ~std::uint64_t{0}};
  /// The voters that do not count, sorted.
  std::vector<voter_id> absent;
  /// For a shrink: the new communicator's contexts, sorted by voter.
  std::vector<offer> offers;

  friend bool operator==(const agreement_value&, const agreement_value&) = default;
};

/// One message of an agreement. `consensus.hpp` tells what the steps mean.
struct vote {
  enum class step : std::uint8_t { hello, report, proposal, consent, decided };

  step what{};
  /// Agreements with the same key, or with none, are numbered from 0.
  call_id series;
  std::uint32_t number = 0;
  /// The voters that the sender knows to have gone, sorted.
  std::vector<voter_id> gone;
  /// Empty except in a report or a proposal.
  agreement_value value;

  friend bool operator==(const vote&, const vote&) = default;
};

struct notice {
  static constexpr std::size_t longest_cause = 1024;
  static constexpr std::size_t most_awaited = 128;
  static constexpr std::size_t most_marks = 16;
  /// Enough for a shrink of the largest job.
  static constexpr std::size_t largest = 1 << 20;

  /// The collectives have ended for good.
  struct failure {
    errc code;
    process_id culprit;
    std::string cause;
  };

  /// Asks what the receiver has done about a call that has stalled at the sender.
  struct question {
    call_id name;
  };

  struct answer {
    enum class call_state : std::uint8_t { not_called, called, running, forgotten };

    call_id name;
    call_state state;
    signature agreed;
    /// The processes that hold up the call at the sender.
    std::vector<process_id> awaited;
    /// Of a running call with a key. See `wait_cycles`.
    std::vector<std::uint64_t> marks;
  };

  /// A rank has gone, so rank 0 must not wait for all to leave the providers.
  struct skip_teardown {};

  /// The sender has freed the communicator, or takes no more part in it.
  struct departure {};

  struct revocation {
    process_id by;
    /// Whether the sender wants a revocation back, and later a departure.
    bool wants_reply;
  };

  // The next three are for `communicator::of`, and are addressed by their key.

  /// The sender has called, and has set aside the context `from`.
  struct registration {
    std::uint32_t key;
    /// A hash of the list of processes.
    std::uint64_t digest;
    /// Whether the sender has waited for a second, and wants a refusal if its call must fail.
    bool insists;
  };

  /// From the leader, once all have registered.
  struct context_list {
    std::uint32_t key;
    std::uint64_t digest;
    /// In the list's order.
    std::vector<context_id> contexts;
  };

  struct refusal {
    std::uint32_t key;
    failure why;
  };

  /// The sender wants to hear when we abstain or depart.
  struct subscription {};

  struct abstention {
    /// False once the sender takes part again.
    bool holds;
  };

  using body = std::variant<failure, question, answer, skip_teardown, departure, revocation, vote,
                            registration, context_list, refusal, subscription, abstention>;

  /// Whether the sender waits for us, and so must hear it if we have departed.
  bool wants_reply() const {
    const auto* revoking = std::get_if<revocation>(&text);
    return revoking != nullptr
               ? revoking->wants_reply
               : std::holds_alternative<question>(text) || std::holds_alternative<vote>(text) ||
                     std::holds_alternative<subscription>(text);
  }

  /// The receiver's and the sender's numbers for the communicator.
  context_id to{};
  context_id from{};
  body text;
};

std::vector<std::byte> encode(const notice& plain);

/// Nothing unless the bytes are exactly one notice, with every enum, count and order as it must be.
std::optional<notice> parse_notice(std::span<const std::byte> bytes);

} // namespace tutti::detail
