// libfabric as a transport, on the reliable datagram endpoints that every provider has.

#include "offers.hpp"

#include <cstdlib>
#include <cstring>
#include <random>

#include <rdma/fabric.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_rma.h>

#if FI_VERSION(FI_MAJOR_VERSION, FI_MINOR_VERSION) >= FI_VERSION(1, 18)
#include <rdma/fi_ext.h>
#endif

namespace tutti::plugin::ofi {
namespace {

constexpr std::size_t posted_receives = 64;

// Room for all that can be under way with hundreds of busy peers. More is refused, not overrun.
constexpr std::size_t queue_size = 16 << 10;

static_assert(sizeof(request_context) >= sizeof(fi_context2));

tl::unexpected<std::string> refusal(const std::string& what, ssize_t code) {
  return tl::unexpected{"libfabric cannot " + what + ": " + fi_strerror(static_cast<int>(-code))};
}

struct closer {
  void operator()(fi_info* all) const { fi_freeinfo(all); }
  void operator()(auto* object) const { fi_close(&object->fid); }
};

template <class T>
using owned = std::unique_ptr<T, closer>;
using owned_info = owned<fi_info>;

/// Calls one of the functions that make an object in their last argument but one.
template <class T, class Function, class... Args>
int make(owned<T>& object, Function open, Args... args) {
  T* made = nullptr;
  const int code = open(args..., &made, nullptr);
  object.reset(code == 0 ? made : nullptr);
  return code;
}

/// The descriptor of registered memory, as peers get it.
struct remote_name {
  std::uint64_t address;
  std::uint64_t key;
};

struct region final : registration {
  byte_view descriptor() const override { return std::as_bytes(std::span{&name, 1}); }

  owned<fid_mr> handle;
  remote_name name{};
};

struct remote_region final : imported_memory {
  remote_name name{};
};

void* handle_of(const registration* local) {
  return local != nullptr ? fi_mr_desc(static_cast<const region*>(local)->handle.get()) : nullptr;
}

struct alignas(64) inbox {
  fi_context2 context;
  std::array<std::byte, largest_message> bytes;
};

class ofi_port final : public port {
public:
  ofi_port() = default;
  ofi_port(const ofi_port&) = delete;

  ~ofi_port() override {
    // Drains the queue first, since closing over verbs may crash otherwise: see `~ofi_peer`.
    for (int i = 0; i < 256 && hardware_ && has_receives_ && !ofi_port::poll().empty(); ++i) {
    }
    // Posted receives hold their registration, unless that is bound to the endpoint.
    if (has_mode(FI_MR_ENDPOINT))
      inbox_region_.reset();
    endpoint_.reset();
  }

  outcome<void> open(fi_info& offer, bool in_hardware);

  const port_traits& traits() const override { return traits_; }
  outcome<std::unique_ptr<peer>> connect(std::string_view address) override;

  outcome<std::unique_ptr<registration>> register_memory(std::span<std::byte> memory,
                                                         use purpose) override {
    if (is_local(purpose) && !has_mode(FI_MR_LOCAL) && !hardware_)
      return nullptr;
    auto made = std::make_unique<region>();
    const std::uint64_t access = purpose == use::source     ? FI_SEND | FI_WRITE
                                 : purpose == use::target   ? FI_RECV | FI_READ
                                 : purpose == use::lasting  ? FI_READ | FI_WRITE
                                 : purpose == use::readable ? FI_REMOTE_READ
                                                            : FI_REMOTE_READ | FI_REMOTE_WRITE;
    int code = make(made->handle, fi_mr_reg, domain_.get(), memory.data(), memory.size(), access,
                    0U, ++last_key_ & key_mask_, 0U);
    if (code == 0 && has_mode(FI_MR_ENDPOINT))
      code = fi_mr_bind(made->handle.get(), &endpoint_->fid, 0);
    if (code == 0 && has_mode(FI_MR_ENDPOINT))
      code = fi_mr_enable(made->handle.get());
    if (code != 0)
      return refusal("register memory", code);
    made->name = {has_mode(FI_MR_VIRT_ADDR) ? reinterpret_cast<std::uintptr_t>(memory.data()) : 0,
                  fi_mr_key(made->handle.get())};
    return made;
  }

