
#include "runtime/base/os.hpp"
#include "runtime/bootstrap/key_exchange.hpp"
#include "runtime/bootstrap/key_value_store.hpp"
#include "runtime/bootstrap/launcher_clients.hpp"
#include "runtime/bootstrap/launcher_protocol.hpp"
#include "runtime/settings/launcher_variables.hpp"
#include "runtime/settings/setting_text.hpp"

#include <climits>
#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>
#include <mutex>

#include <unistd.h>

namespace tutti::detail {
namespace {

constexpr int most_launched_ranks = most_ranks;

/// As many encrypted secrets as one line of PMI-1 takes.
constexpr int secrets_per_value = 8;

const std::string* variable_in(const config& values, std::string_view name) {
  for (const auto& [each, value] : values.launcher_variables)
    if (each == name)
      return &value;
  return nullptr;
}

result<int> number_in(const config& values, const char* name, int least, int most) {
  const auto* text = variable_in(values, name);
  const auto number = text ? parse_number(*text, measure::count, least, most)
                           : tl::unexpected<std::string>{"it is not set"};
  if (!number)
    return failure(errc::invalid_setting, fmt::format("read {}", name), number.error());
  return static_cast<int>(*number);
}

result<int> pmi_socket(const config& values) {
  return number_in(values, "PMI_FD", 0, INT_MAX).and_then([](int fd) -> result<int> {
    if (socket_inode(fd))
      return fd;
    return start_failure(fmt::format(
        "descriptor {} (PMI_FD) is not a socket; a program in between may have closed it", fd));
  });
}

/// Fails under a launcher whose protocol we do not speak. Going on would silently run each of its
/// processes as a job of one.
result<void> refuse_unknown_launcher(const config& values) {
  constexpr auto alternative = "or set TUTTI_LAUNCHER=none to run each process alone";
  if (variable_in(values, "PMI_PORT"))
    return start_failure(fmt::format(
        "the launcher offers PMI on a port (PMI_PORT); make it pass PMI_FD, {}", alternative));
  bool size_is_one = false;
  for (const auto& [variable, is_size, launcher, advice] : launcher_hints) {
    const int number = number_in(values, variable, 0, INT_MAX).value_or(-1);
    // Rank 0 of a launcher that tells no size cannot know that it is alone.
    if (is_size ? number > 1 : number > 0 || (number == 0 && !size_is_one))
      return start_failure(fmt::format("{} started {} tasks ({}={}) with no way to meet; {}, {}",
                                       launcher, is_size ? std::to_string(number) : "its", variable,
                                       number, advice, alternative));
    size_is_one |= is_size && number == 1 && std::string_view{variable} != "PALS_LOCAL_SIZE";
  }
  return {};
}

result<launcher_kind> detect_launcher(const config& values) {
  if (values.launcher != launcher_kind::automatic)
    return values.launcher;
  // One launcher may start another's daemons, which pass its variables on, but not its socket.
  const bool pmix = variable_in(values, "PMIX_RANK") != nullptr;
  const auto socket = pmi_socket(values);
  // `tutti run` sets PMI_FD only to notice programs of another MPI.
  if (variable_in(values, "PMI_FD") && (socket ? !leads_to_tutti_run(*socket) : !pmix))
    return launcher_kind::pmi;
  if (pmix)
    return launcher_kind::pmix;
  return refuse_unknown_launcher(values).map([] { return launcher_kind::none; });
}

result<std::unique_ptr<key_value_store>> open_store(launcher_kind kind, const config& values) {
  if (kind == launcher_kind::pmix) {
    if (!variable_in(values, "PMIX_RANK"))
      return start_failure("the setting launcher is pmix, but PMIX_RANK is not set");
    return open_pmix();
  }
  const auto socket = pmi_socket(values);
  const auto size = number_in(values, "PMI_SIZE", 1, most_launched_ranks);
  const auto rank = number_in(values, "PMI_RANK", 0, size.value_or(1) - 1);
  for (const auto* each : {&socket, &size, &rank})
    if (!*each)
      return tl::unexpected{each->error()};
  return open_pmi(*socket, *rank, *size, values.start_timeout);
}

/// The process's connection to a PMI or PMIx launcher. It can be initialised and finalised only
/// once, so all the nodes of a process share it. Any thread may call it.
class launcher_session {
public:
  /// Never destroyed, since other threads may use it while the process exits.
  static launcher_session& of_process() {
    static auto& only = *new launcher_session;
    return only;
  }

  /// Returns our rank and the job's size.
  result<std::pair<int, int>> open(launcher_kind kind, const config& values) {
    const std::lock_guard lock{mutex_};
    if (owner_ == 0) {
      auto opened = open_store(kind, values);
      if (!opened)
        return tl::unexpected{opened.error()};
      store_ = std::move(*opened);
      owner_ = ::getpid();
      // Launchers take an exit without finalising for a crash.
      std::atexit([] { of_process().close(); });
    }
    return usable().map([this] { return std::pair{store_->rank(), store_->size()}; });
  }

  /// Returns every rank's address record. Every rank calls it.
  result<std::vector<std::string>> gather(const std::string& record,
                                          std::chrono::nanoseconds limit) {
    return collectively([&] { return gather_records(record, store_->size(), limit); });
  }

  /// A new secret, the same on all ranks. Every rank calls it.
  result<std::string> share_secret(std::chrono::nanoseconds limit) {
    return collectively([&] {
      return exchange_key::make().and_then([&](const exchange_key& key) {
        return store_->rank() == 0 ? send_secret(key, limit) : receive_secret(key, limit);
      });
    });
  }

