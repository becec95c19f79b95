#include "collectives/providers/part_exchange.hpp"

#include "runtime/base/prefetch.hpp"

#include <bit>
#include <cstring>

namespace tutti::detail {

namespace {

int count_of(rank_range ranks) {
  return ranks.end - ranks.first;
}

/// A longer part is better sent as a message, since the unused bytes of a slot travel too.
std::uint64_t longest_short_part_for(const problem& task) {
  return std::clamp<std::uint64_t>(std::bit_floor((32U << 10) / task.ranks), 8, 256);
}

} // namespace

part_exchange::part_exchange(const call_runner& runner, const host_map& hosts, const problem& task)
    : runner_(runner), hosts_(hosts), task_(task),
      from_root_(with_varying_parts(task.kind) == collective_kind::scatterv),
      to_root_(with_varying_parts(task.kind) == collective_kind::gatherv),
      reduces_(with_varying_parts(task.kind) == collective_kind::reduce_scatterv),
      has_columns_(input_has_parts(task.kind)), host_(hosts.of[task.self]),
      local_rank_(hosts.local_rank_of(task.self)), local_root_(hosts.local_rank_of(task.root)),
      most_slots_(has_columns_ ? task.ranks : 1), longest_short_(longest_short_part_for(task)) {
  const auto [narrowest, widest] = std::ranges::minmax(hosts.ranks, {}, &std::vector<int>::size);
  if (has_columns_ && !from_root_)
    sections_ = std::max(1, static_cast<int>(narrowest.size()) / hosts.count());
  const auto links_on = [&](int host) {
    return static_cast<std::uint64_t>(hosts.count() * sections_ + size_of(host) - 1) /
           size_of(host);
  };
  const int most = static_cast<int>(widest.size());
  for (int host = 0; host < hosts.count(); ++host)
    most_slots_ = std::max(most_slots_, 2 * links_on(host) * stride_on(host, most));
  links_each_ = links_on(host_);
  stride_ = stride_on(host_, most);
}

// -- Blocks --------------------------------------------------------------------------------------

part_exchange::link part_exchange::link_at(int index) const {
  return {index / sections_, index % sections_, index / size_of(host_) * stride_};
}

void part_exchange::for_each_link(auto visit) const {
  for (int index = local_rank_; index < hosts_.count() * sections_; index += size_of(host_))
    visit(link_at(index));
}

rank_range part_exchange::root_if_on(int host) const {
  return hosts_.of[task_.root] == host ? rank_range{local_root_, local_root_ + 1} : rank_range{};
}

rank_range part_exchange::senders(int host) const {
  return from_root_ ? root_if_on(host) : rank_range{0, size_of(host)};
}

rank_range part_exchange::receivers(int host, int section) const {
  if (to_root_)
    return root_if_on(host);
  const int width = section_width(host);
  return {std::min(section * width, size_of(host)), std::min((section + 1) * width, size_of(host))};
}

int part_exchange::columns(int host, int section) const {
  const int count = count_of(receivers(host, section));
  return has_columns_ ? count : std::min(count, 1);
}

std::uint64_t part_exchange::block_slots(int from, int to, int section) const {
  return static_cast<std::uint64_t>(reduces_ ? 1 : count_of(senders(from))) * columns(to, section);
}

/// The largest block that leaves or reaches `host`, if no host has more than `widest` ranks.
std::uint64_t part_exchange::stride_on(int host, int widest) const {
  const auto slots = [this](std::uint64_t from, std::uint64_t to) {
    return (reduces_ || from_root_ ? 1 : from) *
           (has_columns_ ? (to + sections_ - 1) / sections_ : 1);
  };
  return std::max(slots(size_of(host), widest), slots(widest, size_of(host)));
}

// The carry has the blocks that leave, and then those that come.
schedule part_exchange::across(std::uint64_t slot) const {
  schedule_builder plan{task_, 0};
  const piece carry{.of = {area::carry}};
  for_each_link([&](const link& each) {
    if (each.host == host_)
      return;
    const int peer = ranks_of(each.host)[(host_ * sections_ + each.section) % size_of(each.host)];
    if (const auto slots = block_slots(each.host, host_, each.section))
      plan.receive(peer, carry.slice((links_each_ * stride_ + each.start) * slot, slots * slot));
    if (const auto slots = block_slots(host_, each.host, each.section))
      plan.send(peer, carry.slice(each.start * slot, slots * slot));
  });
  return std::move(plan).finish();
}

// -- The steps in shared memory ------------------------------------------------------------------

/// What the steps share: writing the input into slots, and taking the output out of them.
class part_exchange::step : public bank_step {
public:
  explicit step(std::shared_ptr<const part_exchange> of) : kept_(std::move(of)), of_(*kept_) {}

