#pragma once

#include "collectives/providers/offload/offload.hpp"

#include <ucc/api/ucc.h>

namespace tutti::detail::ucc {

/// The process's one handle, which is made on first use and never finalised. Any thread may ask.
const offload_result<ucc_lib_h>& library();

/// Such as "CL_BASIC {TL_SHARP}".
std::string layers_of(ucc_coll_req_h request);

/// Why `step` failed, with the first error that UCC has logged on this thread since the last call.
tl::unexpected<std::string> refusal(const char* step, ucc_status_t status);

/// Whether UCC has logged an error on this thread since the last `refusal` or `forget_errors`.
bool has_logged_error();
void forget_errors();

} // namespace tutti::detail::ucc
