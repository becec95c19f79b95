#include "port.hpp"

#include <algorithm>
#include <chrono>
#include <cstring>
#include <list>

namespace tutti::plugin::ucx {

constexpr auto time_to_close = std::chrono::seconds{2};
constexpr ucp_request_param_t at_once{.op_attr_mask = UCP_OP_ATTR_FLAG_FORCE_IMM_CMPL};

/// What an endpoint shares with its keys and its requests, which may outlive it.
struct endpoint_state {
  std::vector<event>& events;
  int requests = 0;
  std::list<owned<ucp_rkey, ucp_rkey_destroy>> keys;

  void report(request_context& op, ucs_status_t status) {
    --requests;
    events.push_back(status == UCS_OK ? event{event::type::finished, {}, &op}
                                      : event{event::type::failed, text_of(status), &op});
  }
};

struct remote_key final : imported_memory {
  remote_key(std::shared_ptr<endpoint_state> of, std::uint64_t at, ucp_rkey_h unpacked)
      : owner(std::move(of)), address(at), key(owner->keys.emplace(owner->keys.end(), unpacked)) {}
  remote_key(const remote_key&) = delete;
  ~remote_key() override { owner->keys.erase(key); }

  std::shared_ptr<endpoint_state> owner;
  std::uint64_t address;
  decltype(endpoint_state::keys)::iterator key;
};

void on_ended(void* request, ucs_status_t status, void* subject) {
  auto* const op = static_cast<request_context*>(subject);
  static_cast<endpoint_state*>(op->scratch[0])->report(*op, status);
  ucp_request_free(request);
}

/// A put, which ends when its buffer is free, and the flush behind it. The last to end frees it.
struct pending_write {
  bool add(ucs_status_ptr_t request) {
    requests += UCS_PTR_IS_PTR(request) ? 1 : 0;
    status = UCS_PTR_IS_ERR(request) ? UCS_PTR_STATUS(request) : status;
    return status == UCS_OK;
  }

  endpoint_state& owner;
  request_context& op;
  int requests = 0;
  ucs_status_t status = UCS_OK;
  std::vector<std::byte> copy;
};

void on_written(void* request, ucs_status_t status, void* subject) {
  auto* const state = static_cast<pending_write*>(subject);
  ucp_request_free(request);
  state->status = status != UCS_OK ? status : state->status;
  if (--state->requests == 0) {
    state->owner.report(state->op, state->status);
    delete state;
  }
}

class ucx_peer final : public peer {
public:
  explicit ucx_peer(ucx_port& owner)
      : owner_(owner), state_(std::make_shared<endpoint_state>(endpoint_state{owner.events_})) {}
  ucx_peer(const ucx_peer&) = delete;

  ~ucx_peer() override {
    if (handle_ != nullptr)
      close();
    for (auto* list : {&owner_.events_, &owner_.ready_})
      for (event& each : *list)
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
    return ucp_am_send_nbx(handle_, message_id, nullptr, 0, message.data(), message.size(),
                           &at_once) == nullptr;
  }

  send_status send(byte_view message, const registration*, request_context& op) override {
    auto how = reporting_to(op);
    how.op_attr_mask |= UCP_OP_ATTR_FIELD_FLAGS;
    how.flags = UCP_AM_SEND_FLAG_EAGER;
    return status_of(
        ucp_am_send_nbx(handle_, message_id, nullptr, 0, message.data(), message.size(), &how));
  }

  send_status send_joined(byte_view head, byte_view body, request_context& op) override {
    auto how = reporting_to(op);
    how.op_attr_mask |= UCP_OP_ATTR_FIELD_FLAGS | UCP_OP_ATTR_FIELD_DATATYPE;
    how.flags = UCP_AM_SEND_FLAG_EAGER;
    how.datatype = owner_.joined_.type();
    how.cb.send = [](void* request, ucs_status_t status, void* subject) {
      delete static_cast<joined_message*>(static_cast<request_context*>(subject)->scratch[1]);
      on_ended(request, status, subject);
    };
    joined_message& message = owner_.joined_.describe(head, body);
    const auto status =
        status_of(ucp_am_send_nbx(handle_, message_id, nullptr, 0, &message, 1, &how));
    if (status == send_status::posted)
      op.scratch[1] = owner_.joined_.keep().release();
    return status;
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
    return std::make_unique<remote_key>(state_, head.address, key);
  }

  send_status read(const imported_memory& from, std::uint64_t offset, std::span<std::byte> into,
                   const registration* local, request_context& op) override {
    const auto& remote = static_cast<const remote_key&>(from);
    auto how = reporting_to(op);
    mapping::add_handle(local, how);
    return status_of(ucp_get_nbx(handle_, into.data(), into.size(), remote.address + offset,
                                 remote.key->get(), &how));
  }

