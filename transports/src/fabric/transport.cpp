#include "fabric/connection.hpp"
#include "fabric_transport.hpp"
#include "listener.hpp"
#include "tcp/address.hpp"

namespace tutti::detail::fabric {

namespace {

/// Its address and routes are those of the lifelines.
class fabric_transport final : public transport {
public:
  fabric_transport(poller& owner, std::string_view name, port_list ports, tcp::listening socket,
                   std::string secret, duration patience)
      : hub_({owner, *this, name, std::move(ports), std::move(secret), patience}),
        address_(std::move(socket.address)),
        listener_(owner, std::move(socket.socket), [this](unique_fd caller) {
          accepted(
              std::make_unique<connection>(hub_, std::move(caller), connection::side::acceptor));
        }) {
    owner.add(*this);
  }

  ~fabric_transport() override { hub_.owner().remove(*this); }

  std::string_view name() const override { return hub_.name(); }
  std::string address() const override { return address_; }

  // Between shm and tcp. Of the two plug-ins, all processes must prefer the same.
  duration latency() const override { return std::chrono::microseconds{name() == "ucx" ? 2 : 3}; }

  std::vector<std::string> routes(std::string_view address, bool same_host) const override {
    return tcp::routes_to(address, same_host);
  }

  result<std::unique_ptr<channel>> dial(const std::string& route) override {
    auto socket = tcp::connect_to(route);
    if (!socket)
      return tl::unexpected{socket.error()};
    return std::make_unique<connection>(hub_, std::move(*socket), connection::side::dialer);
  }

  void suspend() override { listener_.suspend(); }
  result<void> resume() override { return listener_.resume(); }

  bool poll() override { return hub_.poll(); }
  bool arm() override { return hub_.arm(); }

private:
  hub hub_;
  std::string address_;
  listener listener_;
};

} // namespace

result<std::unique_ptr<transport>> open(poller& owner, std::string_view name, port_list ports,
                                        const config& values, reach extent,
                                        std::string_view secret) {
  // A single port is meant for tcp.
  config listening = values;
  if (values.ports.first == values.ports.last)
    listening.ports = {};
  auto socket = tcp::listen_for(extent, listening);
  if (!socket)
    return tl::unexpected{socket.error()};
  // That leaves the next transport time to be tried.
  const auto patience = values.connect_timeout / 3;
  return std::make_unique<fabric_transport>(owner, name, std::move(ports), std::move(*socket),
                                            std::string{secret}, patience);
}

} // namespace tutti::detail::fabric