  std::span<const event> poll() override {
    if (!idle_.empty())
      if (const auto code = post_receives(); code != 0) [[unlikely]]
        return report(event::type::broken, "a receive cannot be posted", code);
    std::array<fi_cq_msg_entry, events_per_poll> entries;
    const auto count = fi_cq_read(queue_.get(), entries.data(), entries.size());
    if (count <= 0)
      return count == -FI_EAGAIN || count == 0 ? std::span<const event>{} : read_error(count);
    for (ssize_t i = 0; i < count; ++i) {
      if (inbox* const filled = as_inbox(entries[i].op_context)) {
        idle_.push_back(filled);
        batch_[i] = {event::type::message, {filled->bytes.data(), entries[i].len}};
      } else {
        batch_[i] = {
            event::type::finished, {}, static_cast<request_context*>(entries[i].op_context)};
      }
    }
    return {batch_.data(), static_cast<std::size_t>(count)};
  }

  bool arm() override {
    fid* waited_on = &queue_->fid;
    return idle_.empty() &&
           (traits_.descriptor < 0 || fi_trywait(fabric_.get(), &waited_on, 1) == FI_SUCCESS);
  }

  std::string last_failure() const override { return fi_strerror(last_failure_); }

private:
  friend class ofi_peer;

  int open_queue();
  int open_endpoint(fi_info& offer);
  std::size_t longest_send() const;
  bool can_stop_transfers(const fi_info& offer) const;

  bool has_mode(int mode) const { return (memory_mode_ & mode) != 0; }

  inbox* as_inbox(void* context) const {
    const auto place = reinterpret_cast<std::uintptr_t>(context) -
                       reinterpret_cast<std::uintptr_t>(inboxes_->data());
    return place < sizeof *inboxes_ ? static_cast<inbox*>(context) : nullptr;
  }

  ssize_t post_receives() {
    for (; !idle_.empty(); idle_.pop_back()) {
      inbox& next = *idle_.back();
      if (const auto code = fi_recv(endpoint_.get(), next.bytes.data(), next.bytes.size(),
                                    inbox_handle_, FI_ADDR_UNSPEC, &next))
        return code == -FI_EAGAIN ? 0 : code;
    }
    return 0;
  }

  std::span<const event> report(event::type kind, const std::string& what, ssize_t code,
                                void* context = nullptr) {
    cause_ = what + ": " + fi_strerror(static_cast<int>(-code));
    batch_[0] = {kind, std::as_bytes(std::span{cause_}), static_cast<request_context*>(context)};
    return {batch_.data(), 1};
  }

  [[gnu::cold]] std::span<const event> read_error(ssize_t code) {
    fi_cq_err_entry entry{};
    if (code != -FI_EAVAIL)
      return report(event::type::broken, "the completion queue cannot be read", code);
    code = fi_cq_readerr(queue_.get(), &entry, 0) > 0 ? -std::abs(entry.err) : -FI_EAGAIN;
    if (code == -FI_EAGAIN)
      return {};
    if (code == -FI_EOVERRUN)
      return report(event::type::broken, "completions were lost", code);
    inbox* const failed_receive = as_inbox(entry.op_context);
    if (failed_receive != nullptr)
      idle_.push_back(failed_receive);
    // An error with no context is that of an injected send, or of the provider's own traffic.
    if (failed_receive != nullptr || entry.op_context == nullptr)
      return report(event::type::lost, "a message was lost", code);
    return report(event::type::failed, "an operation completed with an error", code,
                  entry.op_context);
  }

