// The calls that Tutti lacks. Their generated entry points only raise an error.

#include "unsupported.entries"
