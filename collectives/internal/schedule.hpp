#pragma once

#include <tutti/types.hpp>

#include <initializer_list>
#include <optional>
#include <vector>

namespace tutti::detail {

/// One rank's part in a collective, as a graph of tasks. It names no memory, so it can be reused.
/// Between two ranks, sends meet receives in the order in which they start.
class schedule {
public:
  enum class area : std::uint8_t { input, output, scratch };

  struct place {
    area in = area::output;
    std::uint64_t offset = 0;
  };

  enum class action : std::uint8_t { send, receive, reduce, copy };

  using task_id = std::uint32_t;

  /// Tasks that must end first. Empty entries are passed over.
  using after = std::initializer_list<std::optional<task_id>>;

  struct task {
    action what;
    rank peer;
    std::uint64_t size;
    place to;
    place from;
    /// The right operand of a reduction.
    place with;
    std::uint32_t dependencies = 0;
    std::vector<task_id> successors;
  };

  task_id send(rank to, place from, std::uint64_t size, after earlier = {}) {
    return add({.what = action::send, .peer = to, .size = size, .from = from}, earlier);
  }

  task_id receive(rank from, place to, std::uint64_t size, after earlier = {}) {
    return add({.what = action::receive, .peer = from, .size = size, .to = to}, earlier);
  }

  task_id reduce(place to, place left, place right, std::uint64_t size, after earlier) {
    return add({.what = action::reduce, .size = size, .to = to, .from = left, .with = right},
               earlier);
  }

  task_id copy(place to, place from, std::uint64_t size) {
    return add({.what = action::copy, .size = size, .to = to, .from = from}, {});
  }

  place reserve_scratch(std::uint64_t size) {
    const place reserved{area::scratch, scratch_size_};
    scratch_size_ += size;
    return reserved;
  }

  const std::vector<task>& tasks() const { return tasks_; }
  std::uint64_t scratch_size() const { return scratch_size_; }

private:
  task_id add(task made, after earlier) {
    const auto id = static_cast<task_id>(tasks_.size());
    for (const auto& each : earlier) {
      if (each) {
        tasks_[*each].successors.push_back(id);
        ++made.dependencies;
      }
    }
    tasks_.push_back(std::move(made));
    return id;
  }

  std::vector<task> tasks_;
  std::uint64_t scratch_size_ = 0;
};

} // namespace tutti::detail
