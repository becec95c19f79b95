#include "collectives/plugins/ucc/library.hpp"

#include <tutti/plugin.hpp>

#include <cstdlib>
#include <vector>

namespace tutti::detail::ucc {

namespace {

ucc_datatype_t datatype_of(std::uint8_t code) {
  static constexpr std::array integers{UCC_DT_INT8,  UCC_DT_INT16,  UCC_DT_INT32,  UCC_DT_INT64,
                                       UCC_DT_UINT8, UCC_DT_UINT16, UCC_DT_UINT32, UCC_DT_UINT64};
  static_assert(type_code_of<std::int64_t>() == 3 && type_code_of<std::uint64_t>() == 7);
  if (code < integers.size())
    return integers[code];
  return code == type_code_of<float>() ? UCC_DT_FLOAT32 : UCC_DT_FLOAT64;
}

ucc_reduction_op_t operation_of(reducer_kind reducer) {
  using enum reducer_kind;
  static constexpr auto known =
      std::to_array<std::pair<reducer_kind, ucc_reduction_op_t>>({{product, UCC_OP_PROD},
                                                                  {min, UCC_OP_MIN},
                                                                  {max, UCC_OP_MAX},
                                                                  {logical_and, UCC_OP_LAND},
                                                                  {logical_or, UCC_OP_LOR},
                                                                  {logical_xor, UCC_OP_LXOR},
                                                                  {bitwise_and, UCC_OP_BAND},
                                                                  {bitwise_or, UCC_OP_BOR},
                                                                  {bitwise_xor, UCC_OP_BXOR}});
  for (const auto& [ours, theirs] : known)
    if (ours == reducer)
      return theirs;
  return UCC_OP_SUM;
}

ucc_coll_args_t arguments_for(const offload_call& call, int self) {
  const ucc_coll_buffer_info_t data{.buffer = call.data.data(),
                                    .count = call.data.size() / call.element_size,
                                    .datatype = datatype_of(call.type_code),
                                    .mem_type = UCC_MEMORY_TYPE_HOST};
  ucc_coll_args_t made{};
  made.coll_type = call.kind == collective_kind::broadcast ? UCC_COLL_TYPE_BCAST
                   : call.kind == collective_kind::reduce  ? UCC_COLL_TYPE_REDUCE
                                                           : UCC_COLL_TYPE_ALLREDUCE;
  made.src.info = made.dst.info = data;
  made.op = operation_of(call.reducer);
  made.root = call.root;
  if (call.kind == collective_kind::allreduce ||
      (call.kind == collective_kind::reduce && call.root == self)) {
    made.mask = UCC_COLL_ARGS_FIELD_FLAGS;
    made.flags = UCC_COLL_ARGS_FLAG_IN_PLACE;
  }
  return made;
}

/// UCC 1.8 reports success for a reduction whose sends have failed, and tells only its log.
ucc_status_t checked(ucc_status_t status) {
  return status >= 0 && has_logged_error() ? UCC_ERR_NO_MESSAGE : status;
}

/// A context and its teams. The context is made by all ranks together, as SHARP needs.
class group final : public offload_group {
public:
  group(offload_params params, offload_exchange& exchange) : params_(params), exchange_(exchange) {}
  group(const group&) = delete;
  group& operator=(const group&) = delete;
  ~group() override;

  offload_result<void> make_context(ucc_lib_h of);
  offload_result<void> make_team();

  std::optional<std::string> layer_for(collective_kind kind) override;
  offload_result<request*> post(const offload_call& call) override;
  offload_result<bool> test(request& posted) override;
  void progress() override { ucc_context_progress(context_); }

private:
  ucc_oob_coll_t out_of_band();

