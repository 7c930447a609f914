find_package(Boost 1.74 REQUIRED)
find_package(CLI11 REQUIRED)
find_package(Eigen3 REQUIRED NO_MODULE)
find_package(fmt REQUIRED)
find_package(GTest REQUIRED CONFIG)
find_package(nlohmann_json 3.11 REQUIRED)
find_package(Threads REQUIRED)
find_package(yaml-cpp REQUIRED)

find_package(PkgConfig REQUIRED)
pkg_check_modules(derail_grpc REQUIRED IMPORTED_TARGET grpc++ protobuf)
pkg_check_modules(derail_hdf5 REQUIRED IMPORTED_TARGET hdf5)
find_program(GRPC_PLUGIN grpc_cpp_plugin REQUIRED)
find_program(PROTOC protoc REQUIRED)

find_library(CRYPTO_LIBRARY crypto REQUIRED)
find_library(DW_LIBRARY dw REQUIRED)
# Not libzip, which would add a crypto library to every start.
find_library(MINIZIP_LIBRARY minizip REQUIRED)
find_library(RE2_LIBRARY re2 REQUIRED)
find_library(SECCOMP_LIBRARY seccomp REQUIRED)
# The remote unwinder alone. Linking libunwind itself would also replace the one behind C++ exceptions.
find_library(UNWIND_LIBRARY unwind-generic REQUIRED)
find_path(XXHASH_INCLUDE_DIR xxhash.h REQUIRED)
