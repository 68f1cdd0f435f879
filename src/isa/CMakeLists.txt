heddle_stage(isa heddle_engine)
# Each file of these folders has an `Add` or a `Multiplication` of its own, for its own types.
file(GLOB apart CONFIGURE_DEPENDS arithmetic/*.cpp matrix/*.cpp)
set_source_files_properties(${apart} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
