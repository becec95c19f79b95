// Portals 4 as a transport, for BXI adapters: messages are puts into overflow buffers, and reads
// and writes are gets and puts on entries that match a key.

#include "inbox.hpp"
#include "outbox.hpp"
#include "reference_library.hpp"

#include <charconv>
#include <cstring>
#include <map>
#include <mutex>
#include <random>

namespace tutti::plugin::portals {
namespace {

// Messages up to this size are mostly the protocols' own, and must not wait behind data.
constexpr std::size_t longest_control = 256;

constexpr inbox::sizes control_sizes{4, 64 << 10, longest_control, 4096};
constexpr inbox::sizes data_sizes{4, 1 << 20, largest_message, 4096};

struct port_address {
  ptl_nid_t node;
  ptl_pid_t process;
  ptl_pt_index_t control;
  ptl_pt_index_t data;
  ptl_pt_index_t memory;
  /// Tells this port from an earlier one with the same numbers.
  std::uint32_t serial;
};

struct region final : registration {
  region() = default;
  region(const region&) = delete;
  ~region() override {
    for (const ptl_handle_me_t each : entries)
      unlink(each);
  }

  byte_view descriptor() const override { return std::as_bytes(std::span{&key, 1}); }

  ptl_match_bits_t key = 0;
  std::vector<ptl_handle_me_t> entries;
};

struct remote_region final : imported_memory {
  ptl_match_bits_t key = 0;
};

class portals_peer final : public peer {
public:
  portals_peer(outbox& sender, port_address address)
      : sender_(sender), address_(address),
        destination_(sender.add({.phys = {address.node, address.process}}, address.memory)) {}
  portals_peer(const portals_peer&) = delete;
  ~portals_peer() override { sender_.remove(destination_); }

  send_status send(byte_view message, const registration*, request_context& op) override {
    const auto portal = message.size() <= longest_control ? address_.control : address_.data;
    return start({outbox::job::type::send, portal, 0, 0, only_read(message), &op});
  }

  outcome<std::unique_ptr<imported_memory>> import(byte_view descriptor) override {
    auto made = std::make_unique<remote_region>();
    if (descriptor.size() != sizeof made->key)
      return refusal("read a key", PTL_ARG_INVALID);
    std::memcpy(&made->key, descriptor.data(), sizeof made->key);
    return made;
  }

  send_status read(const imported_memory& from, std::uint64_t offset, std::span<std::byte> into,
                   const registration*, request_context& op) override {
    return start({outbox::job::type::read, address_.memory, key_of(from), offset, into, &op});
  }

  send_status write(const imported_memory& to, std::uint64_t offset, byte_view from,
                    const registration*, request_context& op) override {
    return start(
        {outbox::job::type::write, address_.memory, key_of(to), offset, only_read(from), &op});
  }

private:
  static std::span<std::byte> only_read(byte_view bytes) {
    return {const_cast<std::byte*>(bytes.data()), bytes.size()};
  }

  static ptl_match_bits_t key_of(const imported_memory& memory) {
    return static_cast<const remote_region&>(memory).key;
  }

  send_status start(outbox::job fresh) {
    sender_.start(destination_, std::move(fresh));
    return send_status::posted;
  }

  outbox& sender_;
  port_address address_;
  outbox::destination& destination_;
};

class portals_port final : public port {
public:
  explicit portals_port(const network_interface& on) : on_(on) {}

  outcome<void> open(const std::string& adapter) {
    int code = control_.open(on_, control_sizes);
    if (code == PTL_OK)
      code = data_.open(on_, data_sizes);
    // Without flow control, so that an access with a void key fails and stops nothing else.
    if (code == PTL_OK)
      code = memory_.open(on_, 0, PTL_EQ_NONE);
    if (code == PTL_OK)
      code = sender_.open(on_);
    if (code != PTL_OK)
      return refusal("open a port", code);
    const port_address own{on_.id.phys.nid, on_.id.phys.pid, control_.index(),
                           data_.index(),   memory_.index(), random_()};
    traits_ = {.dialect = on_.is_emulated ? "Portals 4 over UDP" : "Portals 4",
               .summary =
                   on_.is_emulated ? "Portals 4 without an adapter" : "Portals 4 on " + adapter,
               .address = {reinterpret_cast<const char*>(&own), sizeof own},
               .max_transfer = std::min<std::size_t>(on_.limits.max_msg_size, 1 << 30),
               // An adapter translates addresses itself, so registering pins nothing.
               .least_zero_copy = 32 << 10};
    return {};
  }

  const port_traits& traits() const override { return traits_; }

