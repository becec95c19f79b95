#include "unsupported.entries"

#include "errors.hpp"
#include "windows.entries"
