set(generated ${PROJECT_BINARY_DIR}/generated)
set(stem ${generated}/derail/supervisor/rpc/control)
configure_file(control.proto ${stem}.proto COPYONLY)
add_custom_command(
  OUTPUT ${stem}.pb.cc ${stem}.pb.h ${stem}.grpc.pb.cc ${stem}.grpc.pb.h
  COMMAND ${PROTOC} -I ${generated} --cpp_out=${generated} --grpc_out=${generated}
          --plugin=protoc-gen-grpc=${GRPC_PLUGIN} ${stem}.proto
  DEPENDS ${stem}.proto)
set_source_files_properties(${stem}.pb.cc ${stem}.grpc.pb.cc PROPERTIES COMPILE_OPTIONS "-w;-O1;-g0")

derail_library(health
  SOURCES channel.cc health.cc ${stem}.pb.cc ${stem}.grpc.pb.cc
  PUBLIC derail::core
  PRIVATE PkgConfig::derail_grpc)
target_include_directories(derail_health SYSTEM PUBLIC $<BUILD_INTERFACE:${generated}>)

derail_library(control_server SOURCES server.cc PUBLIC derail::health derail::supervisor PRIVATE PkgConfig::derail_grpc)
install(FILES control.proto DESTINATION ${CMAKE_INSTALL_DATADIR}/derail)
