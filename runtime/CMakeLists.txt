treadle_add_layer(runtime)
target_link_libraries(treadle_runtime
  PUBLIC treadle_graph treadle_kernels
  PRIVATE TBB::tbb nlohmann_json::nlohmann_json ${CMAKE_DL_LIBS})
target_compile_definitions(treadle_runtime PRIVATE TREADLE_VERSION="${PROJECT_VERSION}")

# The C API sees only the public headers, and a batch would lend it the rest.
file(GLOB c_api CONFIGURE_DEPENDS api/c/*.cc)
set_source_files_properties(${c_api} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
