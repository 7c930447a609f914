# Much of a cold build would go into parsing the same system headers. clang-tidy reads the sources without them,
# so it finds an include that a source lacks.
function(derail_precompile_headers)
  set(headers <algorithm> <chrono> <filesystem> <functional> <map> <optional> <set> <variant> <fmt/format.h>)
  foreach(target IN ITEMS derail_compare derail_formats derail_inject derail_scenarios derail_supervisor derail)
    target_precompile_headers(${target} PRIVATE ${headers})
  endforeach()
  # GCC 12 forgets a precompiled header's pragmas. These would get a false -Warray-bounds in char_traits.h.
  set_source_files_properties(scenarios/checks/leftovers.cc
    supervisor/sandbox/workspace.cc DIRECTORY scenarios supervisor PROPERTIES SKIP_PRECOMPILE_HEADERS ON)
  foreach(module IN ITEMS unit integration system testing)
    if(TARGET ${module}_test)
      target_precompile_headers(${module}_test PRIVATE ${headers} <gmock/gmock.h>)
    endif()
  endforeach()
endfunction()
cmake_language(DEFER CALL derail_precompile_headers)
