#include "launchers/foreign.hpp"

#include "failure.hpp"
#include "launcher_protocol.hpp"
#include "launchers/key_store.hpp"
#include "os.hpp"
#include "setting_text.hpp"

#include <climits>
#include <fmt/format.h>

#include <cstdlib>
#include <mutex>

#include <sys/stat.h>
#include <unistd.h>

namespace tutti::detail {
namespace {

constexpr int most_launched_ranks = 0xffff;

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

result<launcher_kind> detect_launcher(const config& values) {
  if (values.launcher != launcher_kind::automatic)
    return values.launcher;
  // One launcher may start another's daemons, which pass its variables on, but not its socket.
  const bool pmix = variable_in(values, "PMIX_RANK") != nullptr;
  if (variable_in(values, "PMI_FD") && (!pmix || pmi_socket(values)))
    return launcher_kind::pmi;
  if (pmix)
    return launcher_kind::pmix;
  // Going on would silently run as many jobs of one.
  constexpr auto way_out = "or set TUTTI_LAUNCHER=none to run each process alone";
  if (variable_in(values, "PMI_PORT"))
    return start_failure(fmt::format(
        "the launcher offers PMI on a port (PMI_PORT); make it pass PMI_FD, {}", way_out));
  if (const int tasks = number_in(values, "SLURM_STEP_NUM_TASKS", 1, INT_MAX).value_or(1);
      tasks > 1)
    return start_failure(fmt::format(
        "srun started {} tasks with no way to meet; give it --mpi=pmix or --mpi=pmi2, {}", tasks,
        way_out));
  return launcher_kind::none;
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

  /// The cards of the first `givers` ranks. Every rank calls it.
  result<std::vector<std::string>> gather(const std::string& card, int givers,
                                          std::chrono::nanoseconds limit) {
    const std::lock_guard lock{in_use_};
    auto cards = usable().and_then([&] { return meet(card, givers, limit); });
    out_of_step_ = !cards;
    return cards;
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

  result<std::vector<std::string>> meet(const std::string& card, int givers,
                                        std::chrono::nanoseconds limit) {
    const auto key = fmt::format("tutti-{}", rounds_++);
    const auto given = store_->rank() < givers ? store_->put(key, card) : result<void>{};
    const auto all_came = given.and_then([&] { return store_->fence(limit); });
    if (!all_came)
      return tl::unexpected{all_came.error()};
    if (!*all_came)
      return start_failure(
          fmt::format("not all of the {} ranks arrived within start_timeout", store_->size()));
    std::vector<std::string> cards;
    for (int rank = 0; rank < givers; ++rank) {
      auto got = rank == store_->rank() ? card : store_->get(rank, key);
      if (!got)
        return tl::unexpected{got.error()};
      cards.push_back(std::move(*got));
    }
    return cards;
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
    return launcher_session::of_process().gather(card, size_, timeout_);
  }

private:
  int rank_;
  int size_;
  std::string secret_;
  std::chrono::nanoseconds timeout_;
};

} // namespace

void note_launcher_variables(config& values) {
  for (const char* name :
       {"PMIX_RANK", "PMI_FD", "PMI_RANK", "PMI_SIZE", "PMI_PORT", "SLURM_STEP_NUM_TASKS"})
    if (const char* value = std::getenv(name); value != nullptr && *value != '\0')
      values.launcher_variables.emplace_back(name, value);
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
  // Rank 0 draws the secret.
  constexpr auto secret_bytes = launcher_protocol::secret_bytes;
  auto drawn = session.gather(random_bytes(secret_bytes), 1, values.start_timeout);
  if (!drawn)
    return tl::unexpected{drawn.error()};
  if (drawn->front().size() != secret_bytes)
    return failure(errc::protocol_error, joining_the_job, "the launcher garbled the job's secret");
  return std::make_unique<foreign_client>(rank, size, std::move(drawn->front()),
                                          values.start_timeout);
}

} // namespace tutti::detail
