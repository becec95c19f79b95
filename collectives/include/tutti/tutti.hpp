#pragma once

// All of Tutti. It includes no header of CAF: a program with actors includes those itself.

#include <tutti/communicator.hpp>
#include <tutti/node.hpp>
