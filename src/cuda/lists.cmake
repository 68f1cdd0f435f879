# Writes into OUT:
#   implemented.inc  the entry points that SOURCES define
#   exported.inc     those of the toolkit's own library CUDART
#   errors.inc       the error codes in the header TYPES
#   runtime.md       a table of both kinds of entry point, for docs/compatibility.md
cmake_minimum_required(VERSION 3.25)

# Leaves an unchanged file alone, so that nothing is rebuilt.
function(write_list file macro)
  list(TRANSFORM ARGN REPLACE "^.+$" "${macro}(\\0)\n")
  list(JOIN ARGN "" text)
  file(CONFIGURE OUTPUT ${OUT}/${file} CONTENT "${text}")
endfunction()

set(name "_*cuda[A-Z][A-Za-z0-9_]*")

file(GLOB sources ${SOURCES}/*.cpp)
set(table "| Area | Functions |\n|---|---|\n")
foreach(source IN LISTS sources)
  file(READ ${source} text)
  # A definition starts a line. The functions of cuda12.cpp are in a namespace and have other names.
  string(REGEX MATCHALL "\n[a-z][A-Za-z_* ]+ ${name}\\(" names "${text}")
  list(TRANSFORM names REPLACE "^.* (${name})\\($" "\\1")
  list(APPEND implemented ${names})
  list(FILTER names EXCLUDE REGEX "^__")
  if(names)
    string(REGEX MATCH "^// ([^.\n]+)" area "${text}")
    list(SORT names)
    list(JOIN names "`, `" row)
    string(APPEND table "| ${CMAKE_MATCH_1} | `${row}` |\n")
  endif()
endforeach()
list(SORT implemented)
write_list(implemented.inc ENTRY ${implemented})

execute_process(COMMAND ${NM} -D --defined-only ${CUDART} OUTPUT_VARIABLE symbols COMMAND_ERROR_IS_FATAL ANY)
string(REGEX MATCHALL " T ${name}" exported "${symbols}")
list(TRANSFORM exported REPLACE "^ T " "")
write_list(exported.inc ENTRY ${exported})

list(FILTER exported EXCLUDE REGEX "^__|_pt[sd][sz]$")
list(REMOVE_ITEM exported ${implemented})
list(SORT exported)
list(JOIN exported "`, `" row)
file(CONFIGURE OUTPUT ${OUT}/runtime.md CONTENT "${table}| **Unsupported** | `${row}` |\n")

file(READ ${TYPES} text)
string(REGEX MATCHALL "\n +cuda(Success|Error[A-Za-z0-9]+) += +[0-9]+" errors "${text}")
list(TRANSFORM errors REPLACE "^\n +([A-Za-z0-9]+) .*" "\\1")
write_list(errors.inc ERROR ${errors})

file(TOUCH ${OUT}/stamp)
