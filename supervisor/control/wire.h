// The JSON that derail's own processes send each other. It is never stored, so it may change freely.
// Include this from sources only.
#pragma once

#include "derail/core/history_format.h"
#include "derail/core/json.h"
#include "derail/supervisor/control/client.h"

namespace derail {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(FileTrigger, op, path, by, is_after, bytes)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Trigger, step, epoch, point, output, after, attempt, nth, delay, file)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Fault, kind, target, when, times, signal, code, lasts, grace, by, headroom,
                                   path, how, error, lose, patience, last, reverse, buffer, index, bit, peers,
                                   direction, jitter)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Role, name, count, command, resume_command, environment, service, chief,
                                   resume_count, resume_with)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Job, roles, environment, conventions, seed, private_network, gpus, source,
                                   checkpoints, outputs, progress, restart, max_restarts, relaunch, timeout,
                                   hang_timeout, start_timeout, grace, faults, inherited, separate_networks,
                                   state_outputs, records, writable)

inline void to_json(Json& json, const TaskStatus& task) {
  const TaskInfo& info = task.info;
  const ExitStatus exit = task.exit.value_or(ExitStatus{});
  json = {info.name,    info.role,     info.index,   info.rank,   info.service,          info.chief,
          task.attempt, task.pid,      task.running, task.frozen, task.exit.has_value(), exit.code,
          exit.signal,  task.last_step};
}

inline void from_json(const Json& json, TaskStatus& task) {
  task = {{json.at(0), json.at(1), json.at(2), json.at(3), json.at(4), json.at(5)},
          json.at(6),
          json.at(7),
          json.at(8),
          json.at(9)};
  if (json.at(10).get<bool>()) task.exit = ExitStatus{json.at(11), json.at(12)};
  json.at(13).get_to(task.last_step);
}

// What the history knows how to store travels in that form.
inline Json as_json(EventData data) { return encode(Event{{}, std::move(data)}); }

template <typename Data>
Data event_in(const Json& json) {
  return std::get<Data>(decode_event(json.get<std::string>()).data);
}

}  // namespace derail
