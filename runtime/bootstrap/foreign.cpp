#include "runtime/bootstrap/foreign.hpp"

#include "runtime/base/failure.hpp"
#include "runtime/base/os.hpp"
#include "runtime/bootstrap/key_store.hpp"
#include "runtime/bootstrap/launcher_protocol.hpp"
#include "runtime/bootstrap/own.hpp"
#include "runtime/bootstrap/secret_sharing.hpp"
#include "runtime/bootstrap/variables.hpp"
#include "runtime/settings/setting_text.hpp"

#include <climits>
#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>
#include <mutex>

#include <sys/stat.h>
#include <unistd.h>

namespace tutti::detail {
namespace {

constexpr int most_launched_ranks = 0xffff;

/// As many encrypted secrets as one line of PMI-1 takes.
constexpr int secrets_per_value = 8;

tl::unexpected<error> start_failure(const std::string& cause) {
  return failure(errc::start_failed, joining_the_job, cause);
}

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
    if (struct stat file{}; ::fstat(fd, &file) == 0 && S_ISSOCK(file.st_mode))
      return fd;
    return start_failure(fmt::format(
        "descriptor {} (PMI_FD) is not a socket; a program in between may have closed it", fd));
  });
}

/// Going on would silently run as many jobs of one as the launcher has started processes.
result<void> refuse_unknown_launcher(const config& values) {
  constexpr auto way_out = "or set TUTTI_LAUNCHER=none to run each process alone";
  if (variable_in(values, "PMI_PORT"))
    return start_failure(fmt::format(
        "the launcher offers PMI on a port (PMI_PORT); make it pass PMI_FD, {}", way_out));
  bool said_one = false;
  for (const auto& [variable, is_size, launcher, advice] : launcher_signs) {
    const int number = number_in(values, variable, 0, INT_MAX).value_or(-1);
    // Rank 0 of a launcher that tells no size cannot know that it is alone.
    if (is_size ? number > 1 : number > 0 || (number == 0 && !said_one))
      return start_failure(fmt::format("{} started {} tasks ({}={}) with no way to meet; {}, {}",
                                       launcher, is_size ? std::to_string(number) : "its", variable,
                                       number, advice, way_out));
    said_one |= is_size && number == 1 && std::string_view{variable} != "PALS_LOCAL_SIZE";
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

result<std::unique_ptr<key_store>> open_store(launcher_kind kind, const config& values) {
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

/// A launcher is greeted once and left once, so all the nodes of a process share the connection.
class launcher_session {
public:
  /// Never destroyed, since other threads may use it while the process exits.
  static launcher_session& of_process() {
    static auto& only = *new launcher_session;
    return only;
  }

  /// Returns our rank and the job's size.
  result<std::pair<int, int>> open(launcher_kind kind, const config& values) {
    const std::lock_guard lock{in_use_};
    if (owner_ == 0) {
      auto opened = open_store(kind, values);
      if (!opened)
        return tl::unexpected{opened.error()};
      store_ = std::move(*opened);
      owner_ = ::getpid();
      // Launchers take an exit without a farewell for a crash.
      std::atexit([] { of_process().close(); });
    }
    return usable().map([this] { return std::pair{store_->rank(), store_->size()}; });
  }

  /// Every rank's card. Every rank calls it.
  result<std::vector<std::string>> gather(const std::string& card, std::chrono::nanoseconds limit) {
    return in_step([&] { return gather_cards(card, store_->size(), limit); });
  }

  /// A new secret, the same on all ranks. Every rank calls it.
  result<std::string> share_secret(std::chrono::nanoseconds limit) {
    return in_step([&] {
      return start_key::make().and_then([&](const start_key& key) {
        return store_->rank() == 0 ? send_secret(key, limit) : receive_secret(key, limit);
      });
    });
  }

  bool abort_job(int status) {
    const std::unique_lock lock{in_use_, std::try_to_lock};
    return lock && store_ && owner_ == ::getpid() && store_->abort_job(status);
  }

private:
  result<void> usable() const {
    if (!store_ || owner_ != ::getpid())
      return start_failure("this process has left its launcher, or is a fork of one of its ranks");
    if (out_of_step_)
      return start_failure("an earlier start failed, and this launcher allows no second try");
    return {};
  }

  template <class Work>
  std::invoke_result_t<Work> in_step(Work work) {
    const std::lock_guard lock{in_use_};
    auto outcome = usable().and_then(work);
    out_of_step_ = !outcome;
    return outcome;
  }

  std::string next_key() { return fmt::format("tutti-{}", rounds_++); }

  result<void> meet(std::chrono::nanoseconds limit) {
    return store_->fence(limit).and_then([&](bool all_came) -> result<void> {
      if (all_came)
        return {};
      return start_failure(
          fmt::format("not all of the {} ranks arrived within start_timeout", store_->size()));
    });
  }

  /// Gives our card, and gets those of the first `wanted` ranks.
  result<std::vector<std::string>> gather_cards(const std::string& card, int wanted,
                                                std::chrono::nanoseconds limit) {
    const auto key = next_key();
    if (const auto met = store_->put(key, card).and_then([&] { return meet(limit); }); !met)
      return tl::unexpected{met.error()};
    std::vector<std::string> cards;
    for (int rank = 0; rank < wanted; ++rank) {
      auto got = rank == store_->rank() ? card : store_->get(rank, key);
      if (!got)
        return tl::unexpected{got.error()};
      cards.push_back(std::move(*got));
    }
    return cards;
  }

  /// Rank 0 draws the secret, and encrypts it for each of the others.
  result<std::string> send_secret(const start_key& ours, std::chrono::nanoseconds limit) {
    const auto keys = gather_cards(ours.public_key(), store_->size(), limit);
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
    return meet(limit).map([&] { return secret; });
  }

  result<std::string> receive_secret(const start_key& ours, std::chrono::nanoseconds limit) {
    const auto keys = gather_cards(ours.public_key(), 1, limit);
    if (!keys)
      return tl::unexpected{keys.error()};
    const auto key = batch_key(next_key(), store_->rank());
    return meet(limit).and_then([&] { return store_->get(0, key); }).and_then([&](auto&& batch) {
      constexpr auto length = launcher_protocol::secret_bytes;
      const std::size_t start = (store_->rank() - 1) % secrets_per_value * length;
      return ours.apply_pad(keys->front(), batch.substr(std::min(start, batch.size()), length));
    });
  }

  static std::string batch_key(const std::string& round, int rank) {
    return fmt::format("{}.{}", round, (rank - 1) / secrets_per_value);
  }

  /// A rank that has left the others waiting says no farewell, so that the launcher ends them.
  void close() {
    if (owner_ != ::getpid())
      return;
    if (const std::unique_lock lock{in_use_, std::try_to_lock}; lock && !out_of_step_)
      store_.reset();
  }

  std::mutex in_use_;
  std::unique_ptr<key_store> store_;
  pid_t owner_ = 0;
  std::uint64_t rounds_ = 0;
  bool out_of_step_ = false;
};

class foreign_client final : public bootstrap {
public:
  foreign_client(int rank, int size, std::string secret, std::chrono::nanoseconds timeout)
      : rank_(rank), size_(size), secret_(std::move(secret)), timeout_(timeout) {}

  int rank() const override { return rank_; }
  int size() const override { return size_; }
  const std::string& secret() const override { return secret_; }

  result<std::vector<std::string>> exchange(const std::string& card) override {
    return launcher_session::of_process().gather(card, timeout_);
  }

private:
  int rank_;
  int size_;
  std::string secret_;
  std::chrono::nanoseconds timeout_;
};

} // namespace

void note_launcher_variables(config& values) {
  const auto note = [&](const char* name) {
    if (const char* value = std::getenv(name); value != nullptr && *value != '\0')
      values.launcher_variables.emplace_back(name, value);
  };
  std::ranges::for_each(protocol_variables, note);
  std::ranges::for_each(launcher_signs, note, &launcher_sign::variable);
}

bool abort_through_foreign_launcher(int status) {
  return launcher_session::of_process().abort_job(status);
}

result<std::unique_ptr<bootstrap>> foreign_bootstrap(const config& values) {
  const auto kind = detect_launcher(values);
  if (!kind)
    return tl::unexpected{kind.error()};
  if (*kind == launcher_kind::none)
    return nullptr;

  auto& session = launcher_session::of_process();
  const auto place = session.open(*kind, values);
  if (!place)
    return tl::unexpected{place.error()};
  const auto [rank, size] = *place;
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
  return std::make_unique<foreign_client>(rank, size, std::move(*secret), values.start_timeout);
}

} // namespace tutti::detail
