# Lists the catalogue's causes for src/session/cause.h.
file(GLOB catalogue CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/report/causes/*.toml)
# These two hold other words for the same causes.
list(FILTER catalogue EXCLUDE REGEX "/(defaults|fixes)[.]toml$")
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${catalogue})
set(causes "")
foreach(path IN LISTS catalogue)
  file(STRINGS ${path} tables REGEX "^\\[[a-z0-9-]+\\]$")
  list(TRANSFORM tables REPLACE "\\[(.*)\\]" "\\1")
  list(APPEND causes ${tables})
endforeach()
list(SORT causes)
list(JOIN causes "\",\n\"" causes)
file(CONFIGURE OUTPUT generated/session/cause_names.inc CONTENT "\"${causes}\"\n")
# The list only decides whether a file compiles, and nearly all include it. With an old date, a new cause rebuilds none
# of them. The use of a cause that has been deleted shows in the next clean build.
execute_process(COMMAND touch -t 200001010000 ${PROJECT_BINARY_DIR}/generated/session/cause_names.inc)
include_directories(${PROJECT_BINARY_DIR}/generated)
