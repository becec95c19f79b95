#pragma once

#include "actors/caf/own_system.hpp"
#include "actors/node/poller_assembly.hpp"
#include "rails/wires.hpp"
#include "support/checks.hpp"

#include <tutti/communicator.hpp>

namespace tutti::test {

/// Short, to keep the steps few. A silent rail is then given up after about an eighth of it.
inline constexpr detail::duration liveness = 320ms;

/// Two real nodes over `wires`, stepped on this thread.
class two_hosts {
public:
  explicit two_hosts(wires links, detail::config values = {}, std::string_view homes = "ab")
      : net(std::move(links)) {
    values.liveness_timeout = liveness;
    const auto system = detail::make_actor_system();
    std::array<detail::poller_assembly::parts, 2> both;
    detail::directory peers;
    for (const int i : {0, 1}) {
      both[i] = {values,
                 system,
                 detail::progress_engine::make(time_, {}).value(),
                 {{.from = detail::process_at(i)}, "secret"}};
      both[i].transports.push_back(net.open(*both[i].progress->loop, i));
      const std::string home{homes[i]};
      peers.add_initial_rank(detail::host_id_of(home), home,
                             detail::directory::address_record(both[i].transports));
    }
    for (auto& parts : both) {
      parts.peers = peers;
      nodes_.emplace_back(std::make_shared<detail::poller_assembly>(std::move(parts)));
      worlds_.push_back(communicator::world(nodes_.back()));
    }
  }

  ~two_hosts() {
    frozen = {};
    for (const int i : {0, 1})
      core(i).begin_stop();
    for (int steps = 0; !core(0).stopped() || !core(1).stopped(); ++steps)
      step(steps < 1000 ? 1ms : 1s);
  }

  const communicator& operator[](int index) const { return worlds_[index]; }
  detail::poller_assembly& core(int index) { return *detail::poller_assembly::of(nodes_[index]); }
  tutti::node& node(int index) { return nodes_[index]; }
  detail::time_point now() const { return time_.now(); }

  void step(detail::duration elapsed = 100us) {
    time_.advance(elapsed);
    for (const int i : {0, 1}) {
      if (frozen[i])
        continue;
      core(i).loop().check_events_soon();
      core(i).threads().try_step();
    }
  }

  void pass(detail::duration time) {
    for (const auto end = now() + time; now() < end;)
      step(500us);
  }

  /// One that hangs would hang its destructor too, so that aborts.
  template <class T>
  result<T> finish(request<T>&& pending) {
    for (const auto limit = now() + 10s; !pending.ended(); step()) {
      if (now() > limit) {
        ADD_FAILURE() << "a request hangs";
        std::abort();
      }
    }
    return pending.wait();
  }

  /// Whether both come to have that many rails, well within the longest rest between two dials.
  testing::AssertionResult reach_rails(std::uint64_t count) {
    for (const auto limit = now() + 4 * liveness; now() < limit; step(500us))
      if (rails_at(0) == count && rails_at(1) == count)
        return testing::AssertionSuccess();
    return testing::AssertionFailure() << "they have " << rails_at(0) << " and " << rails_at(1);
  }

  std::uint64_t rails_at(int index) {
    auto* line = core(index).endpoint_actor(detail::process_at(1 - index));
    return line != nullptr ? std::get<std::uint64_t>(line->state().at("rails")) : 0;
  }

  wires net;
  std::array<bool, 2> frozen{};

private:
  detail::manual_clock time_;
  std::vector<tutti::node> nodes_;
  std::vector<communicator> worlds_;
};

} // namespace tutti::test
