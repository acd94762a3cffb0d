# All but main.cc is a library, so that it is optimised and other programs can link the parsers.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
list(FILTER sources EXCLUDE REGEX "/main\\.cc$")
add_library(treadle_cli STATIC ${sources})
target_include_directories(treadle_cli PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(treadle_cli
  PUBLIC treadle::treadle fmt::fmt
  PRIVATE Eigen3::Eigen libzip::zip nlohmann_json::nlohmann_json ZLIB::ZLIB)

add_executable(treadle_command main.cc)
target_link_libraries(treadle_command PRIVATE treadle_cli CLI11::CLI11)
# CLI11 runs once, and optimising it takes longer than compiling the rest of the command.
target_compile_options(treadle_command PRIVATE -O0)
set_target_properties(treadle_command PROPERTIES
  OUTPUT_NAME treadle RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
