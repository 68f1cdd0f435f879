find_package(TBB REQUIRED)
heddle_stage(engine heddle_ptx heddle_session heddle_support TBB::tbb ${CMAKE_DL_LIBS})