  bool abort_job(int status) {
    const std::unique_lock lock{mutex_, std::try_to_lock};
    return lock && store_ && owner_ == ::getpid() && store_->abort_job(status);
  }

private:
  result<void> usable() const {
    if (!store_ || owner_ != ::getpid())
      return start_failure("this process has left its launcher, or is a fork of one of its ranks");
    if (failed_)
      return start_failure("an earlier start failed, and this launcher allows no second try");
    return {};
  }

  /// Runs a step that all ranks take together. After a failure they are out of step for good.
  template <class Work>
  std::invoke_result_t<Work> collectively(Work work) {
    const std::lock_guard lock{mutex_};
    auto outcome = usable().and_then(work);
    failed_ = !outcome;
    return outcome;
  }

  std::string next_key() { return fmt::format("tutti-{}", rounds_++); }

  result<void> fence(std::chrono::nanoseconds limit) {
    return store_->fence(limit).and_then([&](bool all_came) -> result<void> {
      if (all_came)
        return {};
      return start_failure(
          fmt::format("not all of the {} ranks arrived within start_timeout", store_->size()));
    });
  }

  /// Publishes our record, and gets those of the first `wanted` ranks.
  result<std::vector<std::string>> gather_records(const std::string& record, int wanted,
                                                  std::chrono::nanoseconds limit) {
    const auto key = next_key();
    if (const auto met = store_->put(key, record).and_then([&] { return fence(limit); }); !met)
      return tl::unexpected{met.error()};
    std::vector<std::string> records;
    for (int rank = 0; rank < wanted; ++rank) {
      auto got = rank == store_->rank() ? record : store_->get(rank, key);
      if (!got)
        return tl::unexpected{got.error()};
      records.push_back(std::move(*got));
    }
    return records;
  }

  /// Rank 0 draws the secret, and encrypts it for each of the others.
  result<std::string> send_secret(const exchange_key& ours, std::chrono::nanoseconds limit) {
    const auto keys = gather_records(ours.public_key(), store_->size(), limit);
    if (!keys)
      return tl::unexpected{keys.error()};
    const auto round = next_key();
    const auto secret = random_bytes(launcher_protocol::secret_bytes);
    std::string batch;
    for (int rank = 1; rank < store_->size(); ++rank) {
      const auto sealed = ours.apply_pad((*keys)[rank], secret);
      if (!sealed)
        return sealed;
      batch += *sealed;
      if (rank % secrets_per_value != 0 && rank + 1 != store_->size())
        continue;
      if (const auto given = store_->put(batch_key(round, rank), std::exchange(batch, {})); !given)
        return tl::unexpected{given.error()};
    }
    return fence(limit).map([&] { return secret; });
  }

  result<std::string> receive_secret(const exchange_key& ours, std::chrono::nanoseconds limit) {
    const auto keys = gather_records(ours.public_key(), 1, limit);
    if (!keys)
      return tl::unexpected{keys.error()};
    const auto key = batch_key(next_key(), store_->rank());
    return fence(limit).and_then([&] { return store_->get(0, key); }).and_then([&](auto&& batch) {
      constexpr auto length = launcher_protocol::secret_bytes;
      const std::size_t start = (store_->rank() - 1) % secrets_per_value * length;
      return ours.apply_pad(keys->front(), batch.substr(std::min(start, batch.size()), length));
    });
  }

  static std::string batch_key(const std::string& round, int rank) {
    return fmt::format("{}.{}", round, (rank - 1) / secrets_per_value);
  }

  /// A rank whose start failed does not finalise, so that the launcher ends the ranks that wait for
  /// it.
  void close() {
    if (owner_ != ::getpid())
      return;
    if (const std::unique_lock lock{mutex_, std::try_to_lock}; lock && !failed_)
      store_.reset();
  }

  std::mutex mutex_;
  std::unique_ptr<key_value_store> store_;
  pid_t owner_ = 0;
  std::uint64_t rounds_ = 0;
  bool failed_ = false;
};

class external_client final : public bootstrap {
public:
  external_client(int rank, int size, std::string secret, std::chrono::nanoseconds timeout)
      : bootstrap(rank, size, std::move(secret)), timeout_(timeout) {}

  result<std::vector<std::string>> exchange(const std::string& record) override {
    return launcher_session::of_process().gather(record, timeout_);
  }

private:
  std::chrono::nanoseconds timeout_;
};

} // namespace

bool abort_through_external_launcher(int status) {
  return launcher_session::of_process().abort_job(status);
}

result<std::unique_ptr<bootstrap>> external_bootstrap(const config& values) {
  const auto kind = detect_launcher(values);
  if (!kind)
    return tl::unexpected{kind.error()};
  if (*kind == launcher_kind::none)
    return nullptr;

  auto& session = launcher_session::of_process();
  const auto rank_and_size = session.open(*kind, values);
  if (!rank_and_size)
    return tl::unexpected{rank_and_size.error()};
  const auto [rank, size] = *rank_and_size;
  if (size > most_launched_ranks)
    return start_failure(fmt::format("the launcher started {} ranks, and the limit is {}", size,
                                     most_launched_ranks));
  if (values.size != 1 && values.size != size)
    return failure(errc::invalid_setting, joining_the_job,
                   fmt::format("the size is {} (TUTTI_SIZE), but the launcher started {} ranks",
                               values.size, size));
  auto secret = session.share_secret(values.start_timeout);
  if (!secret)
    return tl::unexpected{secret.error()};
  return std::make_unique<external_client>(rank, size, std::move(*secret), values.start_timeout);
}

} // namespace tutti::detail
