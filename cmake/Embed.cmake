# Run as a script: writes OUTPUT, which defines what report/resources.h declares, from FILES under ROOT.
set(entries "")
foreach(path IN LISTS FILES)
  file(READ ${path} text)
  cmake_path(RELATIVE_PATH path BASE_DIRECTORY ${ROOT})
  string(APPEND entries "{\"${path}\", R\"heddle_resource(${text})heddle_resource\"},\n")
endforeach()
file(WRITE ${OUTPUT} "#include \"report/resources.h\"
std::span<const heddle::Resource> heddle::resources() {
static constexpr Resource all[] = {\n${entries}};
return all;
}\n")
