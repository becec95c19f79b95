// A transport over Unix datagram sockets, which lose nothing: TUTTI_TRANSPORTS=@datagrams

#include <tutti/transport_plugin.hpp>

#include <cerrno>
#include <cstring>

#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

namespace {

using namespace tutti::plugin;

class datagram_peer final : public peer {
public:
  datagram_peer(int socket, std::string_view address, int& failure)
      : socket_(socket), address_(address), failure_(failure) {}

  send_status send(byte_view message, const registration*, request_context&) override {
    if (::sendto(socket_, message.data(), message.size(), 0,
                 reinterpret_cast<const sockaddr*>(address_.data()),
                 static_cast<socklen_t>(address_.size())) >= 0)
      return send_status::done;
    failure_ = errno;
    return failure_ == EAGAIN ? send_status::no_resource : send_status::failed;
  }

private:
  int socket_;
  std::string address_;
  int& failure_;
};

class datagram_port final : public port {
public:
  datagram_port() = default;
  datagram_port(const datagram_port&) = delete;
  ~datagram_port() override { ::close(traits_.descriptor); }

  bool open() {
    traits_.descriptor = ::socket(AF_UNIX, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    // Bound without a name, the socket gets one from the kernel.
    sockaddr_un own{.sun_family = AF_UNIX};
    socklen_t size = sizeof own;
    auto* const name = reinterpret_cast<sockaddr*>(&own);
    if (::bind(traits_.descriptor, name, sizeof own.sun_family) != 0 ||
        ::getsockname(traits_.descriptor, name, &size) != 0)
      return false;
    traits_.address.assign(reinterpret_cast<const char*>(&own), size);
    return true;
  }

  const port_traits& traits() const override { return traits_; }

  outcome<std::unique_ptr<peer>> connect(std::string_view address) override {
    return std::make_unique<datagram_peer>(traits_.descriptor, address, failure_);
  }

  std::span<const event> poll() override {
    const auto size = ::recv(traits_.descriptor, inbox_.data(), inbox_.size(), 0);
    if (size < 0)
      return {};
    last_ = {event::type::message, std::span{inbox_}.first(size)};
    return {&last_, 1};
  }

  bool arm() override { return true; }
  std::string last_failure() const override { return std::strerror(failure_); }

private:
  port_traits traits_{.dialect = "datagrams", .summary = "Unix datagram sockets"};
  std::array<std::byte, largest_message> inbox_{};
  event last_{};
  int failure_ = 0;
};

outcome<port_list> open_ports(const port_options&) {
  auto only = std::make_unique<datagram_port>();
  if (!only->open())
    return tl::unexpected{std::string{"no socket: "} + std::strerror(errno)};
  port_list ports;
  ports.push_back(std::move(only));
  return ports;
}

constexpr transport table{open_ports};

} // namespace

TUTTI_PLUGIN(table);
