#pragma once

// All of Tutti. Code without actors compiles faster with `communicator.hpp` alone, which includes
// no header of CAF.

#include <tutti/client.hpp>
#include <tutti/cluster.hpp>
#include <tutti/communicator.hpp>
#include <tutti/node.hpp>
#include <tutti/remote.hpp>
#include <tutti/retrying.hpp>
#include <tutti/supervisor.hpp>
#include <tutti/window.hpp>
