#pragma once

#include "arrival_arena.hpp"
#include "joined.hpp"
#include "mapping.hpp"

#include <ucp/api/ucp.h>

namespace tutti::plugin::ucx {

inline constexpr unsigned message_id = 0;

inline tl::unexpected<std::string> refusal(const std::string& what, ucs_status_t status) {
  return tl::unexpected{"UCX cannot " + what + ": " + ucs_status_string(status)};
}

inline byte_view text_of(ucs_status_t status) {
  return std::as_bytes(std::span{std::string_view{ucs_status_string(status)}});
}

template <auto Release>
struct releaser {
  void operator()(auto* object) const { Release(object); }
};

template <class T, void (*Release)(T*)>
using owned = std::unique_ptr<T, releaser<Release>>;

/// What UCX's own rendezvous has announced.
struct announced {
  void* descriptor;
  std::size_t size;
};

/// A UCX worker on one device. UCX posts the receives itself.
class ucx_port final : public port {
public:
  ucx_port() = default;
  ucx_port(const ucx_port&) = delete;
  ~ucx_port() override;

  outcome<void> open(const std::string& device, const port_options& wanted);

  const port_traits& traits() const override { return traits_; }
  outcome<std::unique_ptr<peer>> connect(std::string_view address) override;
  outcome<std::unique_ptr<registration>> register_memory(std::span<std::byte> memory,
                                                         use purpose) override;
  outcome<std::unique_ptr<allocation>> allocate(std::size_t size) override;
  std::span<const event> poll() override;
  bool arm() override;
  void decline(void* loan) override;
  std::string last_failure() const override { return ucs_status_string(last_failure_); }

private:
  friend class ucx_peer;

  outcome<void> open_context(const std::string& device, const port_options& wanted);
  std::vector<std::string> resources() const;
  void recycle();
  ucs_status_t keep(const void* header, std::size_t header_size, void* data, std::size_t size,
                    bool announces);
  static ucs_status_t on_message(void* subject, const void* header, std::size_t header_size,
                                 void* data, std::size_t size, const ucp_am_recv_param_t* how);

  port_traits traits_;
  ucs_status_t last_failure_ = UCS_OK;
  /// Callbacks add to `events_`, also during a send, while `poll` hands out `ready_`.
  std::vector<event> events_;
  std::vector<event> ready_;
  std::size_t handed_out_ = 0;
  /// The data of both is either borrowed from UCX, or copied into `copies_`.
  std::vector<void*> borrowed_;
  arrival_arena copies_;
  /// What the requests of closed peers still refer to.
  std::vector<std::shared_ptr<void>> stranded_;
  joined_datatype joined_;
  owned<ucp_context, ucp_cleanup> context_;
  owned<ucp_worker, ucp_worker_destroy> worker_;
};

} // namespace tutti::plugin::ucx
