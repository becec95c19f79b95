
#include "runtime/base/descriptor_passing.hpp"
#include "runtime/base/forks.hpp"
#include "runtime/base/os.hpp"
#include "runtime/bootstrap/launcher_clients.hpp"
#include "runtime/bootstrap/launcher_protocol.hpp"

#include <tutti/detail/abort.hpp>

#include <fmt/format.h>

#include <algorithm>
#include <atomic>

#include <sys/socket.h>
#include <unistd.h>

namespace tutti::detail {
namespace {

namespace wire = launcher_protocol;
using namespace std::chrono_literals;

/// How long the launcher has to answer. That includes saying who is missing once `start_timeout`
/// has passed.
constexpr auto answer_timeout = 5s;

/// The socket to `tutti run`, and the process that has started a node with it.
std::atomic<int> tutti_run_socket = -1;
std::atomic<pid_t> launched_process = 0;

/// Whether this process's last node was expelled, and none has started since.
std::atomic<bool> must_rejoin = false;

result<std::string> read_exactly(int fd, std::size_t count) {
  std::string bytes;
  while (bytes.size() < count)
    if (auto got = receive_more(fd, bytes, count - bytes.size(), answer_timeout, "the launcher");
        !got)
      return tl::unexpected{got.error()};
  return bytes;
}

result<void> send_to_launcher(int socket, const std::string& packet, const unique_fd& passed) {
  for (backoff retries{0s, 1ms}; !send_with_descriptor(socket, packet, passed.get());
       retries.pause()) {
    if (errno == EPIPE || errno == ECONNRESET)
      return start_failure("the launcher has gone");
    // A user may have only so many descriptors in flight, and nothing signals that there is room.
    if (errno != EINTR && errno != EAGAIN && errno != ETOOMANYREFS)
      return os_failure("write to the launcher");
    if (retries.waited() > answer_timeout)
      return start_failure("the launcher does not answer");
  }
  return {};
}

result<std::vector<std::string>> split_records(std::string_view body, int count) {
  byte_reader in{body};
  std::vector<std::string> records(count);
  for (std::string& each : records)
    if (!in.list(each))
      return failure(errc::protocol_error, joining_the_job, "the launcher's answer is cut short");
  return records;
}

class tutti_run_client final : public bootstrap {
public:
  tutti_run_client(const config& values, const wire::greeting& hello)
      : bootstrap(values.rank, values.size, {hello.secret.begin(), hello.secret.end()}),
        socket_(values.launcher_fd), timeout_(values.start_timeout),
        restarted_(hello.restarted != 0) {}

  std::uint64_t number() const override { return number_; }

  result<std::vector<std::string>> exchange(const std::string& record) override {
    auto records = ask(wire::purpose::exchange, record);
    if (records && step_ == wire::last_step)
      must_rejoin = false;
    step_ += records ? 1 : 0;
    return records;
  }

  result<std::vector<std::string>> running() override {
    if (must_rejoin)
      return ask(wire::purpose::expelled, {});
    return restarted_ ? ask(wire::purpose::running, {}) : std::vector<std::string>{};
  }

  // A failure does not matter: if the launcher has gone, nobody can ask it for the record.
  void tell_rejoined(const std::string& record) override {
    must_rejoin = false;
    static_cast<void>(ask(wire::purpose::rejoined, record));
  }

private:
  result<std::vector<std::string>> ask(wire::purpose what, const std::string& record) {
    const auto stream = post(what, record);
    if (!stream)
      return tl::unexpected{stream.error()};
    if (!becomes_ready(stream->get(), POLLIN, timeout_))
      ::shutdown(stream->get(), SHUT_WR);

    const auto head = read_exactly(stream->get(), sizeof(wire::answer));
    if (!head)
      return tl::unexpected{head.error()};
    wire::answer answer;
    byte_reader{*head}.plain(answer);
    const auto body = read_exactly(stream->get(), answer.body_bytes);
    if (!body)
      return tl::unexpected{body.error()};
    if (answer.blamed_rank != wire::answer::nobody)
      return failure(errc::start_failed, joining_the_job, *body, answer.blamed_rank);
    number_ = answer.number;
    return split_records(*body, size());
  }