  void write(const fragment& work, const in_memory& banks) const override {
    if (!writes_)
      return;
    // Local copies, since the stores of bytes below may alias any member.
    const auto stride = slot_size(work);
    const int slots = input_slots_;
    const int own = own_part_;
    std::byte* slot = banks.start_of(of_.local_rank_);
    for (int part = 0; part < slots; ++part, slot += stride) {
      if (part == own)
        continue;
      const region from = input(work, part);
      if (varies())
        std::memcpy(slot, &from.size, sizeof from.size);
      if (has_slot(from))
        copy_region(data_in(slot, from.size), from);
    }
  }

  // Slots of a fixed size are mostly empty, so the stage cannot guess which lines are used.
  void prepare_write(const fragment& last, const std::byte* next) const override {
    constexpr int most_lines = 16;
    if (!varies() || !writes_)
      return;
    for (int part = 0, lines = 0; part < input_slots_ && lines < most_lines; ++part) {
      if (part == own_part_)
        continue;
      const std::byte* slot = next + part * of_.slot_size();
      const auto used = sizeof(std::uint64_t) + input(last, part).size;
      for (std::uint64_t at = 0; at < used && lines < most_lines; at += line, ++lines)
        prefetch_for_writing(slot + at);
    }
  }

  static route_step describe(std::shared_ptr<const step> made, std::uint64_t slots,
                             rank_range sources) {
    const part_exchange& of = made->of_;
    const memory_role role{.parts = made->varies() ? 0 : slots,
                           .fixed_footprint = made->varies() ? slots * of.slot_size() : 0,
                           .sources = sources,
                           .one_way = of.from_root_ || of.to_root_};
    return {.task = of.task_, .role = role, .custom = std::move(made)};
  }

  int input_slots() const { return input_slots_; }
  bool receives() const { return receives_; }

protected:
  static constexpr std::uint64_t line = 64;

  int self() const { return of_.task_.self; }
  bool varies() const { return varies_; }
  std::uint64_t slot_size(const fragment& work) const {
    return varies() ? of_.slot_size() : work.size;
  }

  // A short part goes whole, whatever the fragment's size.
  region input(const fragment& work, int part) const {
    return varies() ? work.call->input[part] : work.input(part);
  }
  region output_for(const fragment& work, int sender) const {
    const int part = output_has_parts_ ? sender : 0;
    return varies() ? work.call->output[part] : work.output(part);
  }

  bool has_slot(const region& part) const { return !varies() || part.size <= of_.longest_short_; }
  region data_in(std::byte* slot, std::uint64_t size) const {
    return {slot + (varies() ? sizeof size : 0), size};
  }

  /// The slot that a rank of our host has written for `receiver`.
  std::byte* written_by(int local_rank, int receiver, const fragment& work,
                        const in_memory& banks) const {
    return banks.start_of(local_rank) + (of_.has_columns_ ? receiver : 0) * slot_size(work);
  }

  /// Notes in `found` if the length in the slot that came from `sender` is not `expected`.
  void check_length(const fragment& work, const std::byte* slot, int sender, std::uint64_t expected,
                    std::optional<collective_failure>& found) const {
    std::uint64_t length = 0;
    std::memcpy(&length, slot, sizeof length);
    if (length != expected && !found) [[unlikely]] {
      const signature agreed = work.call->shape.agreed;
      found = mismatch_with(of_.runner_.node(), of_.runner_.ranks().members[sender].id,
                            agreed.with_size(length), agreed.with_size(expected));
    }
  }

  /// `sources(visit)` calls `visit(sender, slot)` for each slot that is meant for this rank.
  std::optional<collective_failure> check_delivery(const fragment& work, auto sources) const {
    std::optional<collective_failure> found;
    if (!varies() || !receives())
      return found;
    sources([&](int sender, const std::byte* slot) {
      if (sender == self() && !of_.reduces_)
        return;
      // The data's first lines travel together with the length's, and not after it.
      const auto expected = output_for(work, sender).size;
      for (auto at = line; at < std::min(sizeof expected + expected, 8 * line); at += line)
        prefetch_for_reading(slot + at);
      check_length(work, slot, sender, expected, found);
    });
    return found;
  }

  void deliver(const fragment& work, auto sources) const {
    if (!receives())
      return;
    bool first = true;
    sources([&](int sender, std::byte* slot) {
      const region to = output_for(work, sender);
      if (!has_slot(to))
        return;
      if (!of_.reduces_ && sender == self())
        copy_region(to, input(work, of_.has_columns_ ? sender : 0));
      else if (!of_.reduces_ || std::exchange(first, false))
        copy_region(to, data_in(slot, to.size));
      else
        reduce_regions(work.call->how, to, to, data_in(slot, to.size));
    });
  }

