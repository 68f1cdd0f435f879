# Lists the catalogue's causes for src/session/cause.h. The list is rewritten only when it changes, so rewording a cause
# recompiles nothing.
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
include_directories(${PROJECT_BINARY_DIR}/generated)
