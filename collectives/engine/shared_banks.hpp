#pragma once

#include "actors/core/node_context.hpp"
#include "collectives/engine/segment_layout.hpp"

#include <list>

namespace tutti::detail {

/// This node's banks in an *arena*, which is memory that it shares with other processes of its
/// host. The node takes sets of banks from the arena as it needs them, and lends them to the lanes
/// of memory stages. So its memory follows the calls under way, and not its communicators.
///
/// Nobody returns a set. It is free once all ranks of the lane are done with it, which they say in
/// their slots.
class shared_banks {
  struct owned_set;

public:
  /// What the holders of an arena must agree on.
  struct identity {
    std::uint64_t id;
    /// How many processes it was made for. Others may come, but it is mapped in pieces for so many.
    std::uint64_t ranks;

    friend bool operator==(const identity&, const identity&) = default;
  };

  /// The ranks of a lane. A set that they may still use keeps this after the stage has gone.
  struct readers {
    struct rank {
      process_id id;
      const std::atomic<std::uint64_t>* idle_at;
    };
    std::shared_ptr<std::byte> segment;
    std::vector<rank> ranks;
  };

  class loan {
  public:
    loan() = default;
    explicit loan(owned_set& set) : set_(&set), returns_(set.returns) {}

    /// False once the node has taken the set back.
    bool lasts() const { return set_ != nullptr && set_->returns == returns_; }

    /// Keeps the set at least until all ranks have been idle after so many fragments.
    void extend(std::uint64_t until) const { set_->used_until = until; }

    bank_set_number number() const { return set_->number; }
    std::byte* start() const { return set_->memory.data(); }

  private:
    owned_set* set_ = nullptr;
    std::uint64_t returns_ = 0;
  };

  static result<std::shared_ptr<shared_banks>> open(node_context& node, identity name,
                                                    std::shared_ptr<growing_memory> arena);

  shared_banks(node_context& node, identity name, std::shared_ptr<growing_memory> arena,
               std::shared_ptr<std::byte> header);
  shared_banks(const shared_banks&) = delete;
  shared_banks& operator=(const shared_banks&) = delete;
  ~shared_banks();

  const identity& name() const { return name_; }
  const std::shared_ptr<growing_memory>& arena() const { return arena_; }

  /// Whether a new communicator with so many ranks on this host should use this arena.
  bool suits(std::size_t ranks) const;

  /// How many sets are lent, and so may have pages.
  std::size_t sets_lent() const { return lent_.size(); }

  /// It may start a timer.
  result<loan> lend(std::shared_ptr<const readers> to, std::uint64_t until);

  /// Where a set of any process lies here.
  result<std::span<std::byte>> locate(bank_set_number number);

private:
  /// A node takes more sets than this only while its others are all in use.
  static constexpr std::size_t usual_sets = 4;

  struct owned_set {
    bank_set_number number;
    std::span<std::byte> memory;
    std::shared_ptr<const readers> lent_to;
    std::uint64_t used_until = 0;
    std::uint64_t used_at_last_look = 0;
    std::uint64_t returns = 0;
  };

  std::atomic<std::uint32_t>& sets_taken() const {
    return *reinterpret_cast<std::atomic<std::uint32_t>*>(header_.get());
  }

  result<std::byte*> map_piece(std::size_t index);
  bool take_back_one();
  result<void> add_to_lent();
  bool is_done_with(const owned_set& lent) const;
  void free_idle_sets();

  node_context& node_;
  identity name_;
  std::shared_ptr<growing_memory> arena_;
  std::shared_ptr<std::byte> header_;
  std::size_t set_size_;
  std::size_t sets_per_piece_ = usual_sets * name_.ranks;
  /// Null where a piece has not been needed.
  std::vector<std::shared_ptr<std::byte>> pieces_;
  /// The one that was lent or looked at longest ago comes first.
  std::list<owned_set> lent_;
  /// These have no pages.
  std::list<owned_set> spare_;
  duration idle_time_ = std::chrono::milliseconds{250};
  timer next_look_{[this] { free_idle_sets(); }};
};

} // namespace tutti::detail
