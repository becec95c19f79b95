#include "collectives/algorithms/algorithms.hpp"
#include "runtime/base/failure.hpp"

#include <tutti/algorithm_plugin.hpp>

namespace tutti::detail {

namespace {

/// Passes a plug-in's tasks on. One that reaches outside the call would damage memory or never end,
/// so it stops the process.
class checked_writer final : public plugin::schedule_writer {
public:
  checked_writer(schedule_builder& plan, int scratch) : plan_(plan), scratch_left_(scratch) {}

  plugin::piece input(int part) override {
    require(plan_.kind != collective_kind::broadcast, "a broadcast has no input");
    return name(plan_.input(checked_part(part, input_has_parts(plan_.kind))));
  }

  plugin::piece output(int part) override {
    return name(plan_.output(checked_part(part, output_has_parts(plan_.kind))));
  }

  plugin::piece scratch(int count) override {
    require(count >= 0 && count <= scratch_left_, "it must declare all the scratch that it takes");
    scratch_left_ -= count;
    return name(plan_.scratch(count));
  }

  void send(int to, plugin::piece from) override { plan_.send(checked_peer(to), find(from)); }
  void receive(int from, plugin::piece to) override { plan_.receive(checked_peer(from), find(to)); }

  void reduce(plugin::piece to, plugin::piece left, plugin::piece right) override {
    require(to.size == left.size && to.size == right.size && to.size % plan_.element_size == 0,
            "a reduction needs pieces of one size, with whole elements");
    plan_.reduce(find(to), find(left), find(right));
  }

  void copy(plugin::piece to, plugin::piece from) override {
    require(to.size == from.size, "a copy needs pieces of one size");
    plan_.copy(find(to), find(from));
  }

private:
  static void require(bool holds, const std::string& rule) {
    if (!holds)
      assertion_failed(("a plug-in's algorithm: " + rule).c_str(), __FILE__, __LINE__);
  }

  int checked_part(int part, bool has_parts) const {
    require(part >= 0 && part < (has_parts ? plan_.ranks : 1), "it names a part that is not there");
    return part;
  }

  int checked_peer(int rank) const {
    require(rank >= 0 && rank < plan_.ranks && rank != plan_.self, "a peer must be another rank");
    return rank;
  }

  plugin::piece name(const piece& whole) {
    named_.push_back(whole);
    return {named_.size() - 1, 0, whole.size};
  }

  piece find(plugin::piece some) const {
    require(some.buffer < named_.size() && some.offset <= named_[some.buffer].size &&
                some.size <= named_[some.buffer].size - some.offset,
            "a slice must lie within its buffer");
    return named_[some.buffer].slice(some.offset, some.size);
  }

  schedule_builder& plan_;
  int scratch_left_;
  std::vector<piece> named_;
};

} // namespace

void write_by_plugin(schedule_builder& plan, const plugin::algorithm& how) {
  checked_writer writer{plan, how.scratch + how.scratch_per_rank * plan.ranks};
  how.write({plan.self, plan.ranks, plan.root, plan.size, plan.element_size}, writer);
}

} // namespace tutti::detail
