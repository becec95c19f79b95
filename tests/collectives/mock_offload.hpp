#pragma once

#include "collectives/providers/offload/offload_provider.hpp"

#include <atomic>
#include <deque>
#include <map>
#include <mutex>
#include <ranges>

namespace tutti::test {

/// Stands in for a library, to test the provider's own logic. Like UCC it takes a team's calls in
/// order, and cannot drop one. It adds in another order on each rank.
class mock_offload : public std::enable_shared_from_this<mock_offload> {
public:
  /// What goes wrong at the leader of the host `faulty`, or on all if that is negative.
  enum class fault { none, at_once, after_meeting, strays, in_trial, no_reduce, no_broadcast };

  explicit mock_offload(fault what = fault::none, int faulty = -1) : what_(what), faulty_(faulty) {}

  detail::offload_opener opener() {
    return
        [self = shared_from_this()](detail::offload_params params, detail::offload_exchange& with) {
          return self->open(params, with);
        };
  }

  /// Takes effect on the calls that are pending, too.
  void fail_at(int host) {
    const std::lock_guard guard{lock_};
    failing_ = host;
  }

  /// Nothing ends on that host meanwhile.
  void stall_at(int host) {
    const std::lock_guard guard{lock_};
    stalled_ = host;
  }

  /// Writes over the memory of every call that has not ended. Returns how many there were.
  int scribble() {
    const std::lock_guard guard{lock_};
    int found = 0;
    for (const part& each : parts_)
      if (!each.ended) {
        std::ranges::fill(each.call.data, std::byte{0x5c});
        ++found;
      }
    return found;
  }

  std::atomic<int> groups = 0;

private:
  using opened = detail::offload_result<std::unique_ptr<detail::offload_group>>;

  /// One rank's part in a call.
  struct part {
    detail::offload_call call;
    std::vector<std::byte> input;
    int number;
    bool ended = false;
  };

  struct group final : detail::offload_group {
    group(std::shared_ptr<mock_offload> of, detail::offload_params at)
        : all(std::move(of)), params(at) {
      ++all->groups;
    }
    ~group() override { --all->groups; }

    std::optional<std::string> layer_for(detail::collective_kind kind) override {
      using enum detail::collective_kind;
      const bool lacks = kind != allreduce &&
                         all->has(kind == reduce ? fault::no_reduce : fault::no_broadcast, params);
      return lacks ? std::nullopt : std::optional<std::string>{"mock"};
    }

    detail::offload_result<request*> post(const detail::offload_call& call) override {
      const std::lock_guard guard{all->lock_};
      part& made = all->parts_.emplace_back(
          part{call, {call.data.begin(), call.data.end()}, posted.at(call.team)++});
      all->calls_[{call.team, made.number}][params.self] = &made;
      return reinterpret_cast<request*>(&made);
    }

    detail::offload_result<bool> test(request& pending) override {
      return all->test(reinterpret_cast<part&>(pending), params);
    }

    void progress() override {}

    std::shared_ptr<mock_offload> all;
    detail::offload_params params;
    std::array<int, 2> posted{};
  };

  bool has(fault what, detail::offload_params params) const {
    return what == what_ && (faulty_ < 0 || faulty_ == params.self);
  }

  opened open(detail::offload_params params, detail::offload_exchange& with) {
    const tl::unexpected<std::string> refusal{"as planned"};
    if (has(fault::at_once, params))
      return refusal;
    const std::vector<int> ours(has(fault::strays, params) ? 2 : 1, params.self);
    std::vector<int> all(ours.size() * params.ranks);
    auto state = with.start(std::as_bytes(std::span{ours}), std::as_writable_bytes(std::span{all}))
                     ? detail::offload_state::pending
                     : detail::offload_state::failed;
    while (state == detail::offload_state::pending)
      state = with.test();
    if (state == detail::offload_state::failed || has(fault::after_meeting, params) ||
        !std::ranges::equal(all, std::views::iota(0, params.ranks)))
      return refusal;
    return std::make_unique<group>(shared_from_this(), params);
  }

  detail::offload_result<bool> test(part& ours, detail::offload_params params) {
    const std::lock_guard guard{lock_};
    const auto& [team, kind, data, root, reducer, type, element] = ours.call;
    const auto& parts = calls_[{team, ours.number}];
    if (failing_ == params.self || has(fault::in_trial, params))
      return tl::unexpected<std::string>{"as planned"};
    if (std::ssize(parts) < params.ranks || stalled_ == params.self)
      return false;
    for (const auto& [rank, each] : parts)
      if (each->input.size() != data.size())
        return tl::unexpected<std::string>{"truncated"};
    if (kind == detail::collective_kind::broadcast)
      std::ranges::copy(parts.at(root)->input, data.begin());
    else
      for (int step = 1; step < params.ranks; ++step)
        detail::reduction{reducer, type}(
            data.data(), data.data(), parts.at((params.self + step) % params.ranks)->input.data(),
            data.size());
    return ours.ended = true;
  }

  const fault what_;
  const int faulty_;
  std::mutex lock_;
  std::deque<part> parts_;
  /// By team and number, and then by rank.
  std::map<std::pair<int, int>, std::map<int, part*>> calls_;
  int failing_ = -1;
  int stalled_ = -1;
};

} // namespace tutti::test
