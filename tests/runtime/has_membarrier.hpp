#pragma once

#include <linux/membarrier.h>
#include <sys/syscall.h>
#include <unistd.h>

/// Without it, no progress lock is ever biased.
inline bool has_membarrier() {
  return ::syscall(SYS_membarrier, MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED, 0, 0) == 0;
}
