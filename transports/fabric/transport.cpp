#include "runtime/base/addresses.hpp"
#include "transports/fabric/connection.hpp"
#include "transports/fabric/factory.hpp"
#include "transports/sockets/address.hpp"
#include "transports/sockets/listener.hpp"
#include "transports/sockets/tcp_socket.hpp"

namespace tutti::detail::fabric {

namespace {

/// The transport over one plug-in. Peers dial its control sockets, so it has a TCP address.
class fabric_transport final : public transport {
public:
  fabric_transport(poller& owner, std::string_view name, port_list ports, tcp::listening socket,
                   std::string secret, duration timeout, tls_mode mode)
      : tls_(mode != tls_mode::off ? std::make_unique<tcp::tls_context>(secret) : nullptr),
        worker_({owner, *this, std::string{name}, std::move(ports), std::move(secret), timeout}),
        address_(std::move(socket.address)),
        listener_(owner, std::move(socket.socket), [this](unique_fd caller) {
          accepted(std::make_unique<connection>(worker_, secure(std::move(caller), role::acceptor),
                                                nullptr));
        }) {
    owner.add(*this);
  }

  ~fabric_transport() override { worker_.owner().remove(*this); }

  std::string_view name() const override { return worker_.name(); }
  std::string address() const override { return address_; }

  // Ranks it between shm and tcp, and among the fabrics so that all processes choose alike.
  duration latency() const override {
    constexpr std::array<std::string_view, 3> built_in{"portals", "ucx", "ofi"};
    const auto place = std::ranges::find(built_in, name());
    return std::chrono::microseconds{2} +
           std::chrono::nanoseconds{place == built_in.end() ? 0 : 1 + (place - built_in.begin())};
  }

  std::vector<std::string> routes(std::string_view address, bool same_host) const override {
    return tcp::routes_to(address, same_host, own_);
  }

  result<std::unique_ptr<channel>> dial(const std::string& route) override {
    const auto call = [this, route] {
      return tcp::connect_to(route).map(
          [this](unique_fd socket) { return secure(std::move(socket), role::dialer); });
    };
    auto socket = call();
    if (!socket)
      return tl::unexpected{socket.error()};
    return std::make_unique<connection>(worker_, std::move(*socket), call);
  }

  void suspend() override { listener_.suspend(); }
  result<void> resume() override { return listener_.resume(); }

  bool poll() override { return worker_.poll(); }
  bool arm() override { return worker_.arm(); }

private:
  // A control socket carries so little that it uses TLS even within a host.
  tcp_stream secure(unique_fd socket, role side) {
    auto tls = tls_ ? std::make_unique<tcp::tls_session>(*tls_, socket.get(), side) : nullptr;
    return {std::move(socket), std::move(tls)};
  }

  std::unique_ptr<tcp::tls_context> tls_;
  tcp::interface_list own_ = tcp::list_interfaces();
  worker worker_;
  std::string address_;
  listener listener_;
};

} // namespace

result<std::unique_ptr<transport>> open(poller& owner, std::string_view name, port_list ports,
                                        const config& values, reach extent,
                                        std::string_view secret) {
  // If the setting `ports` names a single port, the tcp transport has it, so take any other.
  config listening = values;
  if (values.ports.first == values.ports.last) {
    listening.ports = {};
    for (std::string& each : listening.advertise)
      each = host_and_port{host_and_port::parse_with_any_port(each).value().host}.text();
  }
  auto socket = tcp::listen_for(extent, listening);
  if (!socket)
    return tl::unexpected{socket.error()};
  // A third leaves time for the next transport, before the dial or the peer is given up.
  auto timeout = values.connect_timeout / 3;
  if (is_listed(values, "tcp") && values.liveness_timeout > duration::zero())
    timeout = std::min(timeout, values.liveness_timeout / 3);
  return std::make_unique<fabric_transport>(owner, name, std::move(ports), std::move(*socket),
                                            std::string{secret}, timeout, values.tls);
}

} // namespace tutti::detail::fabric