  std::shared_ptr<const part_exchange> kept_;
  const part_exchange& of_;
  bool varies_ = parts_vary(of_.task_.kind);
  bool writes_ = !of_.from_root_ || self() == of_.task_.root;
  bool receives_ = !of_.to_root_ || self() == of_.task_.root;
  int input_slots_ = of_.has_columns_ ? of_.task_.ranks : 1;
  /// The part of the input that needs no slot, or -1.
  int own_part_ = of_.has_columns_ && !of_.reduces_ ? self() : -1;
  bool output_has_parts_ = output_has_parts(of_.task_.kind);
};

/// Assembles this rank's blocks in the carry. Our own host's is put among those that have come.
class part_exchange::up_step final : public step {
  /// Calls `visit(slot in the carry, receiver, the senders whose slots make it up)`.
  void for_each_slot(const fragment& work, auto visit) const {
    const rank_range senders = of_.senders(of_.host_);
    of_.for_each_link([&](const link& each) {
      const auto start = each.start + (each.host == of_.host_ ? of_.links_each_ * of_.stride_ : 0);
      std::byte* slot = work.staging + start * slot_size(work);
      const int* receivers =
          of_.ranks_of(each.host).data() + of_.receivers(each.host, each.section).first;
      const int columns = of_.columns(each.host, each.section);
      const int rows_in_one = of_.reduces_ ? count_of(senders) : 1;
      for (int row = senders.first; row < senders.end; row += rows_in_one)
        for (int column = 0; column < columns; ++column, slot += slot_size(work))
          visit(slot, receivers[column], rank_range{row, row + rows_in_one});
    });
  }

public:
  using step::step;

  std::optional<collective_failure> check(const fragment& work,
                                          const in_memory& banks) const override {
    std::optional<collective_failure> found;
    if (varies() && of_.reduces_)
      for_each_slot(work, [&](std::byte*, int receiver, rank_range rows) {
        for (int row = rows.first; row < rows.end; ++row)
          check_length(work, written_by(row, receiver, work, banks), of_.ranks_of(of_.host_)[row],
                       input(work, receiver).size, found);
      });
    return found;
  }

  void read(const fragment& work, const in_memory& banks) const override {
    for_each_slot(work, [&](std::byte* slot, int receiver, rank_range rows) {
      copy_bytes(slot, written_by(rows.first, receiver, work, banks), slot_size(work));
      if (!of_.reduces_ || !has_slot(input(work, receiver)))
        return;
      const region total = data_in(slot, input(work, receiver).size);
      for (int row = rows.first + 1; row < rows.end; ++row)
        reduce_regions(work.call->how, total, total,
                       data_in(written_by(row, receiver, work, banks), total.size));
    });
  }
};

class part_exchange::down_step final : public step {
  auto sources(const fragment& work, const in_memory& banks) const {
    return [this, &work, &banks](auto visit) {
      const int section = of_.local_rank_ / of_.section_width(of_.host_);
      const int column = of_.has_columns_ ? of_.local_rank_ % of_.section_width(of_.host_) : 0;
      const auto row_size = of_.columns(of_.host_, section) * slot_size(work);
      for (int host = 0; host < of_.hosts_.count(); ++host) {
        auto [row, end] = of_.reduces_ ? rank_range{0, 1} : of_.senders(host);
        // The rank that links to such a host is no source, so its banks may be unknown.
        if (row == end)
          continue;
        const int index = host * of_.sections_ + section;
        std::byte* slot = banks.start_of(index % of_.size_of(of_.host_)) +
                          (of_.link_at(index).start + column) * slot_size(work);
        for (; row < end; ++row, slot += row_size)
          visit(of_.ranks_of(host)[row], slot);
      }
    };
  }

public:
  using step::step;

  void write(const fragment& work, const in_memory& banks) const override {
    const auto size = slot_size(work);
    of_.for_each_link([&](const link& each) {
      copy_bytes(banks.start_of(of_.local_rank_) + each.start * size,
                 work.staging + (of_.links_each_ * of_.stride_ + each.start) * size,
                 of_.block_slots(each.host, of_.host_, each.section) * size);
    });
  }

  std::optional<collective_failure> check(const fragment& work,
                                          const in_memory& banks) const override {
    return check_delivery(work, sources(work, banks));
  }

  void read(const fragment& work, const in_memory& banks) const override {
    deliver(work, sources(work, banks));
  }
};

route_step part_exchange::up(const std::shared_ptr<const part_exchange>& of) {
  bool assembles = false;
  of->for_each_link([&](const link& each) {
    assembles = assembles || of->block_slots(of->host_, each.host, each.section) != 0;
  });
  const auto made = std::make_shared<up_step>(of);
  return step::describe(made, made->input_slots(),
                        assembles ? of->senders(of->host_) : rank_range{});
}

route_step part_exchange::down(const std::shared_ptr<const part_exchange>& of) {
  const auto made = std::make_shared<down_step>(of);
  const int here = of->size_of(of->host_);
  rank_range sources{0, std::min(here, of->hosts_.count() * of->sections_)};
  if (const int linked = of->hosts_.of[of->task_.root] % here; of->from_root_)
    sources = {linked, linked + 1};
  return step::describe(made, of->links_each_ * of->stride_,
                        made->receives() ? sources : rank_range{});
}

} // namespace tutti::detail
