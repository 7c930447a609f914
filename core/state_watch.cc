#include "derail/core/state_watch.h"

#include <fmt/core.h>

#include "derail/core/history_format.h"
#include "derail/core/json.h"

namespace derail {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(StateWatch::PutBack, attempt, rank, step, ids)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(StateWatch, folder, shared, references, checkpoints, job_folders,
                                   reports_steps, records, keeps_values, explains, compares_clean_runs,
                                   at_steps, put_back, sought_numbers, tolerance, exceptions, fault_lines,
                                   lists_lines, memory_folder)

namespace {

constexpr size_t largest_result = size_t{16} << 20;

}  // namespace

void write_state_watch(const StateWatch& watch) {
  remove_tree(watch.folder);
  std::filesystem::create_directories(watch.folder);
  write_file(save_counter_in(watch.folder), "");
  write_file(Path(watch.folder) / "plan.json", dump_json(Json(watch)));
}

StateWatch read_state_watch(const Path& folder) { return parse_json(read_file(folder / "plan.json")); }

Path save_counter_in(const Path& folder) { return folder / "saves"; }

Path memory_request_in(const Path& memory_folder, int process) {
  return memory_folder / fmt::format("{}.request", process);
}

void write_state_result(const Path& folder, const StateCompared& result) {
  const Path file = folder / fmt::format("{}.{}.offered", result.who.number, result.rank);
  write_file(file, encode({{}, result}));
  std::filesystem::rename(file, file.native() + ".result");
}

std::vector<EventData> read_state_results(const Path& folder) {
  std::vector<EventData> results;
  for (const Path& file : expand_glob(folder, "*.result")) {
    Event event = decode_event(read_file(file, largest_result));
    if (std::holds_alternative<StateCompared>(event.data) || std::holds_alternative<LinesRun>(event.data))
      results.push_back(std::move(event.data));
  }
  return results;
}

}  // namespace derail
