derail_library(supervisor
  SOURCES
    crew.cc
    event_loop.cc
    interruption.cc
    job.cc
    local_site.cc
    machine.cc
    recorder.cc
    run_job.cc
    supervisor.cc
    watchdog.cc
    control/client.cc
    control/desk.cc
    control/gateway.cc
    control/outer.cc
    disk/decode.cc
    disk/failed_writes.cc
    disk/file_watch.cc
    disk/look_watch.cc
    disk/mapped_files.cc
    disk/outside_watch.cc
    disk/relay.cc
    disk/scribe.cc
    disk/torn_write.cc disk/traps.cc
    disk/turns.cc
    disk/user_file_guard.cc
    disk/call_log.cc
    folder/keeper.cc
    folder/landlock.cc
    folder/mirror.cc
    folder/namespaces.cc
    folder/shared_memory.cc
    folder/workspace.cc
    network/frame.cc
    network/links.cc
    network/network.cc
    network/switch.cc
    nodes/agent.cc
    nodes/brief.cc
    nodes/carrier.cc
    nodes/coordinator.cc
    nodes/frames.cc
    nodes/meetings.cc
    nodes/outpost.cc
    nodes/reports.cc
    nodes/roster.cc
    process/crash_watch.cc
    process/filter.cc
    process/proc.cc
    process/ranks.cc process/registers.cc
    process/spawn.cc
    process/substitution.cc
    process/tracee.cc
    process/tracer.cc
    process/workload.cc
    stack/address_space.cc
    stack/capture.cc
    stack/names.cc
    stack/python.cc
    stack/python_layout.cc
    stack/symbols.cc
    stack/unwind.cc
    stack/unwind_libdw.cc
    task/checkpoint_watch.cc
    task/conventions.cc
    task/environment.cc
    task/injector.cc
    task/inspection.cc
    task/outer_launcher.cc task/ports.cc
    task/progress_line.cc
    task/progress_reader.cc
    task/rank_victim.cc
    task/shared_memory_watch.cc
    task/task_output.cc
    task/task_run.cc
    task/traceback.cc
    task/worker_links.cc
    warm/hand_over.cc
    warm/hooks.cc
    warm/interpreters.cc
    warm/programs.cc
  PUBLIC derail::inject derail::journal
  HEADERS nlohmann_json::nlohmann_json
  PRIVATE Threads::Threads ${DW_LIBRARY} ${SECCOMP_LIBRARY} ${UNWIND_LIBRARY})

set_source_files_properties(nodes/agent.cc nodes/roster.cc PROPERTIES COMPILE_DEFINITIONS DERAIL_VERSION="${PROJECT_VERSION}")
derail_embed(derail_supervisor warm_hooks.inc warm/hooks/derail_become.py warm/hooks/derail_preload.py
             warm/hooks/record.py warm/hooks/serve.py warm/hooks/sitecustomize.py)

add_subdirectory(rpc)
