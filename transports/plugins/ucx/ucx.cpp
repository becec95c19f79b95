// UCX as a fabric: its active messages, puts and gets. UCX posts the receives itself.

#include "runtime/plugins/plugin.hpp"
#include "transports/fabric/plugin_interface.hpp"

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <memory_resource>
#include <sstream>

#include <ucp/api/ucp.h>

namespace tutti::detail::fabric {
namespace {

constexpr unsigned message_id = 0;
constexpr auto time_to_close = std::chrono::seconds{2};

tl::unexpected<std::string> refusal(const std::string& what, ucs_status_t status) {
  return tl::unexpected{"UCX cannot " + what + ": " + ucs_status_string(status)};
}

byte_view text_of(ucs_status_t status) {
  return std::as_bytes(std::span{std::string_view{ucs_status_string(status)}});
}

template <auto Release>
struct releaser {
  void operator()(auto* object) const { Release(object); }
};

template <class T, void (*Release)(T*)>
using owned = std::unique_ptr<T, releaser<Release>>;

/// Comes before the packed key in a descriptor.
struct extent {
  std::uint64_t address;
  std::uint64_t key_size;
};

class mapping final : public registration {
public:
  mapping(ucp_context_h context, ucp_mem_h handle) : context_(context), handle_(handle) {}
  mapping(const mapping&) = delete;
  ~mapping() override { ucp_mem_unmap(context_, handle_); }

  ucs_status_t describe(const std::byte* address) {
    void* key = nullptr;
    std::size_t size = 0;
    if (const auto status = ucp_rkey_pack(context_, handle_, &key, &size); status != UCS_OK)
      return status;
    const extent head{reinterpret_cast<std::uintptr_t>(address), size};
    descriptor_.resize(sizeof head + size);
    std::memcpy(descriptor_.data(), &head, sizeof head);
    std::memcpy(descriptor_.data() + sizeof head, key, size);
    ucp_rkey_buffer_release(key);
    return descriptor_.size() <= longest_descriptor ? UCS_OK : UCS_ERR_EXCEEDS_LIMIT;
  }

  byte_view descriptor() const override { return descriptor_; }

private:
  ucp_context_h context_;
  ucp_mem_h handle_;
  std::vector<std::byte> descriptor_;
};

struct remote_key final : imported_memory {
  std::uint64_t address = 0;
  owned<ucp_rkey, ucp_rkey_destroy> key;
};

class ucx_port final : public port {
public:
  ucx_port() = default;
  ucx_port(const ucx_port&) = delete;
  ~ucx_port() override { recycle(); }

  outcome<void> open(const std::string& device);

  const port_traits& traits() const override { return traits_; }
  outcome<std::unique_ptr<peer>> connect(std::string_view address) override;

  outcome<std::unique_ptr<registration>> register_memory(std::span<std::byte> memory,
                                                         use purpose) override {
    const ucp_mem_map_params_t wanted{.field_mask = UCP_MEM_MAP_PARAM_FIELD_ADDRESS |
                                                    UCP_MEM_MAP_PARAM_FIELD_LENGTH,
                                      .address = memory.data(),
                                      .length = memory.size()};
    // UCX sees to the local side of an operation itself.
    if (purpose != use::shared)
      return nullptr;
    ucp_mem_h handle = nullptr;
    if (const auto status = ucp_mem_map(context_.get(), &wanted, &handle); status != UCS_OK)
      return refusal("register memory", status);
    auto made = std::make_unique<mapping>(context_.get(), handle);
    if (const auto status = made->describe(memory.data()); status != UCS_OK)
      return refusal("pack a key", status);
    return made;
  }

  std::span<const event> poll() override {
    if (next_ == events_.size()) {
      if (next_ != 0)
        recycle();
      ucp_worker_progress(worker_.get());
    }
    // The events are copied out, since a send may add to the queue while they are in use.
    const auto count = std::min(events_.size() - next_, batch_.size());
    for (std::size_t i = 0; i < count; ++i)
      batch_[i] = events_[next_++];
    return {batch_.data(), count};
  }

  // UCX wants to have found nothing to do before it is armed.
  bool arm() override {
    return next_ == events_.size() && ucp_worker_progress(worker_.get()) == 0 &&
           ucp_worker_arm(worker_.get()) == UCS_OK && next_ == events_.size();
  }

  std::string last_failure() const override { return ucs_status_string(last_failure_); }

private:
  friend class ucx_peer;