  send_status write(const imported_memory& to, std::uint64_t offset, byte_view from,
                    const registration* local, request_context& op) override {
    const auto& remote = static_cast<const remote_key&>(to);
    auto state = std::make_unique<pending_write>(pending_write{*state_, op});
    const ucp_request_param_t how{.op_attr_mask =
                                      UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA,
                                  .cb = {.send = on_written},
                                  .user_data = state.get()};
    const auto put = [&](byte_view data, const registration* known) {
      auto with_buffer = how;
      mapping::add_handle(known, with_buffer);
      return ucp_put_nbx(handle_, data.data(), data.size(), remote.address + offset,
                         remote.key->get(), &with_buffer);
    };
    void* request = put(from, local);
    // Older versions cannot register memory that is read-only.
    if (UCS_PTR_IS_ERR(request)) {
      state->copy.assign(from.begin(), from.end());
      request = put(state->copy, nullptr);
    }
    if (state->add(request))
      state->add(ucp_ep_flush_nbx(handle_, &how));
    if (state->requests == 0)
      return status_of(UCS_STATUS_PTR(state->status));
    static_cast<void>(state.release());
    ++state_->requests;
    return send_status::posted;
  }

  bool write_now(const imported_memory& to, std::uint64_t offset, byte_view from) override {
    const auto& remote = static_cast<const remote_key&>(to);
    return ucp_put_nbx(handle_, from.data(), from.size(), remote.address + offset,
                       remote.key->get(), &at_once) == nullptr;
  }

  send_status lend(byte_view header, byte_view data, request_context& op) override {
    auto how = reporting_to(op);
    how.op_attr_mask |= UCP_OP_ATTR_FIELD_FLAGS | UCP_OP_ATTR_FLAG_NO_IMM_CMPL;
    how.flags = UCP_AM_SEND_FLAG_RNDV;
    return status_of(ucp_am_send_nbx(handle_, message_id, header.data(), header.size(), data.data(),
                                     data.size(), &how));
  }

  send_status fetch(void* loan, std::span<std::byte> into, request_context& op) override {
    if (static_cast<announced*>(loan)->size != into.size()) {
      owner_.decline(loan);
      return status_of(UCS_STATUS_PTR(UCS_ERR_MESSAGE_TRUNCATED));
    }
    const std::unique_ptr<announced> data{static_cast<announced*>(loan)};
    auto how = reporting_to(op);
    how.cb.recv_am = [](void* request, ucs_status_t status, std::size_t, void* subject) {
      on_ended(request, status, subject);
    };
    return status_of(ucp_am_recv_data_nbx(owner_.worker_.get(), data->descriptor, into.data(),
                                          into.size(), &how));
  }

private:
  ucp_request_param_t reporting_to(request_context& op) const {
    op.scratch[0] = state_.get();
    return {.op_attr_mask = UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA,
            .cb = {.send = on_ended},
            .user_data = &op};
  }

  send_status status_of(ucs_status_ptr_t request) {
    if (UCS_PTR_IS_ERR(request)) {
      owner_.last_failure_ = UCS_PTR_STATUS(request);
      return send_status::failed;
    }
    if (request == nullptr)
      return send_status::done;
    ++state_->requests;
    return send_status::posted;
  }

  static void on_failure(void* subject, ucp_ep_h, ucs_status_t status) {
    auto* const self = static_cast<ucx_peer*>(subject);
    self->owner_.events_.push_back({event::type::peer_failed, text_of(status), nullptr, self});
  }

  void destroy_keys() {
    for (auto& each : state_->keys)
      each.reset();
  }

  /// A forced close needs nothing of the peer, but goes on in the background: the buffers are ours
  /// again only when every request has ended. Keys go before their endpoint, unless a request still
  /// uses them.
  void close() {
    if (state_->requests == 0)
      destroy_keys();
    const ucp_request_param_t by_force{.op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS,
                                       .flags = UCP_EP_CLOSE_FLAG_FORCE};
    void* const closing = ucp_ep_close_nbx(handle_, &by_force);
    const auto is_closing = [closing] {
      return UCS_PTR_IS_PTR(closing) && ucp_request_check_status(closing) == UCS_INPROGRESS;
    };
    const auto limit = std::chrono::steady_clock::now() + time_to_close;
    while ((is_closing() || state_->requests != 0) && std::chrono::steady_clock::now() < limit)
      ucp_worker_progress(owner_.worker_.get());
    if (UCS_PTR_IS_PTR(closing))
      ucp_request_free(closing);
    destroy_keys();
    if (state_->requests == 0)
      return;
    static constexpr std::string_view cause = "UCX does not let go of a closed connection";
    owner_.stranded_.push_back(state_);
    owner_.events_.push_back({event::type::broken, std::as_bytes(std::span{cause})});
  }

  ucx_port& owner_;
  std::shared_ptr<endpoint_state> state_;
  ucp_ep_h handle_ = nullptr;
};

outcome<std::unique_ptr<peer>> ucx_port::connect(std::string_view address) {
  auto made = std::make_unique<ucx_peer>(*this);
  if (const auto status = made->open(address); status != UCS_OK)
    return refusal("connect", status);
  return made;
}

} // namespace tutti::plugin::ucx
