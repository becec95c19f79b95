#pragma once

namespace tutti::detail {

/// Asks this process's launcher to end the whole job with `status`, whatever it does on other
/// failures. False if no launcher could be asked. It may not return, so flush all output first.
bool abort_through_launcher(int status);

} // namespace tutti::detail
