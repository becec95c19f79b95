#include "actors/windows/window_copier.hpp"

#include "actors/core/pending_list.hpp"
#include "transports/interface/direct_path.hpp"

namespace tutti::detail {

namespace {

constexpr std::size_t direct_slice = 256 << 10;
constexpr int transfers_per_turn = 64;

} // namespace

void window_copier::hand_back(std::unique_ptr<window_copy> job, window_copy::outcome how) {
  job->ended = how;
  window_side& origin = *job->owner;
  origin.on_copied(std::move(job));
}

void window_copier::start(std::unique_ptr<window_copy> job) {
  if (writer_.between_channels())
    return hand_back(std::move(job), window_copy::outcome::not_now);
  ready_.emplace_back(*this, std::move(job));
  has_work = true;
}

direct_path* window_copier::direct() const {
  direct_path* const path = writer_.direct();
  return path != nullptr && path->usable() ? path : nullptr;
}

copy_paths window_copier::admit_peer() {
  peer_admitted_ = true;
  on_new_channel();
  return {direct() != nullptr, native() != nullptr ? &native()->domain() : nullptr};
}

void window_copier::on_new_channel() {
  if (direct_path* const path = peer_admitted_ ? direct() : nullptr)
    path->admit_peer();
}

void window_copier::end(transfer& over, window_copy::outcome how) {
  hand_back(std::move(over.job), how);
  delete &over;
}

void window_copier::pump() {
  for (int i = 0; i < transfers_per_turn && !ready_.empty(); ++i) {
    transfer& next = ready_.front();
    const window_address& where = *next.job->where;
    if (!next.job->cause.empty()) {
      end(next, window_copy::outcome::failed);
    } else if (next.done == next.job->local.size()) {
      end(next, window_copy::outcome::done);
    } else if (direct_path* const path = direct(); path != nullptr && where.base != 0) {
      copy_slice(next, *path);
      break;
    } else if (native() == nullptr || where.descriptor.empty()) {
      end(next, window_copy::outcome::never);
    } else if (!post(next, *native())) {
      return;
    }
  }
  has_work = !ready_.empty();
  if (has_work)
    loop_.defer(resume_);
}

// A peer that has given us up may have let go of the memory, so what was read by then is void.
void window_copier::copy_slice(transfer& next, direct_path& path) {
  const auto local = next.next(direct_slice);
  const auto remote = next.job->where->base + next.job->offset + next.done;
  single_copy_state& shared = path.outbound();
  bool copied = false;
  if (next.job->writes) {
    shared.window_gate.arm();
    copied = shared.windows_barred.load() == 0 && path.write(shared.window_gate, remote, local);
  } else {
    copied = path.read(remote, local) && shared.windows_barred.fetch_or(0) == 0;
  }
  next.done += local.size();
  if (!copied)
    end(next, window_copy::outcome::never);
  else if (next.done == next.job->local.size())
    end(next, window_copy::outcome::done);
}

/// Returns false if the transport has no room.
bool window_copier::post(transfer& next, native_access& adapter) {
  auto& remote = imports_[next.job->origin];
  if (remote == nullptr)
    remote = adapter.import(next.job->where->descriptor).value_or(nullptr);
  if (remote == nullptr) {
    end(next, window_copy::outcome::never);
    return true;
  }
  const auto local = next.next(adapter.max_transfer());
  const auto offset = next.job->offset + next.done;
  const auto status = next.job->writes ? adapter.write(*remote, offset, local, next)
                                       : adapter.read(*remote, offset, local, next);
  if (status == send_status::done) {
    next.done += local.size();
  } else if (status == send_status::posted) {
    next.moving = local.size();
    next.unlink();
    posted_.push_back(next);
  } else if (status == send_status::failed) {
    end(next, window_copy::outcome::never);
  }
  return status != send_status::no_resource;
}

void window_copier::transfer::on_transferred(std::string_view failure) {
  done += moving;
  job->cause = failure;
  unlink();
  copier.ready_.push_front(*this);
  copier.has_work = true;
  copier.loop_.defer(copier.resume_);
}

void window_copier::give_up() {
  if (native_access* const adapter = native(); adapter != nullptr && (peer_admitted_ || !idle()))
    adapter->abandon();
  if (direct_path* const path = writer_.direct()) {
    path->inbound().windows_barred.store(1);
    path->inbound().window_gate.shut();
  }
  barred_ = true;
  for (auto* list : {&posted_, &ready_})
    while (!list->empty())
      end(list->front(), window_copy::outcome::never);
}

bool window_copier::peer_is_copying() const {
  direct_path* const path = peer_admitted_ && barred_ ? writer_.direct() : nullptr;
  return path != nullptr && path->peer_is_writing(path->inbound().window_gate);
}

void window_copier::list_pending(pending_list& out, process_id peer) {
  for (auto* list : {&posted_, &ready_})
    for (const transfer& each : *list)
      out.add_access(each.job->writes ? "put" : "get", each.job->offset, each.job->local.size(),
                     peer, "to let it through");
}

} // namespace tutti::detail
