#pragma once

// What a process remembers of `tutti run` from one node to the next.

namespace tutti::detail {

/// Whether `fd` is a socket of `tutti run`.
bool leads_to_tutti_run(int fd);

/// Keeps the socket for `abort_through_launcher`.
void note_own_launcher(int fd);

/// Makes the next start join the job that runs, as that of a restarted process does.
void note_expulsion();

} // namespace tutti::detail
