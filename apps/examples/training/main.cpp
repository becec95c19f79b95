// Data-parallel training: `tutti run -n 4 tutti-training`. Each rank has a worker for each of four
// models, and takes its share of every batch.

#include "model.hpp"

#include <tutti/tutti.hpp>

#include <caf/all.hpp>

#include <cstdio>
#include <future>

namespace training {
namespace {

constexpr std::uint64_t batch = 128;
constexpr std::uint64_t steps = 1000;
constexpr std::uint64_t steps_scored = 50;

/// The fraction of the last batches' samples that the model got right before it learnt from them.
using outcome = tutti::result<double>;

/// Trains one model. It computes one gradient while the ranks add up the one before, so each is
/// applied a step late. Workers run in a different order on each rank, so each has its own key for
/// its collectives.
class worker : public caf::event_based_actor {
public:
  worker(caf::actor_config& config, tutti::communicator world, std::uint32_t width,
         std::promise<outcome> done)
      : caf::event_based_actor(config), world_(std::move(world)), key_{width}, model_(width),
        done_(std::move(done)) {}

  caf::behavior make_behavior() override {
    return {[this](caf::ok_atom) { share(compute(0), 0); }};
  }

private:
  std::vector<float> compute(std::uint64_t step) const {
    const auto start_of = [&](int rank) { return step * batch + batch * rank / world_.size(); };
    return model_.gradient(start_of(world_.rank().value()), start_of(world_.rank().value() + 1));
  }

  void share(std::vector<float> gradient, std::uint64_t step) {
    world_.allreduce(std::move(gradient), tutti::sum, key_)
        .then(
            this, [this, step](std::vector<float>& total) { apply(total, step); },
            [this](const tutti::error& why) { finish(tl::unexpected{why}); });
    // The node's progress thread moves the allreduce on while this computes.
    next_ = compute(step + 1);
  }

  void apply(const std::vector<float>& total, std::uint64_t step) {
    model_.descend(total, batch);
    if (step >= steps - steps_scored)
      correct_ += total.back();
    if (step + 1 < steps)
      share(std::move(next_), step + 1);
    else
      finish(correct_ / (steps_scored * batch));
  }

  void finish(outcome result) {
    done_.set_value(std::move(result));
    quit();
  }

  tutti::communicator world_;
  tutti::key key_;
  model model_;
  std::promise<outcome> done_;
  std::vector<float> next_;
  double correct_ = 0;
};

tutti::result<void> train(caf::actor_system& system, const tutti::communicator& world) {
  constexpr std::array<std::uint32_t, 4> widths{8, 12, 16, 24};
  std::vector<std::future<outcome>> results;
  for (const auto width : widths) {
    std::promise<outcome> done;
    results.push_back(done.get_future());
    caf::anon_send(system.spawn<worker>(world, width, std::move(done)), caf::ok_atom_v);
  }
  for (std::size_t i = 0; i < widths.size(); ++i) {
    const auto accuracy = results[i].get();
    if (!accuracy)
      return tl::unexpected{accuracy.error()};
    if (world.rank() == 0)
      std::printf("%2u hidden units: %.1f%% right\n", widths[i], 100 * *accuracy);
  }
  return {};
}

} // namespace
} // namespace training

int main() {
  const auto done = tutti::node::start().and_then([](tutti::node node) {
    return training::train(node.system(), tutti::communicator::world(node)).and_then([&] {
      return node.stop();
    });
  });
  if (!done)
    std::fprintf(stderr, "tutti-training: %s\n", done.error().message().c_str());
  return done ? 0 : 1;
}