  /// Sends `record`, and returns the stream on which the answer will come.
  result<unique_fd> post(wire::purpose what, const std::string& record) const {
    if (record.size() > wire::max_record_bytes)
      return failure(errc::invalid_argument, joining_the_job,
                     fmt::format("this rank's addresses take {} bytes, and the limit is {}",
                                 record.size(), wire::max_record_bytes));
    int ends[2];
    if (::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
      return os_failure("open a socket to the launcher");
    unique_fd ours{ends[0]};
    const unique_fd theirs{ends[1]};
    if (auto sent =
            send_to_launcher(socket_, wire::encode(wire::request{what, step_}) + record, theirs);
        !sent)
      return tl::unexpected{sent.error()};
    return ours;
  }

  int socket_; ///< Borrowed: later nodes need it too.
  std::chrono::nanoseconds timeout_;
  bool restarted_;
  std::uint32_t step_ = 0;
  std::uint64_t number_ = 0;
};

bool has_option(int fd, int name, int expected) {
  int value = 0;
  socklen_t length = sizeof value;
  return ::getsockopt(fd, SOL_SOCKET, name, &value, &length) == 0 && value == expected;
}

/// Only peeks, since by now `fd` may be a file or a socket of the program's.
result<wire::greeting> peek_at_greeting(int fd) {
  char buffer[sizeof(wire::greeting)];
  ssize_t got = 0;
  if (has_option(fd, SO_DOMAIN, AF_UNIX) && has_option(fd, SO_TYPE, SOCK_SEQPACKET))
    got = std::max<ssize_t>(0, ::recv(fd, buffer, sizeof buffer, MSG_PEEK | MSG_DONTWAIT));
  const std::string_view bytes{buffer, static_cast<std::size_t>(got)};

  constexpr wire::preamble ours;
  wire::preamble theirs;
  if (!byte_reader{bytes}.plain(theirs) || theirs.magic != ours.magic)
    return start_failure(
        fmt::format("descriptor {} (TUTTI_LAUNCHER_FD) is not a socket of `tutti run`; "
                    "a program in between may have closed it",
                    fd));
  wire::greeting hello;
  if (theirs.version != ours.version || !byte_reader{bytes}.plain(hello))
    return failure(errc::incompatible, joining_the_job,
                   fmt::format("`tutti run` speaks version {} of the start-up protocol, and this "
                               "program version {}",
                               theirs.version, ours.version));
  return hello;
}

} // namespace

bool leads_to_tutti_run(int fd) {
  return peek_at_greeting(fd).has_value();
}

void remember_tutti_run(int fd) {
  tutti_run_socket = fd;
  launched_process = ::getpid();
  close_in_forks(fd);
}

void note_expulsion() {
  must_rejoin = true;
}

bool abort_through_launcher(int status) {
  if (launched_process != ::getpid() || !leads_to_tutti_run(tutti_run_socket))
    return abort_through_external_launcher(status);
  const auto packet =
      wire::encode(wire::request{wire::purpose::abort}) + wire::encode(wire::exit_status{status});
  return becomes_ready(tutti_run_socket, POLLOUT, answer_timeout) &&
         ::send(tutti_run_socket, packet.data(), packet.size(), MSG_NOSIGNAL | MSG_DONTWAIT) > 0;
}

result<std::unique_ptr<bootstrap>> tutti_run_bootstrap(const config& values) {
  const auto hello = peek_at_greeting(values.launcher_fd);
  if (!hello)
    return tl::unexpected{hello.error()};
  if (hello->rank != values.rank || hello->size != values.size)
    return failure(errc::invalid_setting, joining_the_job,
                   fmt::format("the settings say rank {} of {}, but `tutti run` started this "
                               "process as rank {} of {}",
                               values.rank, values.size, hello->rank, hello->size));
  remember_tutti_run(values.launcher_fd);
  return std::make_unique<tutti_run_client>(values, *hello);
}

} // namespace tutti::detail
