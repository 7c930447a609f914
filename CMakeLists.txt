cmake_minimum_required(VERSION 3.25)
project(derail VERSION 0.2.0 LANGUAGES C CXX)

option(DERAIL_TESTS "Build derail's own tests" ${PROJECT_IS_TOP_LEVEL})
option(DERAIL_WERROR "Treat compiler warnings as errors" OFF)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE RelWithDebInfo)
  # Line tables and inlined frames are all that a stack needs, and they build much faster than -g.
  set(CMAKE_CXX_FLAGS_RELWITHDEBINFO "-O2 -g1")
endif()

# Structs with defaults are often filled in part, by design.
add_compile_options(-Wall -Wextra -Wshadow -Wno-missing-field-initializers $<$<BOOL:${DERAIL_WERROR}>:-Werror>)
add_link_options(-Wl,--as-needed)

# A wheel has its libraries there. The older kind of tag also holds for the libraries that those need, and
# comes before the LD_LIBRARY_PATH that a job may need for itself.
set(CMAKE_BUILD_RPATH $ORIGIN/../lib/derail $ORIGIN)
add_link_options(-Wl,--disable-new-dtags)

include(GNUInstallDirs)
include(cmake/dependencies.cmake)
include(cmake/manylinux.cmake)
include(cmake/modules.cmake)
include(cmake/precompiled_headers.cmake)
include(cmake/sanitize.cmake)
include(cmake/unity.cmake)

foreach(module IN ITEMS core inject diagnosis worker checkpoint supervisor scenarios testing cli)
  derail_add_module(${module})
endforeach()
add_subdirectory(examples)
include(cmake/package.cmake)

if(DERAIL_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
