derail_sources(sources *.cc)
list(FILTER sources EXCLUDE REGEX ^rpc/)
derail_library(supervisor
  SOURCES ${sources}
  PUBLIC derail::inject derail::storage
  PRIVATE Threads::Threads ${DW_LIBRARY} ${SECCOMP_LIBRARY} ${UNWIND_LIBRARY})

target_compile_definitions(derail_supervisor PRIVATE DERAIL_VERSION="${PROJECT_VERSION}")
derail_embed(derail_supervisor warm_hooks.inc python/hooks/derail_become.py python/hooks/derail_preload.py
             python/hooks/record.py python/hooks/serve.py python/hooks/sitecustomize.py)
derail_embed_folder(derail_supervisor state_watcher python/derail_state/*.py)

add_subdirectory(rpc)