  send_status status_of(ssize_t code) {
    if (code == 0 || code == -FI_EAGAIN)
      return code == 0 ? send_status::posted : send_status::no_resource;
    last_failure_ = static_cast<int>(-code);
    // A provider connects on first use, which can wait until there are descriptors again.
    return code == -EMFILE || code == -ENFILE ? send_status::no_resource : send_status::failed;
  }

  port_traits traits_;
  bool hardware_ = false;
  bool has_receives_ = false;
  int memory_mode_ = 0;
  int last_failure_ = 0;
  std::uint64_t last_key_ = std::random_device{}();
  std::uint64_t key_mask_ = 0;
  std::string cause_;
  std::array<event, events_per_poll> batch_{};
  std::unique_ptr<std::array<inbox, posted_receives>> inboxes_ =
      std::make_unique_for_overwrite<std::array<inbox, posted_receives>>();
  /// The receive buffers that are not posted.
  std::vector<inbox*> idle_;
  void* inbox_handle_ = nullptr;
  owned<fid_fabric> fabric_;
  owned<fid_domain> domain_;
  owned<fid_av> addresses_;
  owned<fid_cq> queue_;
  std::unique_ptr<registration> inbox_region_;
  owned<fid_ep> endpoint_;
};

class ofi_peer final : public peer {
public:
  ofi_peer(ofi_port& owner, fi_addr_t address)
      : owner_(owner), endpoint_(owner.endpoint_.get()), address_(address) {}
  ofi_peer(const ofi_peer&) = delete;

  // Over verbs, libfabric 1.17 crashes if it closes a connection on which a message has just come.
  // An adapter needs no such closing: its transfers stop with their registrations. Nor does a
  // provider without transfers, such as shm, which crashes on a message from a peer that it
  // removed.
  ~ofi_peer() override {
    if (!owner_.hardware_ && owner_.traits_.max_transfer > 0 && is_removable())
      fi_av_remove(owner_.addresses_.get(), &address_, 1, 0);
  }

  bool send_now(byte_view message) override {
    const auto code = fi_inject(endpoint_, message.data(), message.size(), address_);
    return owner_.status_of(code) == send_status::posted;
  }

  send_status send(byte_view message, const registration* local, request_context& op) override {
    return owner_.status_of(
        fi_send(endpoint_, message.data(), message.size(), handle_of(local), address_, &op));
  }

  outcome<std::unique_ptr<imported_memory>> import(byte_view descriptor) override {
    auto made = std::make_unique<remote_region>();
    if (descriptor.size() != sizeof made->name)
      return refusal("read a key", -FI_EINVAL);
    std::memcpy(&made->name, descriptor.data(), sizeof made->name);
    return made;
  }

  send_status read(const imported_memory& from, std::uint64_t offset, std::span<std::byte> into,
                   const registration* local, request_context& op) override {
    const remote_name& remote = static_cast<const remote_region&>(from).name;
    return owner_.status_of(fi_read(endpoint_, into.data(), into.size(), handle_of(local), address_,
                                    remote.address + offset, remote.key, &op));
  }

  send_status write(const imported_memory& to, std::uint64_t offset, byte_view from,
                    const registration* local, request_context& op) override {
    const remote_name& remote = static_cast<const remote_region&>(to).name;
    const iovec source{const_cast<std::byte*>(from.data()), from.size()};
    const fi_rma_iov target{remote.address + offset, from.size(), remote.key};
    void* handle = handle_of(local);
    const fi_msg_rma message{&source, &handle, 1, address_, &target, 1, &op, 0};
    return owner_.status_of(fi_writemsg(endpoint_, &message, FI_COMPLETION | FI_DELIVERY_COMPLETE));
  }

private:
  /// Libfabric 1.17 crashes if it removes a peer to which it could not begin to connect, and then
  /// there is nothing to stop. So once a call has failed, an empty message, which peers ignore,
  /// finds out.
  bool is_removable() {
    if (owner_.last_failure_ == 0)
      return true;
    const auto code = fi_inject(endpoint_, nullptr, 0, address_);
    return code == 0 || code == -FI_EAGAIN;
  }

