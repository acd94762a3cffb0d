treadle_add_layer(graph)
target_link_libraries(treadle_graph
  PUBLIC fmt::fmt Threads::Threads
  PRIVATE ZLIB::ZLIB Isal::isal Snappy::snappy)
# A plug-in that links tensors must not get the reader too.
set_target_properties(treadle_graph PROPERTIES UNITY_BUILD OFF)
treadle_precompile(treadle_graph)

# The library takes only numbers from protobuf's headers, and the schema from its compiler. Its code
# must stay out, as it would crash beside a host's other version.
set(protobuf_headers $<TARGET_PROPERTY:protobuf::libprotobuf,INTERFACE_INCLUDE_DIRECTORIES>)
set(proto ${CMAKE_CURRENT_SOURCE_DIR}/reader/treadle_graphdef.proto)
set(generated ${CMAKE_CURRENT_BINARY_DIR}/generated)
set(stem ${generated}/treadle_graphdef)
file(MAKE_DIRECTORY ${generated})
add_custom_command(
  OUTPUT ${stem}.pb.h ${stem}.pb.cc ${stem}.descriptors
  COMMAND protobuf::protoc --cpp_out=${generated} --descriptor_set_out=${stem}.bin --include_imports
    -I${CMAKE_CURRENT_SOURCE_DIR}/reader "-I$<JOIN:${protobuf_headers},:>" ${proto}
  COMMAND ${CMAKE_COMMAND} -DINPUT=${stem}.bin -DOUTPUT=${stem}.descriptors
    -P ${PROJECT_SOURCE_DIR}/cmake/ListBytes.cmake
  DEPENDS ${proto} protobuf::protoc
  VERBATIM)
target_sources(treadle_graph PRIVATE ${stem}.pb.h ${stem}.descriptors)
target_include_directories(treadle_graph SYSTEM PRIVATE ${generated} ${protobuf_headers})

# For tests, which compare with protobuf and mutate messages with it.
add_library(treadle_graphdef STATIC EXCLUDE_FROM_ALL ${stem}.pb.cc)
add_dependencies(treadle_graphdef treadle_graph)
target_link_libraries(treadle_graphdef PUBLIC protobuf::libprotobuf)
target_include_directories(treadle_graphdef SYSTEM PUBLIC ${generated})
target_compile_options(treadle_graphdef PRIVATE -w -O1)
set_target_properties(treadle_graphdef PROPERTIES UNITY_BUILD OFF)
