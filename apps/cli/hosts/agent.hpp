#pragma once

namespace tutti::cli {

/// `tutti agent`: runs one host's share of a job for the launcher on our standard input and output.
/// Returns the status to exit with.
int run_agent();

} // namespace tutti::cli