  ofi_port& owner_;
  fid_ep* endpoint_;
  fi_addr_t address_;
};

outcome<std::unique_ptr<peer>> ofi_port::connect(std::string_view address) {
  // The provider takes as many bytes as its addresses have.
  std::string padded{address};
  padded.resize(std::max<std::size_t>(address.size() + 1, FI_NAME_MAX));
  fi_addr_t entry = FI_ADDR_NOTAVAIL;
  const int count = fi_av_insert(addresses_.get(), padded.data(), 1, &entry, 0, nullptr);
  if (count != 1)
    return refusal("take the peer's address", count < 0 ? count : -FI_EINVAL);
  return std::make_unique<ofi_peer>(*this, entry);
}

int ofi_port::open_queue() {
  const auto open_with = [&](fi_wait_obj waiting) {
    fi_cq_attr wanted{.size = queue_size, .format = FI_CQ_FORMAT_MSG, .wait_obj = waiting};
    return make(queue_, fi_cq_open, domain_.get(), &wanted);
  };
  if (open_with(FI_WAIT_FD) == 0 && fi_control(&queue_->fid, FI_GETWAIT, &traits_.descriptor) == 0)
    return 0;
  traits_.descriptor = -1;
  return open_with(FI_WAIT_NONE);
}

int ofi_port::open_endpoint(fi_info& offer) {
  fi_av_attr table{.type = FI_AV_TABLE};
  int code = make(fabric_, fi_fabric, offer.fabric_attr);
  if (code == 0)
    code = make(domain_, fi_domain, fabric_.get(), &offer);
  if (code == 0)
    code = make(addresses_, fi_av_open, domain_.get(), &table);
  if (code == 0)
    code = open_queue();
  if (code == 0)
    code = make(endpoint_, fi_endpoint, domain_.get(), &offer);
  if (code == 0)
    code = fi_ep_bind(endpoint_.get(), &addresses_->fid, 0);
  if (code == 0)
    code = fi_ep_bind(endpoint_.get(), &queue_->fid, FI_TRANSMIT | FI_RECV);
  if (code == 0)
    code = fi_enable(endpoint_.get());
  return code;
}

std::size_t ofi_port::longest_send() const {
  std::size_t most = largest_message;
#if FI_VERSION(FI_MAJOR_VERSION, FI_MINOR_VERSION) >= FI_VERSION(1, 22)
  std::size_t size = sizeof most;
  fi_getopt(&endpoint_->fid, FI_OPT_ENDPOINT, FI_OPT_MAX_MSG_SIZE, &most, &size);
#endif
  return most;
}

/// Whether destroying a `peer` stops its transfers. On hardware they stop with their registrations,
/// but an EFA without reads of its own emulates them, and writes into the buffer afterwards.
bool ofi_port::can_stop_transfers(const fi_info& offer) const {
  if (provider_of(offer) == "efa") {
    bool emulated = true;
#if FI_VERSION(FI_MAJOR_VERSION, FI_MINOR_VERSION) >= FI_VERSION(1, 18)
    std::size_t size = sizeof emulated;
    fi_getopt(&endpoint_->fid, FI_OPT_ENDPOINT, FI_OPT_EFA_EMULATED_READ, &emulated, &size);
#endif
    return !emulated;
  }
  const char* const cleans = std::getenv("FI_AV_REMOVE_CLEANUP");
  return hardware_ || (provider_of(offer).ends_with("ofi_rxm") && cleans != nullptr &&
                       cleans == std::string_view{"1"});
}

outcome<void> ofi_port::open(fi_info& offer, bool in_hardware) {
  const auto version = fi_version();
  const auto which = std::string{provider_of(offer)} + " on " + offer.domain_attr->name;
  hardware_ = in_hardware;
  memory_mode_ = offer.domain_attr->mr_mode;
  key_mask_ = ~0ULL >> (64 - 8 * std::clamp<std::size_t>(offer.domain_attr->mr_key_size, 1, 8));
  traits_ = {.dialect = std::string{provider_of(offer)},
             .summary = "libfabric " + std::to_string(FI_MAJOR(version)) + "." +
                        std::to_string(FI_MINOR(version)) + ", " + which,
             .address = std::string(256, '\0'),
             .max_immediate = offer.tx_attr->inject_size};
  if (const int code = open_endpoint(offer))
    return refusal("open " + which, code);
  if (longest_send() < largest_message)
    return refusal("send 16 KiB with " + which, -FI_EMSGSIZE);
  if (can_stop_transfers(offer))
    traits_.max_transfer = std::min<std::size_t>(offer.ep_attr->max_msg_size, 1 << 30);
  // Without an adapter, a read costs only two more messages.
  if (!hardware_)
    traits_.least_zero_copy = 96 << 10;
  std::size_t size = traits_.address.size();
  if (const int code = fi_getname(&endpoint_->fid, traits_.address.data(), &size))
    return refusal("tell its address", code);
  traits_.address.resize(size);
  auto registered = register_memory(std::as_writable_bytes(std::span{*inboxes_}), use::target);
  if (!registered)
    return tl::unexpected{registered.error()};
  inbox_region_ = std::move(*registered);
  inbox_handle_ = handle_of(inbox_region_.get());
  for (inbox& each : *inboxes_)
    idle_.push_back(&each);
  if (const auto code = post_receives())
    return refusal("post receives", code);
  has_receives_ = true;
  return {};
}

outcome<owned_info> list_offers() {
  const owned_info hints{fi_allocinfo()};
  hints->caps = FI_MSG | FI_RMA;
  hints->mode = FI_CONTEXT | FI_CONTEXT2;
  hints->ep_attr->type = FI_EP_RDM;
  hints->ep_attr->max_msg_size = largest_message;
  hints->domain_attr->threading = FI_THREAD_DOMAIN;
  hints->domain_attr->resource_mgmt = FI_RM_ENABLED;
  hints->domain_attr->mr_mode =
      FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY | FI_MR_ENDPOINT;
  // Only from 1.18 on does EFA use its adapter's reads by default.
  const auto version = std::min<std::uint32_t>(
      {FI_VERSION(1, 18), FI_VERSION(FI_MAJOR_VERSION, FI_MINOR_VERSION), fi_version()});
  fi_info* offers = nullptr;
  if (const int code = fi_getinfo(version, nullptr, nullptr, 0, hints.get(), &offers)) {
    const char* const only = std::getenv("FI_PROVIDER");
    return refusal(only != nullptr ? std::string{"find the provider "} + only : "find a provider",
                   code);
  }
  return owned_info{offers};
}

outcome<port_list> open_ports(const port_options& wanted) {
  const auto offers = list_offers();
  const auto chosen =
      offers.and_then([&](const owned_info& all) { return choose(all.get(), wanted); });
  if (!chosen)
    return tl::unexpected{chosen.error()};
  port_list ports;
  for (fi_info* offer : *chosen) {
    auto made = std::make_unique<ofi_port>();
    if (const auto opened = made->open(*offer, is_hardware(*offer, wanted)))
      ports.push_back(std::move(made));
    else if (ports.empty() || !wanted.adapters.empty())
      return tl::unexpected{opened.error()};
  }
  return ports;
}

outcome<port_list> open(const port_options& wanted) {
  return open_ports(wanted).map_error([&](std::string cause) {
    return with_advice(std::move(cause), wanted, std::getenv("SLINGSHOT_VNIS") != nullptr);
  });
}

constexpr transport table{open};

} // namespace
} // namespace tutti::plugin::ofi

TUTTI_PLUGIN(tutti::plugin::ofi::table);