  offload_params params_;
  offload_exchange& exchange_;
  ucc_context_h context_ = nullptr;
  std::vector<ucc_team_h> teams_;
};

group::~group() {
  for (ucc_team_h each : teams_)
    while (ucc_team_destroy(each) == UCC_INPROGRESS)
      ucc_context_progress(context_);
  if (context_ != nullptr)
    ucc_context_destroy(context_);
}

ucc_oob_coll_t group::out_of_band() {
  return {.allgather =
              [](void* ours, void* all, std::size_t size, void* self, void** pending) {
                auto& owner = *static_cast<group*>(self);
                *pending = self;
                return owner.exchange_.start(
                           {static_cast<std::byte*>(ours), size},
                           {static_cast<std::byte*>(all), size * owner.params_.ranks})
                           ? UCC_OK
                           : UCC_ERR_NO_RESOURCE;
              },
          .req_test =
              [](void* self) {
                const auto state = static_cast<group*>(self)->exchange_.test();
                return state == offload_state::pending ? UCC_INPROGRESS
                       : state == offload_state::done  ? UCC_OK
                                                       : UCC_ERR_NO_RESOURCE;
              },
          .req_free = [](void*) { return UCC_OK; },
          .coll_info = this,
          .n_oob_eps = static_cast<std::uint32_t>(params_.ranks),
          .oob_ep = static_cast<std::uint32_t>(params_.self)};
}

offload_result<void> group::make_context(ucc_lib_h of) {
  ucc_context_config_h settings = nullptr;
  if (const auto status = ucc_context_config_read(of, nullptr, &settings); status != UCC_OK)
    return refusal("ucc_context_config_read", status);
  // If the ranks met over UCX, UCC would wait for ever for a rank that has failed.
  ucc_context_config_modify(settings, nullptr, "INTERNAL_OOB", "0");
  // With no call pending we seldom ask for progress, so UCC must not skip any of those requests.
  ucc_context_config_modify(settings, nullptr, "THROTTLE_PROGRESS", "0");
  // Without UCX's memory events there is no cache of registrations, and SHARP would not start.
  if (std::getenv("UCC_TL_SHARP_USE_RCACHE") == nullptr)
    ucc_context_config_modify(settings, "tl/sharp", "USE_RCACHE", "n");
  forget_errors();
  const ucc_context_params_t wanted{.mask = UCC_CONTEXT_PARAM_FIELD_OOB, .oob = out_of_band()};
  ucc_context_h made = nullptr;
  const auto status = ucc_context_create(of, &wanted, settings, &made);
  ucc_context_config_release(settings);
  if (status != UCC_OK)
    return refusal("ucc_context_create", status);
  context_ = made;
  return {};
}

offload_result<void> group::make_team() {
  ucc_team_params_t wanted{};
  wanted.mask = UCC_TEAM_PARAM_FIELD_EP | UCC_TEAM_PARAM_FIELD_EP_RANGE | UCC_TEAM_PARAM_FIELD_OOB |
                UCC_TEAM_PARAM_FIELD_ID;
  wanted.ep = params_.self;
  wanted.ep_range = UCC_COLLECTIVE_EP_RANGE_CONTIG;
  wanted.oob = out_of_band();
  wanted.id = 1 + teams_.size();
  ucc_team_h made = nullptr;
  auto status = ucc_team_create_post(&context_, 1, &wanted, &made);
  if (status == UCC_OK)
    while ((status = ucc_team_create_test(made)) == UCC_INPROGRESS)
      ucc_context_progress(context_);
  if (status != UCC_OK)
    return refusal("ucc_team_create", status);
  teams_.push_back(made);
  return {};
}

std::optional<std::string> group::layer_for(collective_kind kind) {
  std::uint64_t unused = 0;
  auto arguments = arguments_for({.kind = kind,
                                  .data = std::as_writable_bytes(std::span{&unused, 1}),
                                  .type_code = type_code_of<std::uint64_t>(),
                                  .element_size = sizeof unused},
                                 params_.self);
  ucc_coll_req_h made = nullptr;
  if (ucc_collective_init(&arguments, &made, teams_[0]) != UCC_OK)
    return std::nullopt;
  auto layers = layers_of(made);
  ucc_collective_finalize(made);
  return layers;
}

offload_result<offload_group::request*> group::post(const offload_call& call) {
  auto arguments = arguments_for(call, params_.self);
  ucc_coll_req_h made = nullptr;
  if (const auto status = ucc_collective_init(&arguments, &made, teams_[call.team]); status < 0)
    return refusal("ucc_collective_init", status);
  forget_errors();
  if (const auto status = checked(ucc_collective_post(made)); status < 0)
    return refusal("ucc_collective_post", status);
  return reinterpret_cast<request*>(made);
}

// A request that has failed is not freed, as UCX may still complete its other transfers.
offload_result<bool> group::test(request& posted) {
  auto* const pending = reinterpret_cast<ucc_coll_req_h>(&posted);
  const auto status = checked(ucc_collective_test(pending));
  if (status < 0)
    return refusal("ucc_collective_test", status);
  if (status == UCC_OK)
    ucc_collective_finalize(pending);
  return status == UCC_OK;
}

offload_result<std::unique_ptr<offload_group>> open(offload_params params,
                                                    offload_exchange& exchange) {
  auto made = std::make_unique<group>(params, exchange);
  auto outcome = library().and_then([&](ucc_lib_h of) { return made->make_context(of); });
  for (int team = 0; outcome && team < params.teams; ++team)
    outcome = made->make_team();
  if (!outcome)
    return tl::unexpected{std::move(outcome.error())};
  return made;
}

constexpr offload_plugin table{open};

} // namespace

} // namespace tutti::detail::ucc

TUTTI_PLUGIN(tutti::detail::ucc::table);
