add_executable(derail-trainer
  trainer/activation.cc trainer/batch_norm.cc trainer/data.cc trainer/main.cc trainer/network.cc trainer/optimizer.cc
  trainer/options.cc trainer/recording.cc trainer/trainer.cc)
target_link_libraries(derail-trainer PRIVATE derail::checkpoint CLI11::CLI11 Eigen3::Eigen fmt::fmt ${CMAKE_DL_LIBS}
                                             ${MINIZIP_LIBRARY})
target_compile_options(derail-trainer PRIVATE -fno-optimize-sibling-calls)  # Scenarios name its frames.
if(DERAIL_SANITIZE STREQUAL address)
  # Eigen 3.4 adds offsets to the null data of a matrix without rows, as an empty batch is, and reads nothing.
  target_compile_options(derail-trainer PRIVATE -fno-sanitize=pointer-overflow)
endif()

add_library(derail-relu MODULE trainer/relu_operator.cc)
target_compile_options(derail-relu PRIVATE $<$<BOOL:${DERAIL_SANITIZE}>:-fno-sanitize=all>)  # Its crash is planted.
add_dependencies(derail-trainer derail-relu)

derail_grpc_sources(generated examples/parameter_server/tables ${CMAKE_CURRENT_SOURCE_DIR}/parameter_server/tables.proto)
add_executable(derail-ps
  parameter_server/client.cc parameter_server/clicks.cc parameter_server/main.cc parameter_server/server.cc
  parameter_server/shard.cc parameter_server/trainer.cc ${generated})
target_include_directories(derail-ps SYSTEM PRIVATE ${PROJECT_BINARY_DIR}/generated)
target_link_libraries(derail-ps PRIVATE derail::checkpoint CLI11::CLI11 fmt::fmt PkgConfig::derail_grpc)