  outcome<void> open_context(const std::string& device);
  std::string resources() const;

  void recycle() {
    for (void* each : borrowed_)
      ucp_am_data_release(worker_.get(), each);
    borrowed_.clear();
    events_.clear();
    copies_.release();
    next_ = 0;
  }

  static ucs_status_t on_message(void* subject, const void*, std::size_t, void* data,
                                 std::size_t size, const ucp_am_recv_param_t* how) {
    auto& self = *static_cast<ucx_port*>(subject);
    if ((how->recv_attr & UCP_AM_RECV_ATTR_FLAG_RNDV) != 0)
      return UCS_OK;
    const bool borrowed = (how->recv_attr & UCP_AM_RECV_ATTR_FLAG_DATA) != 0;
    if (borrowed)
      self.borrowed_.push_back(data);
    else
      data = std::memcpy(self.copies_.allocate(size + 1), data, size);
    self.events_.push_back({event::type::message, {static_cast<std::byte*>(data), size}});
    return borrowed ? UCS_INPROGRESS : UCS_OK;
  }

  void report(request_context& op, ucs_status_t status) {
    events_.push_back(status == UCS_OK ? event{event::type::finished, {}, &op}
                                       : event{event::type::failed, text_of(status), &op});
  }

  static void on_ended(void* request, ucs_status_t status, void* subject) {
    auto* const op = static_cast<request_context*>(subject);
    static_cast<ucx_port*>(op->scratch[0])->report(*op, status);
    ucp_request_free(request);
  }

  ucp_request_param_t reporting_to(request_context& op) {
    op.scratch[0] = this;
    return {.op_attr_mask = UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA,
            .cb = {.send = on_ended},
            .user_data = &op};
  }

  send_status status_of(ucs_status_ptr_t request) {
    if (!UCS_PTR_IS_ERR(request))
      return request == nullptr ? send_status::done : send_status::posted;
    last_failure_ = UCS_PTR_STATUS(request);
    return send_status::failed;
  }

  port_traits traits_;
  ucs_status_t last_failure_ = UCS_OK;
  std::array<event, frames_per_poll> batch_{};
  std::vector<event> events_;
  std::size_t next_ = 0;
  /// The data of `events_` is either borrowed from UCX, or copied into `copies_`.
  std::vector<void*> borrowed_;
  std::vector<std::byte> room_ = std::vector<std::byte>(128 << 10);
  std::pmr::monotonic_buffer_resource copies_{room_.data(), room_.size()};
  owned<ucp_context, ucp_cleanup> context_;
  owned<ucp_worker, ucp_worker_destroy> worker_;
};

class ucx_peer final : public peer {
public:
  explicit ucx_peer(ucx_port& owner) : owner_(owner) {}
  ucx_peer(const ucx_peer&) = delete;

  ~ucx_peer() override {
    if (handle_ != nullptr)
      close();
    for (event& each : owner_.events_)
      if (each.who == this)
        each.who = nullptr;
  }

  ucs_status_t open(std::string_view address) {
    const ucp_ep_params_t wanted{.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS |
                                               UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE |
                                               UCP_EP_PARAM_FIELD_ERR_HANDLER,
                                 .address = reinterpret_cast<const ucp_address_t*>(address.data()),
                                 .err_mode = UCP_ERR_HANDLING_MODE_PEER,
                                 .err_handler = {on_failure, this}};
    return ucp_ep_create(owner_.worker_.get(), &wanted, &handle_);
  }

  bool send_now(byte_view message) override {
    static constexpr ucp_request_param_t at_once{.op_attr_mask = UCP_OP_ATTR_FLAG_FORCE_IMM_CMPL};
    return ucp_am_send_nbx(handle_, message_id, nullptr, 0, message.data(), message.size(),
                           &at_once) == nullptr;
  }

  send_status send(byte_view message, const registration*, request_context& op) override {
    auto how = owner_.reporting_to(op);
    how.op_attr_mask |= UCP_OP_ATTR_FIELD_FLAGS;
    how.flags = UCP_AM_SEND_FLAG_EAGER;
    return owner_.status_of(
        ucp_am_send_nbx(handle_, message_id, nullptr, 0, message.data(), message.size(), &how));
  }

