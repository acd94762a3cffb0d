treadle_add_layer(graph)
target_link_libraries(treadle_graph
  PUBLIC fmt::fmt Threads::Threads
  PRIVATE protobuf::libprotobuf ZLIB::ZLIB Isal::isal Snappy::snappy)
# A plug-in that links tensors must not get the reader too: protobuf aborts at a second copy.
set_target_properties(treadle_graph PROPERTIES UNITY_BUILD OFF)

set(proto ${CMAKE_CURRENT_SOURCE_DIR}/reader/treadle_graphdef.proto)
set(generated ${CMAKE_CURRENT_BINARY_DIR}/generated)
file(MAKE_DIRECTORY ${generated})
add_custom_command(
  OUTPUT ${generated}/treadle_graphdef.pb.cc ${generated}/treadle_graphdef.pb.h
  COMMAND protobuf::protoc --cpp_out=${generated} -I${CMAKE_CURRENT_SOURCE_DIR}/reader
    "-I$<JOIN:$<TARGET_PROPERTY:protobuf::libprotobuf,INTERFACE_INCLUDE_DIRECTORIES>,:>" ${proto}
  DEPENDS ${proto} protobuf::protoc
  VERBATIM)
target_sources(treadle_graph PRIVATE ${generated}/treadle_graphdef.pb.cc)
target_include_directories(treadle_graph SYSTEM PRIVATE ${generated})
set_source_files_properties(${generated}/treadle_graphdef.pb.cc PROPERTIES COMPILE_OPTIONS "-w;-O1")
