#pragma once

#include "apps/cli/script/network/delay_line.hpp"
#include "apps/cli/script/network/firewall.hpp"

namespace tutti::cli::script {

/// The hosts of a scenario: a network namespace each, on a bridge with no way out. The bridge is in
/// the caller's namespace, which must be a new one. Each method throws a `setup_error` if the
/// machine cannot do it.
class network {
  struct namespaces;

public:
  /// Puts the calling thread on a host, so that a process that it starts is there.
  class host_scope {
  public:
    host_scope(const network& net, int host) : host_scope(net, net.hosts_[host], name_of(host)) {}
    host_scope(const host_scope&) = delete;
    ~host_scope();

  private:
    friend network;
    host_scope(const network& net, const namespaces& there, const std::string& name);

    const network& net_;
  };

  /// If `named`, the caller has a UTS namespace of its own, and each host gets one too.
  network(const scenario& plan, const process_spawner& spawner, bool named);

  static std::string name_of(int host);

  /// What /etc/hosts says there.
  static std::string hosts_file(int hosts);

  /// Each of these faults replaces the last of its kind.
  void apply(const partition& split) { firewall_.apply(split); }
  void apply(const flapping& link) { firewall_.apply(link); }
  void apply(const packet_loss& loss) { firewall_.apply(loss); }
  void apply(const packet_delay& delay);

  void apply(const connection_reset& reset) const;
  void apply(heal all);

  /// When a flapping link next goes up or down, for which `update_flapping` must be called.
  time_point next_change() const { return firewall_.next_change(); }
  void update_flapping() { firewall_.update_flapping(); }

private:
  struct namespaces {
    static namespaces current(bool named);
    bool enter() const;

    detail::unique_fd net;
    detail::unique_fd uts;
  };

  void wire_up(bool single_packets) const;
  void wire_up_delay_line() const;
  void run_ip(const std::string& lines) const;

  const process_spawner& spawner_;
  namespaces bridge_;
  std::vector<namespaces> hosts_;
  /// Where the links of the delay line are. Only a scenario that delays packets has one.
  std::optional<namespaces> delay_namespaces_;
  std::unique_ptr<delay_line> delay_line_;
  firewall firewall_;
};

} // namespace tutti::cli::script
