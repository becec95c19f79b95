#!/bin/sh
# TSan names even the races that it suppresses, and what the symbolizer says about a stack address
# would pass for the output of the program under test. TSan knows the tool by this file's name.
exec llvm-symbolizer-19 "$@" 2>/dev/null
