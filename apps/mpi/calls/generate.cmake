# Turns the tables in this folder into the prototypes of mpi.h, and into the library's entry points:
# NAME.calls becomes NAME.entries, which NAME.cpp includes last, after it has implemented the calls.
#
#   Name: parameters          A call. An indented line carries on the one before.
#   Name -> Type: parameters  One that returns a value, and cannot fail.
#   Name +: parameters        Also Iname and Name_init, which end in a request.
#   Name *: parameters        The same, and Name_init takes an info as well.
#   X_Name: parameters        A call of the fault-tolerance extension: MPIX_Name, and MPI_Name too.
#   WORD = parameters         A shorthand.
#   unsupported               The rest of the table raises MPI_ERR_UNSUPPORTED_OPERATION.
#
# A type with a capital gets "MPI_" in front. These three give a call a large-count form, Name_c:
#
#            in Name    in Name_c
#   COUNT    int        MPI_Count
#   DISPL    int        MPI_Aint
#   BYTES    MPI_Aint   MPI_Count
#
# An entry point passes its arguments to `calls::name`, after a mode if it is one of three, and hands
# what that throws to the error handler of its first file, session, window or communicator.

# Appends one function to `prototypes` and `entries`.
macro(tutti_mpi_function symbol parameters mode)
  string(REGEX REPLACE " ([A-Z][a-z_])" " MPI_\\1" declared " ${parameters}")
  string(STRIP "${declared}" declared)
  set(owner nullptr)
  if("${symbol}" MATCHES "^(File_open|File_delete|Register_datarep)")
    set(owner MPI_FILE_NULL)
  elseif(declared MATCHES "MPI_(Win win|File fh|Session session|Comm [a-z_]*comm[a-z_]*)")
    string(REGEX REPLACE ".* " "" owner "${CMAKE_MATCH_1}")
  elseif("${symbol}" MATCHES "_(free|disconnect|close|finalize)$"
         AND declared MATCHES "^MPI_(Win|Comm|File|Session)\\* ([a-z]+)$")
    set(owner "${CMAKE_MATCH_2} != nullptr ? *${CMAKE_MATCH_2} : nullptr")
  endif()
  set(call "tutti::detail::mpi::calls::${function}(${mode}${arguments})")
  set(name "\"${prefix}${symbol}\"")
  if(unsupported AND "${symbol}" MATCHES "^T_")
    set(body "return tutti::detail::mpi::note_unsupported(${name});")
  elseif(unsupported)
    set(body "return tutti::detail::mpi::raise_unsupported(${name}, ${owner});")
  elseif(returned)
    set(body "return ${call};")
  else()
    set(body "TUTTI_MPI_TRY(${name}, ${owner}, ${call})")
  endif()
  string(APPEND prototypes "${type} ${prefix}${symbol}(${declared});\n"
                           "${type} P${prefix}${symbol}(${declared});\n")
  string(APPEND entries "TUTTI_MPI_ENTRY(${type}, ${prefix}${symbol}, (${declared})) { ${body} }\n")
endmacro()

macro(tutti_mpi_sizes call parameters mode)
  string(REGEX REPLACE "COUNT|DISPL" int small "${parameters}")
  string(REPLACE BYTES Aint small "${small}")
  tutti_mpi_function(${call} "${small}" "${mode}")
  if(NOT small STREQUAL "${parameters}")
    string(REGEX REPLACE "COUNT|BYTES" Count large "${parameters}")
    string(REPLACE DISPL Aint large "${large}")
    tutti_mpi_function(${call}_c "${large}" "${mode}")
  endif()
endmacro()

# Sets `prototypes` and `entries` to those of the call that `line` describes.
function(tutti_mpi_call line)
  if(NOT line MATCHES "^(X_)?([A-Za-z0-9_]+)( [*+])?( -> ([A-Za-z_]+))?: (.+)$")
    message(FATAL_ERROR "Not a call: ${line}")
  endif()
  set(prefix MPI_)
  if(CMAKE_MATCH_1)
    set(prefix MPIX_)
  endif()
  set(stem ${CMAKE_MATCH_2})
  set(forms "${CMAKE_MATCH_3}")
  set(returned "${CMAKE_MATCH_5}")
  set(given "${CMAKE_MATCH_6}")
  set(type int)
  if(returned)
    string(REGEX REPLACE "^([A-Z].*)" "MPI_\\1" type ${returned})
  endif()
  string(TOLOWER ${stem} lower)
  string(REGEX REPLACE "_x$" "" function ${lower})
  string(REGEX REPLACE "\\[[0-9]*\\]|, \\.\\.\\.|^void$" "" arguments "${given}")
  string(REGEX MATCHALL "[a-z0-9_]+," arguments "${arguments},")
  string(REGEX REPLACE ",$" "" arguments "${arguments}")
  string(REPLACE ";" " " arguments "${arguments}")

  set(prototypes "")
  set(entries "")
  if(forms)
    set(hints "")
    if(forms STREQUAL " *")
      set(hints ", Info info")
    endif()
    tutti_mpi_sizes(${stem} "${given}" "tutti::detail::mpi::blocking{}, ")
    tutti_mpi_sizes(I${lower} "${given}, Request* request"
                    "tutti::detail::mpi::immediate{request}, ")
    tutti_mpi_sizes(${stem}_init "${given}${hints}, Request* request"
                    "tutti::detail::mpi::persistent{request}, ")
  else()
    tutti_mpi_sizes(${stem} "${given}" "")
  endif()
  if(prefix STREQUAL MPIX_)
    set(prefix MPI_)
    tutti_mpi_sizes(${stem} "${given}" "")
  endif()
  set(prototypes "${prototypes}" PARENT_SCOPE)
  set(entries "${entries}" PARENT_SCOPE)
endfunction()

# Writes the entry points of `table` into `folder`, and appends its prototypes to `all_prototypes`.
function(tutti_mpi_table table folder)
  file(READ ${table} text)
  string(REGEX REPLACE "#[^\n]*" "" text "${text}")
  string(REGEX REPLACE "\n +" " " text "${text}")
  string(REGEX MATCHALL "[A-Z_]+ = [^\n]+" shorthands "${text}")
  string(REGEX REPLACE "[A-Z_]+ = [^\n]+" "" text "${text}")
  foreach(shorthand IN LISTS shorthands)
    string(REGEX MATCH "([A-Z_]+) = (.+)" shorthand "${shorthand}")
    set(meaning "${CMAKE_MATCH_2}")
    string(REGEX REPLACE " ${CMAKE_MATCH_1}([,\n])" " ${meaning}\\1" text "${text}")
  endforeach()
  string(REGEX MATCHALL "[^\n]+" lines "${text}")
  set(unsupported FALSE)
  set(all_entries "")
  foreach(line IN LISTS lines)
    if(line STREQUAL "unsupported")
      set(unsupported TRUE)
    else()
      tutti_mpi_call("${line}")
      string(APPEND all_prototypes "${prototypes}")
      string(APPEND all_entries "${entries}")
    endif()
  endforeach()
  cmake_path(GET table STEM name)
  file(CONFIGURE OUTPUT ${folder}/${name}.entries CONTENT [[
#include "apps/mpi/base/entry_point.hpp"
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wunused-parameter"
// NOLINTBEGIN
@all_entries@// NOLINTEND
#pragma GCC diagnostic pop
]] @ONLY)
  set(all_prototypes "${all_prototypes}\n" PARENT_SCOPE)
endfunction()
