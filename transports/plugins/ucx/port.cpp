#include "port.hpp"

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <sstream>
#include <utility>

namespace tutti::plugin::ucx {

namespace {

constexpr std::size_t cache_line = 64;

/// Before 1.14, a get or a put ignores the handle that it is given.
bool takes_handles() {
  std::array<unsigned, 3> version{};
  ucp_get_version(&version[0], &version[1], &version[2]);
  return version >= std::array{1U, 14U, 0U};
}

bool is_software(const std::string& resource) {
  return std::ranges::any_of(std::array{"tcp/", "posix/", "sysv/", "cma/", "knem/", "xpmem/"},
                             [&](const char* name) { return resource.starts_with(name); });
}

} // namespace

ucx_port::~ucx_port() {
  events_.insert(events_.end(), ready_.begin() + handed_out_, ready_.end());
  for (const event& each : events_)
    if (each.loan != nullptr)
      ucx_port::decline(each.loan);
  recycle();
}

outcome<std::unique_ptr<registration>> ucx_port::register_memory(std::span<std::byte> memory,
                                                                 use purpose) {
  // UCX sees to the local side of a single operation itself.
  if (is_local(purpose) && (purpose != use::lasting || traits_.lends || !takes_handles()))
    return nullptr;
  constexpr unsigned local = UCP_MEM_MAP_PROT_LOCAL_READ | UCP_MEM_MAP_PROT_LOCAL_WRITE;
  const unsigned access =
      purpose == use::lasting ? local
      : purpose == use::readable
          ? UCP_MEM_MAP_PROT_LOCAL_READ | UCP_MEM_MAP_PROT_REMOTE_READ
          : local | UCP_MEM_MAP_PROT_REMOTE_READ | UCP_MEM_MAP_PROT_REMOTE_WRITE;
  const ucp_mem_map_params_t wanted{.field_mask = UCP_MEM_MAP_PARAM_FIELD_ADDRESS |
                                                  UCP_MEM_MAP_PARAM_FIELD_LENGTH |
                                                  UCP_MEM_MAP_PARAM_FIELD_PROT,
                                    .address = memory.data(),
                                    .length = memory.size(),
                                    .prot = access};
  ucp_mem_h handle = nullptr;
  if (const auto status = ucp_mem_map(context_.get(), &wanted, &handle); status != UCS_OK)
    return refusal("register memory", status);
  auto made = std::make_unique<mapping>(context_.get(), handle);
  if (const auto status = made->describe(memory); status != UCS_OK)
    return refusal("pack a key", status);
  return made;
}

// Over shared memory, a put reaches only memory that UCX has allocated.
outcome<std::unique_ptr<allocation>> ucx_port::allocate(std::size_t size) {
  const ucp_mem_map_params_t wanted{.field_mask = UCP_MEM_MAP_PARAM_FIELD_LENGTH |
                                                  UCP_MEM_MAP_PARAM_FIELD_FLAGS,
                                    .length = size + cache_line,
                                    .flags = UCP_MEM_MAP_ALLOCATE};
  ucp_mem_h handle = nullptr;
  if (const auto status = ucp_mem_map(context_.get(), &wanted, &handle); status != UCS_OK)
    return refusal("allocate memory", status);
  auto made = std::make_unique<mapping>(context_.get(), handle);
  ucp_mem_attr_t got{.field_mask = UCP_MEM_ATTR_FIELD_ADDRESS | UCP_MEM_ATTR_FIELD_LENGTH};
  auto status = ucp_mem_query(handle, &got);
  if (status == UCS_OK)
    status = made->describe(
        {static_cast<std::byte*>(std::align(cache_line, size, got.address, got.length)), size});
  if (status != UCS_OK)
    return refusal("pack a key", status);
  return made;
}

// -- Events --------------------------------------------------------------------------------------

std::span<const event> ucx_port::poll() {
  if (handed_out_ == ready_.size()) [[likely]] {
    ready_.clear();
    if (events_.empty()) [[likely]] {
      if (std::exchange(handed_out_, 0) != 0)
        recycle();
      ucp_worker_progress(worker_.get());
      if (events_.empty())
        return {};
    }
    ready_.swap(events_);
    handed_out_ = 0;
  }
  const auto count = std::min(ready_.size() - handed_out_, events_per_poll);
  return {&ready_[std::exchange(handed_out_, handed_out_ + count)], count};
}

// UCX wants to have found nothing to do before it is armed.
bool ucx_port::arm() {
  return handed_out_ == ready_.size() && events_.empty() &&
         ucp_worker_progress(worker_.get()) == 0 && ucp_worker_arm(worker_.get()) == UCS_OK &&
         events_.empty();
}

void ucx_port::recycle() {
  for (void* each : borrowed_)
    ucp_am_data_release(worker_.get(), each);
  borrowed_.clear();
  copies_.clear();
}

ucs_status_t ucx_port::on_message(void* subject, const void* header, std::size_t header_size,
                                  void* data, std::size_t size, const ucp_am_recv_param_t* how) {
  auto& self = *static_cast<ucx_port*>(subject);
  if ((how->recv_attr & (UCP_AM_RECV_ATTR_FLAG_RNDV | UCP_AM_RECV_ATTR_FLAG_DATA)) != 0)
    return self.keep(header, header_size, data, size,
                     (how->recv_attr & UCP_AM_RECV_ATTR_FLAG_RNDV) != 0);
  self.events_.push_back({event::type::message, self.copies_.add(data, size)});
  return UCS_OK;
}

/// Takes data that stays with UCX, or what `announces` its rendezvous.
[[gnu::noinline]] ucs_status_t ucx_port::keep(const void* header, std::size_t header_size,
                                              void* data, std::size_t size, bool announces) {
  if (announces) {
    events_.push_back({.kind = event::type::loan,
                       .data = copies_.add(header, header_size),
                       .loan = new announced{data, size}});
    return UCS_INPROGRESS;
  }
  // Another core or an adapter has written it, and Tutti copies it only after this poll. The
  // hardware fetches the rest of a long message during that copy.
  constexpr std::size_t most_prefetched = (4 << 10) + cache_line;
  for (std::size_t done = 0; done < std::min(size, most_prefetched); done += cache_line)
    __builtin_prefetch(static_cast<std::byte*>(data) + done);
  borrowed_.push_back(data);
  events_.push_back({event::type::message, {static_cast<std::byte*>(data), size}});
  return UCS_INPROGRESS;
}

void ucx_port::decline(void* loan) {
  const std::unique_ptr<announced> unwanted{static_cast<announced*>(loan)};
  ucp_am_data_release(worker_.get(), unwanted->descriptor);
}

// -- Opening -------------------------------------------------------------------------------------

outcome<void> ucx_port::open_context(const std::string& device, const port_options& wanted) {
  ucp_config_t* read = nullptr;
  if (const auto status = ucp_config_read(nullptr, nullptr, &read); status != UCS_OK)
    return refusal("read its UCX_* variables", status);
  const owned<ucp_config_t, ucp_config_release> values{read};
  if (!device.empty())
    ucp_config_modify(read, "NET_DEVICES", device.c_str());
  // Anyone could call that listener, and it checks no secret.
  if (wanted.hardware_only && std::getenv("UCX_TLS") == nullptr)
    ucp_config_modify(read, "TLS", "^tcp");
  // The number of endpoints decides between a queue pair for each peer and the scalable DC.
  const ucp_params_t params{.field_mask =
                                UCP_PARAM_FIELD_FEATURES | UCP_PARAM_FIELD_ESTIMATED_NUM_EPS,
                            .features = UCP_FEATURE_AM | UCP_FEATURE_RMA | UCP_FEATURE_WAKEUP,
                            .estimated_num_eps = wanted.peers};
  ucp_context_h made = nullptr;
  if (const auto status = ucp_init(&params, read, &made); status != UCS_OK)
    return refusal(device.empty() ? "start" : "start on " + device, status);
  context_.reset(made);
  return {};
}

/// Such as "rc_verbs/mlx5_0:1". UCX reveals these only in printed form.
std::vector<std::string> ucx_port::resources() const {
  char* text = nullptr;
  std::size_t size = 0;
  FILE* const stream = ::open_memstream(&text, &size);
  if (stream == nullptr)
    return {};
  ucp_context_print_info(context_.get(), stream);
  std::fclose(stream);
  std::istringstream lines{text};
  std::free(text);
  std::vector<std::string> found;
  for (std::string line; std::getline(lines, line);)
    if (line.find(" resource ") != line.npos && line.find("self/") == line.npos)
      found.push_back(line.substr(line.rfind(' ') + 1));
  return found;
}

outcome<void> ucx_port::open(const std::string& device, const port_options& wanted) {
  if (auto opened = open_context(device, wanted); !opened)
    return opened;
  const auto found = resources();
  const bool in_software = std::ranges::all_of(found, is_software);
  if (in_software && wanted.hardware_only)
    return tl::unexpected{"UCX has no transport on " + (device.empty() ? "an adapter" : device)};
  const ucp_worker_params_t params{.field_mask = UCP_WORKER_PARAM_FIELD_THREAD_MODE,
                                   .thread_mode = UCS_THREAD_MODE_SERIALIZED};
  ucp_worker_h made = nullptr;
  if (const auto status = ucp_worker_create(context_.get(), &params, &made); status != UCS_OK)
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
  if (const auto status = joined_.create(); status != UCS_OK)
    return refusal("make a datatype", status);
  ucp_worker_attr_t facts{.field_mask = UCP_WORKER_ATTR_FIELD_ADDRESS};
  if (const auto status = ucp_worker_query(made, &facts); status != UCS_OK)
    return refusal("tell its address", status);
  traits_ = {.dialect = "UCX",
             .summary = std::string{"UCX "} + ucp_get_version_string() + " on",
             .address = {reinterpret_cast<const char*>(facts.address), facts.address_length},
             .max_immediate = in_software ? 1064U : 96U,
             // An adapter's buffers have 8 KiB, and 64 bytes for UCX's headers and ours. Tutti
             // asks for larger ones in software.
             .max_joined = in_software ? largest_message : (8 << 10) + 48,
             .max_transfer = std::size_t{in_software ? 4U : 1024U} << 20};
  for (const std::string& each : found) {
    traits_.summary += " " + each;
    traits_.shares_memory |= each.starts_with("posix/") || each.starts_with("sysv/");
  }
  // Over TCP a put is emulated by messages. Older versions put at most 127 bytes at once.
  if (!in_software || traits_.shares_memory)
    traits_.max_written_now = 120;
  // In software a read is emulated, and checks no key. UCX's rendezvous is quicker, and needs none.
  if (in_software) {
    traits_.lends = true;
    // Over shared memory, UCX's rendezvous copies the data twice. For a middle-sized message, its
    // handshake then takes longer than the one further copy that sending pieces needs.
    traits_.least_zero_copy = traits_.shares_memory ? 128 << 10 : 32 << 10;
  }
  ucp_worker_release_address(made, facts.address);
  if (ucp_worker_get_efd(made, &traits_.descriptor) != UCS_OK)
    traits_.descriptor = -1;
  return {};
}

} // namespace tutti::plugin::ucx
