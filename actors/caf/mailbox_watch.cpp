#include "actors/caf/mailbox_watch.hpp"

#include <tutti/detail/pooled.hpp>

namespace tutti::detail {

using namespace std::chrono_literals;

mailbox_watch::mailbox_watch(poller& loop)
    : loop_(loop), next_look_([this] { loop_.call_later(*this); }) {}

void mailbox_watch::clear() {
  next_look_.stop();
  unlink();
  std::exchange(kept_, {}).clear();
}

#if TUTTI_CAF_1

namespace {

constexpr duration shortest_pause = 100us;
constexpr duration longest_pause = 50ms;
constexpr duration pause_per_message = 100ns;

} // namespace

void mailbox_watch::deliver(const actor_ptr& to, actor_ptr sender, caf::message_id id,
                            std::vector<actor_ptr>, caf::message contents, receipt proof) {
  if (proof) {
    kept_.push_back({contents, std::move(proof)});
    if (std::exchange(pause_, shortest_pause) != shortest_pause)
      loop_.start(next_look_, pause_ + kept_.size() * pause_per_message);
  }
  enqueue(to, std::move(sender), id, std::move(contents));
}

void mailbox_watch::call() noexcept {
  const auto consumed =
      std::erase_if(kept_, [](const kept& each) { return each.contents.cptr()->unique(); });
  if (kept_.empty())
    pause_ = {};
  else
    pause_ = consumed != 0 ? shortest_pause : std::min(2 * pause_, longest_pause);
  if (!kept_.empty())
    loop_.start(next_look_, pause_ + kept_.size() * pause_per_message);
}

#else

namespace {

class watched_element final : public caf::mailbox_element, public pooled {
public:
  watched_element(actor_ptr from, caf::message_id id, std::vector<actor_ptr> next,
                  caf::message contents, receipt proof)
      : mailbox_element(std::move(from), id, std::move(next)), proof_(std::move(proof)),
        contents_(std::move(contents)) {}

  caf::type_erased_tuple& content() override { return contents_; }
  const caf::type_erased_tuple& content() const override { return contents_; }
  caf::message move_content_to_message() override { return std::move(contents_); }
  caf::message copy_content_to_message() const override { return contents_; }

private:
  receipt proof_;
  caf::message contents_;
};

} // namespace

void mailbox_watch::deliver(const actor_ptr& to, actor_ptr sender, caf::message_id id,
                            std::vector<actor_ptr> stages, caf::message contents, receipt proof) {
  to->enqueue(caf::mailbox_element_ptr{new watched_element{std::move(sender), id, std::move(stages),
                                                           std::move(contents), std::move(proof)}},
              nullptr);
}

void mailbox_watch::call() noexcept {}

#endif

} // namespace tutti::detail