  outcome<std::unique_ptr<imported_memory>> import(byte_view descriptor) override {
    // UCX unpacks a key without a bounds check, so a short one is padded with zeros.
    std::array<std::byte, 2 * registration::longest_descriptor> padded{};
    extent head{};
    std::copy_n(descriptor.begin(), std::min(descriptor.size(), padded.size()), padded.begin());
    std::memcpy(&head, padded.data(), sizeof head);
    if (descriptor.size() <= sizeof head || head.key_size != descriptor.size() - sizeof head)
      return refusal("read a key", UCS_ERR_INVALID_PARAM);
    ucp_rkey_h key = nullptr;
    if (const auto status = ucp_ep_rkey_unpack(handle_, &padded[sizeof head], &key);
        status != UCS_OK)
      return refusal("read a key", status);
    auto made = std::make_unique<remote_key>();
    made->address = head.address;
    made->key.reset(key);
    return made;
  }

  send_status read(const imported_memory& from, std::uint64_t offset, std::span<std::byte> into,
                   const registration*, request_context& op) override {
    const auto& remote = static_cast<const remote_key&>(from);
    const auto how = owner_.reporting_to(op);
    return owner_.status_of(ucp_get_nbx(handle_, into.data(), into.size(), remote.address + offset,
                                        remote.key.get(), &how));
  }

  send_status write(const imported_memory& to, std::uint64_t offset, byte_view from,
                    const registration*, request_context& op) override {
    const auto& remote = static_cast<const remote_key&>(to);
    auto state = std::make_unique<pending_write>(pending_write{owner_, op});
    const ucp_request_param_t how{.op_attr_mask =
                                      UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA,
                                  .cb = {.send = on_written},
                                  .user_data = state.get()};
    const auto put = [&](byte_view data) {
      return ucp_put_nbx(handle_, data.data(), data.size(), remote.address + offset,
                         remote.key.get(), &how);
    };
    void* request = put(from);
    // Older versions cannot register memory that is read-only.
    if (UCS_PTR_IS_ERR(request)) {
      state->copy.assign(from.begin(), from.end());
      request = put(state->copy);
    }
    if (state->add(request))
      state->add(ucp_ep_flush_nbx(handle_, &how));
    if (state->requests == 0)
      return owner_.status_of(UCS_STATUS_PTR(state->status));
    static_cast<void>(state.release());
    return send_status::posted;
  }

private:
  /// A put, which ends when its buffer is free, and the flush behind it. The last to end frees it.
  struct pending_write {
    bool add(ucs_status_ptr_t request) {
      requests += UCS_PTR_IS_PTR(request) ? 1 : 0;
      status = UCS_PTR_IS_ERR(request) ? UCS_PTR_STATUS(request) : status;
      return status == UCS_OK;
    }

    ucx_port& owner;
    request_context& op;
    int requests = 0;
    ucs_status_t status = UCS_OK;
    std::vector<std::byte> copy;
  };

  static void on_written(void* request, ucs_status_t status, void* subject) {
    auto* const state = static_cast<pending_write*>(subject);
    ucp_request_free(request);
    state->status = status != UCS_OK ? status : state->status;
    if (--state->requests == 0) {
      state->owner.report(state->op, state->status);
      delete state;
    }
  }

  static void on_failure(void* subject, ucp_ep_h, ucs_status_t status) {
    auto* const self = static_cast<ucx_peer*>(subject);
    self->owner_.events_.push_back({event::type::peer_failed, text_of(status), nullptr, self});
  }

  /// A forced close needs nothing of the peer, but a few turns of the worker.
  void close() {
    const ucp_request_param_t by_force{.op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS,
                                       .flags = UCP_EP_CLOSE_FLAG_FORCE};
    void* const request = ucp_ep_close_nbx(handle_, &by_force);
    if (!UCS_PTR_IS_PTR(request))
      return;
    const auto limit = std::chrono::steady_clock::now() + time_to_close;
    while (ucp_request_check_status(request) == UCS_INPROGRESS &&
           std::chrono::steady_clock::now() < limit)
      ucp_worker_progress(owner_.worker_.get());
    ucp_request_free(request);
  }

