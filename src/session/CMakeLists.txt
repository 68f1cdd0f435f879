find_package(nlohmann_json REQUIRED)
heddle_stage(session heddle_support nlohmann_json::nlohmann_json ${CMAKE_DL_LIBS})
