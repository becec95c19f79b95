#include "actors/cluster/topics/topic_hub.hpp"

#include "actors/caf/function_actors.hpp"

#include <charconv>

namespace tutti::detail {

namespace {

constexpr std::size_t widest_window = 1024;

/// A gap of unknown size makes the sum unknown.
void widen(std::optional<std::uint64_t>& gap, std::uint64_t dropped) {
  gap = !gap ? dropped : *gap == 0 || dropped == 0 ? 0 : *gap + dropped;
}

} // namespace

// -- Subscribers ---------------------------------------------------------------------------------

std::optional<fault> topic_hub::add(const actor_ptr& actor, when_slow policy,
                                    std::size_t most_unconsumed) {
  if (auto why = cannot_offer(context_->remote().context(), actor))
    return why;
  if (most_unconsumed < 2)
    return fault{errc::invalid_argument, "the limit of unconsumed messages must be at least 2"};
  lock held{mutex_};
  const auto known = std::ranges::find(all_, actor, &subscriber::actor);
  subscriber& added =
      known != all_.end() ? **known : *all_.emplace_back(std::make_unique<subscriber>());
  added.actor = actor;
  added.policy = policy;
  // The marks on its earlier messages follow the window, so that stays as it is.
  if (added.window == 0)
    added.window = std::min(std::bit_floor(most_unconsumed / 2), widest_window);
  added.most_queued = most_unconsumed - std::min(added.window, most_unconsumed - 1);
  count_ = all_.size();
  const bool is_new = watched_.insert(actor->id()).second;
  held.unlock();
  if (is_new)
    actor->get()->attach_functor(
        [context = context_, weak = caf::weak_actor_ptr{ctrl()}, id = actor->id()] {
          context->later([weak, id] {
            if (const actor_ptr hub = weak.lock()) {
              of(hub).remove(id);
              const lock again{of(hub).mutex_};
              of(hub).watched_.erase(id);
            }
          });
        });
  return std::nullopt;
}

void topic_hub::remove(caf::actor_id id) {
  lock held{mutex_};
  for (const auto& each : all_)
    if (each->actor->id() == id)
      any_removed_ = each->is_removed = true;
  sweep(held);
}

void topic_hub::remove_all(bool tell_them) {
  lock held{mutex_};
  for (const auto& each : all_) {
    if (tell_them)
      tell(*each, each->queue.size(), true);
    any_removed_ = each->is_removed = true;
  }
  sweep(held);
}

/// Lets go of the mutex, since dropping a handle may run users' code.
void topic_hub::sweep(lock& held) {
  if (!std::exchange(any_removed_, false))
    return;
  std::vector<std::unique_ptr<subscriber>> gone;
  for (auto& each : all_) {
    if (each->is_removed) {
      is_full_ -= each->is_full ? 1 : 0;
      gone.push_back(std::move(each));
    }
  }
  std::erase(all_, nullptr);
  count_ = all_.size();
  held.unlock();
  on_demand_();
}

demand topic_hub::wanted() const {
  const lock held{mutex_};
  if (std::ranges::count(all_, when_slow::hold_back, &subscriber::policy) != 0)
    return demand::lossless;
  return all_.empty() ? demand::none : demand::lossy;
}

// -- Messages ------------------------------------------------------------------------------------

void topic_hub::take_keyed(std::string_view key, caf::mailbox_element_ptr element) {
  const caf::message contents = separate_contents(*element);
  if (contents.empty())
    return;
  std::shared_ptr<caf::mailbox_element> credit;
  lock held{mutex_};
  if (std::uint64_t dropped = 0; std::from_chars(key.begin(), key.end(), dropped).ec == std::errc{})
    add_gap(dropped);
  message_copies copies{contents, all_.size()};
  for (const auto& each : all_) {
    if (each->is_removed)
      continue;
    if (each->queue.empty() && each->delivered - each->seen->consumed < each->window) [[likely]] {
      deliver(*each, copies, std::exchange(each->gap, std::nullopt));
      continue;
    }
    const bool holds = each->policy == when_slow::hold_back;
    if (holds && !credit)
      credit = std::exchange(element, nullptr);
    queue_for(*each, {contents, holds ? credit : nullptr, std::exchange(each->gap, std::nullopt)});
  }
  sweep(held);
}

void topic_hub::note_gap(std::uint64_t dropped) {
  lock held{mutex_};
  add_gap(dropped);
  for (const auto& each : all_)
    pump(*each);
  sweep(held);
}

// A publisher drops nothing once it knows of a subscriber that holds it back. So what it has
// dropped is from before that subscription.
void topic_hub::add_gap(std::uint64_t dropped) {
  dropped_ += dropped;
  for (const auto& each : all_) {
    if (each->policy == when_slow::remove && dropped != 0) {
      tell(*each, dropped + each->queue.size(), true);
      any_removed_ = each->is_removed = true;
    } else if (each->policy != when_slow::hold_back) {
      widen(each->gap, dropped);
    }
  }
}

void topic_hub::queue_for(subscriber& to, queued next) {
  to.queue.push_back(std::move(next));
  pump(to);
  if (to.queue.size() <= to.most_queued || to.policy == when_slow::hold_back)
    return;
  if (to.policy == when_slow::remove) {
    dropped_ += to.queue.size();
    tell(to, to.queue.size(), true);
    any_removed_ = to.is_removed = true;
    return;
  }
  const auto earlier = to.queue.front().gap;
  to.queue.pop_front();
  ++dropped_;
  widen(to.queue.front().gap, 1);
  if (earlier)
    widen(to.queue.front().gap, *earlier);
}

void topic_hub::pump(subscriber& to) {
  if (to.is_removed)
    return;
  // The subscriber counts first and then reads this flag, so one of us sees the other.
  to.seen->wakes_hub = !to.queue.empty();
  for (; !to.queue.empty() && to.delivered - to.seen->consumed < to.window; to.queue.pop_front()) {
    message_copies one{to.queue.front().contents, 1};
    deliver(to, one, to.queue.front().gap);
  }
  if (to.queue.empty() && to.gap)
    tell(to, *std::exchange(to.gap, std::nullopt), false);
  const bool is_full = to.policy == when_slow::hold_back && to.queue.size() >= to.most_queued;
  if (std::exchange(to.is_full, is_full) != is_full)
    is_full_ += is_full ? 1 : -1;
}

void topic_hub::pump_all() {
  const lock held{mutex_};
  for (const auto& each : all_)
    if (!each->queue.empty())
      pump(*each);
}

// Four messages in each window have a sender, whose release tells that they have been consumed.
void topic_hub::deliver(subscriber& to, message_copies& copies, std::optional<std::uint64_t> gap) {
  if (gap) [[unlikely]]
    tell(to, *gap, false);
  actor_ptr mark;
  if (const std::size_t batch = std::max<std::size_t>(to.window / 4, 1);
      (++to.delivered & (batch - 1)) == 0)
    mark = call_when_released(context_->system, [seen = to.seen, batch, context = context_,
                                                 weak = caf::weak_actor_ptr{ctrl()}] {
      seen->consumed += batch;
      if (seen->wakes_hub.exchange(false))
        context->later([weak] {
          if (const actor_ptr hub = weak.lock())
            of(hub).pump_all();
        });
    });
  detail::enqueue(to.actor, copies.next(std::move(mark)));
}

void topic_hub::tell(const subscriber& to, std::uint64_t dropped, bool removed) const {
  detail::enqueue(to.actor, nullptr, caf::make_message_id(),
                  caf::make_message(topic_notice{name_, dropped, removed}));
}

} // namespace tutti::detail
