#include "collectives/providers/host_provider.hpp"

#include "runtime/base/byte_io.hpp"

#include <cstring>

namespace tutti::detail {

namespace {

tl::unexpected<error> cannot_share() {
  return failure(errc::system_error, "share memory", "no transport in use can");
}

} // namespace

std::size_t host_provider::segment_size() const {
  return segment_layout{static_cast<int>(local_ranks().size()), runner_.node().values()}.size();
}

std::uint64_t host_provider::fragment_size(const problem& task, std::uint64_t parts) const {
  const config& values = runner_.node().values();
  // Each fragment waits for all ranks, so it should not get thinner as they get more.
  const auto wanted = values.fragment_size.value() / std::min<std::uint64_t>(parts, 2);
  return std::min(std::max<std::uint64_t>(wanted / task.element_size, 1),
                  values.bank_size.value() / parts / task.element_size) *
         task.element_size;
}

result<void> host_provider::introduce(std::span<std::byte> record) {
  if (local_ranks().size() == 1)
    return {};
  memory_exchange* exchange = runner_.endpoints().sharing();
  if (exchange == nullptr)
    return cannot_share();
  std::vector<std::string_view> invited;
  for (const int rank : std::span{local_ranks()}.subspan(1)) {
    const auto address = runner_.node().peers().address(runner_.ranks().members[rank].id,
                                                        exchange->transport_name());
    if (!address)
      return cannot_share();
    invited.push_back(*address);
  }
  return exchange->create(names_.size() * segment_size(), invited).map([&](shared_memory made) {
    memory_ = std::move(made);
    std::memcpy(record.data(), &memory_.key, sizeof memory_.key);
  });
}

result<collective_set> host_provider::join(byte_view descriptor) {
  if (local_ranks().size() == 1)
    return collective_set{}.set();
  if (descriptor.size() != hosts_.count() * record_size() ||
      runner_.endpoints().sharing() == nullptr)
    return cannot_share();
  if (!memory_.base) {
    memory_key key{};
    byte_reader{descriptor.subspan(hosts_.of[self()] * record_size())}.plain(key);
    auto taken = runner_.endpoints().sharing()->accept(key, names_.size() * segment_size(), 0);
    if (!taken)
      return tl::unexpected{taken.error()};
    memory_ = std::move(*taken);
  }
  std::vector<process_id> local_members;
  for (const int rank : local_ranks())
    local_members.push_back(runner_.ranks().members[rank].id);
  for (const char* name : names_) {
    std::shared_ptr<std::byte> part{memory_.base,
                                    memory_.base.get() + stages_.size() * segment_size()};
    stages_.push_back(&runner_.add_stage<memory_stage>(name, local_members, local_rank_of(self()),
                                                       std::move(part)));
  }
  return collective_set{}.set();
}

void host_provider::leave() {
  for (memory_stage* each : std::exchange(stages_, {}))
    runner_.remove_stage(*each);
  memory_ = {};
}

} // namespace tutti::detail