  outcome<std::unique_ptr<peer>> connect(std::string_view address) override {
    port_address theirs{};
    if (address.size() != sizeof theirs)
      return refusal("take the peer's address", PTL_ARG_INVALID);
    std::memcpy(&theirs, address.data(), sizeof theirs);
    return std::make_unique<portals_peer>(sender_, theirs);
  }

  outcome<std::unique_ptr<registration>> register_memory(std::span<std::byte> memory,
                                                         use purpose) override {
    if (is_local(purpose))
      return nullptr;
    auto made = std::make_unique<region>();
    made->key = std::uint64_t{random_()} << 32 | random_();
    const auto stripe = on_.is_emulated ? reference_library::stripe : memory.size();
    for (std::size_t at = 0; at < memory.size(); at += stripe) {
      ptl_me_t entry = entry_for(memory.subspan(at, std::min(stripe, memory.size() - at)),
                                 PTL_ME_OP_GET | (purpose == use::shared ? PTL_ME_OP_PUT : 0) |
                                     PTL_ME_EVENT_COMM_DISABLE | PTL_ME_EVENT_UNLINK_DISABLE);
      entry.match_bits = made->key + at / stripe;
      ptl_handle_me_t appended{};
      if (const int code = PtlMEAppend(on_.handle, memory_.index(), &entry, PTL_PRIORITY_LIST,
                                       nullptr, &appended);
          code != PTL_OK)
        return refusal("append an entry", code);
      made->entries.push_back(appended);
    }
    return made;
  }

  // In the order of priority.
  std::span<const event> poll() override {
    batch_.clear();
    control_.poll(batch_);
    data_.poll(batch_);
    sender_.poll(batch_);
    return batch_;
  }

  bool arm() override { return true; }
  std::string last_failure() const override { return "Portals has refused the operation"; }

private:
  const network_interface& on_;
  port_traits traits_;
  std::random_device random_;
  inbox control_;
  inbox data_;
  portal memory_;
  outbox sender_;
  std::vector<event> batch_;
};

/// An interface stays open for the life of the process. `adapter` is a name such as "bxi0", or
/// empty for the reference library.
outcome<const network_interface*> interface_of(const std::string& adapter) {
  static std::mutex lock;
  static std::map<std::string, network_interface> opened;
  const std::lock_guard guard{lock};
  if (const auto found = opened.find(adapter); found != opened.end())
    return &found->second;
  ptl_interface_t number = PTL_IFACE_DEFAULT;
  if (!adapter.empty() &&
      (!adapter.starts_with("bxi") ||
       std::from_chars(adapter.data() + 3, adapter.data() + adapter.size(), number).ec !=
           std::errc{}))
    return tl::unexpected{"Portals has no adapter " + adapter};
  if (const int code = PtlInit(); code != PTL_OK)
    return refusal("start", code);
  network_interface made{.is_emulated = adapter.empty()};
  int code = PtlNIInit(number, PTL_NI_MATCHING | PTL_NI_PHYSICAL, PTL_PID_ANY, nullptr,
                       &made.limits, &made.handle);
  if (code == PTL_OK)
    code = PtlGetPhysId(made.handle, &made.id);
  if (code == PTL_OK && made.is_emulated)
    code = reference_library::prepare_first_contacts(made);
  if (code != PTL_OK)
    return refusal("open " + (adapter.empty() ? "the interface in PTL_IFACE_NAME" : adapter), code);
  if (made.is_emulated)
    reference_library::enlarge_socket(made);
  return &(opened[adapter] = made);
}

outcome<port_list> open(const port_options& wanted) {
  auto adapters = wanted.adapters;
  if (adapters.empty())
    std::ranges::copy_if(wanted.present, std::back_inserter(adapters),
                         [](const std::string& name) { return name.starts_with("bxi"); });
  if (adapters.empty() && wanted.hardware_only)
    return tl::unexpected{std::string{"this host has no BXI adapter"}};
  adapters.resize(std::clamp<std::size_t>(adapters.size(), 1, wanted.most_ports));
  port_list ports;
  for (const std::string& each : adapters) {
    const auto on = interface_of(each);
    if (!on)
      return tl::unexpected{on.error()};
    auto made = std::make_unique<portals_port>(**on);
    if (const auto opened = made->open(each); !opened)
      return tl::unexpected{opened.error()};
    ports.push_back(std::move(made));
  }
  return ports;
}

constexpr transport table{open};

} // namespace
} // namespace tutti::plugin::portals

TUTTI_PLUGIN(tutti::plugin::portals::table);
