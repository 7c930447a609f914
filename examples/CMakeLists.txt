add_executable(derail-trainer trainer/data.cc trainer/main.cc trainer/network.cc trainer/options.cc
                              trainer/trainer.cc)
target_link_libraries(derail-trainer PRIVATE derail::checkpoint CLI11::CLI11 Eigen3::Eigen fmt::fmt)