  ucx_port& owner_;
  ucp_ep_h handle_ = nullptr;
};

outcome<std::unique_ptr<peer>> ucx_port::connect(std::string_view address) {
  auto made = std::make_unique<ucx_peer>(*this);
  if (const auto status = made->open(address); status != UCS_OK)
    return refusal("connect", status);
  return made;
}

outcome<void> ucx_port::open_context(const std::string& device) {
  ucp_config_t* read = nullptr;
  if (const auto status = ucp_config_read(nullptr, nullptr, &read); status != UCS_OK)
    return refusal("read its UCX_* variables", status);
  const owned<ucp_config_t, ucp_config_release> values{read};
  if (!device.empty())
    ucp_config_modify(read, "NET_DEVICES", device.c_str());
  const ucp_params_t wanted{.field_mask = UCP_PARAM_FIELD_FEATURES,
                            .features = UCP_FEATURE_AM | UCP_FEATURE_RMA | UCP_FEATURE_WAKEUP};
  ucp_context_h made = nullptr;
  if (const auto status = ucp_init(&wanted, read, &made); status != UCS_OK)
    return refusal(device.empty() ? "start" : "start on " + device, status);
  context_.reset(made);
  return {};
}

/// Such as "rc_verbs/mlx5_0:1 posix/memory". UCX reveals these only in printed form.
std::string ucx_port::resources() const {
  char* text = nullptr;
  std::size_t size = 0;
  FILE* const stream = ::open_memstream(&text, &size);
  if (stream == nullptr)
    return {};
  ucp_context_print_info(context_.get(), stream);
  std::fclose(stream);
  std::istringstream lines{text};
  std::free(text);
  std::string found;
  for (std::string line; std::getline(lines, line);)
    if (line.find(" resource ") != line.npos && line.find("self/") == line.npos)
      found += line.substr(line.rfind(' '));
  return found;
}

outcome<void> ucx_port::open(const std::string& device) {
  if (auto opened = open_context(device); !opened)
    return opened;
  const ucp_worker_params_t wanted{.field_mask = UCP_WORKER_PARAM_FIELD_THREAD_MODE,
                                   .thread_mode = UCS_THREAD_MODE_SERIALIZED};
  ucp_worker_h made = nullptr;
  if (const auto status = ucp_worker_create(context_.get(), &wanted, &made); status != UCS_OK)
    return refusal("make a worker", status);
  worker_.reset(made);
  const ucp_am_handler_param_t handler{
      .field_mask = UCP_AM_HANDLER_PARAM_FIELD_ID | UCP_AM_HANDLER_PARAM_FIELD_FLAGS |
                    UCP_AM_HANDLER_PARAM_FIELD_CB | UCP_AM_HANDLER_PARAM_FIELD_ARG,
      .id = message_id,
      .flags = UCP_AM_FLAG_WHOLE_MSG,
      .cb = on_message,
      .arg = this};
  if (const auto status = ucp_worker_set_am_recv_handler(made, &handler); status != UCS_OK)
    return refusal("take active messages", status);
  ucp_worker_attr_t facts{.field_mask = UCP_WORKER_ATTR_FIELD_ADDRESS};
  if (const auto status = ucp_worker_query(made, &facts); status != UCS_OK)
    return refusal("tell its address", status);
  traits_ = {.dialect = "UCX",
             .summary = std::string{"UCX "} + ucp_get_version_string() + " on" + resources(),
             .address = {reinterpret_cast<const char*>(facts.address), facts.address_length},
             .max_immediate = 96,
             .max_transfer = 4 << 20};
  ucp_worker_release_address(made, facts.address);
  if (ucp_worker_get_efd(made, &traits_.descriptor) != UCS_OK)
    traits_.descriptor = -1;
  return {};
}

outcome<port_list> open(const port_options& wanted) {
  auto devices = wanted.adapters;
  const bool left_to_ucx = devices.empty() && std::getenv("UCX_NET_DEVICES") != nullptr;
  if (devices.empty() && !left_to_ucx)
    devices = wanted.present;
  // Without a device that was named, UCX would carry on over shared memory alone.
  const bool named = !devices.empty();
  if (!named)
    devices = {left_to_ucx ? "" : wanted.interface};
  port_list ports;
  std::string last_error;
  for (const std::string& device : devices) {
    if (ports.size() == wanted.most_ports)
      break;
    auto made = std::make_unique<ucx_port>();
    auto opened = made->open(device);
    if (opened && named && made->traits().summary.find('/' + device) == std::string::npos)
      opened = tl::unexpected{"UCX has no transport on " + device};
    if (opened)
      ports.push_back(std::move(made));
    else if (last_error = opened.error(); !wanted.adapters.empty())
      return tl::unexpected{last_error};
  }
  if (ports.empty())
    return tl::unexpected{last_error};
  return ports;
}

constexpr plugin table{open};

} // namespace
} // namespace tutti::detail::fabric

TUTTI_PLUGIN(tutti::detail::fabric::table);
