#include "derail/scenarios/report/exploration_text.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "derail/core/text.h"
#include "derail/scenarios/report/report.h"
#include "derail/scenarios/result/exploration.h"

namespace derail {
namespace {

constexpr size_t line_width = 100;
constexpr size_t label_width = 14;
constexpr size_t most_lines_of_strips = 4;
constexpr size_t longest_plain_strip = 24;  // In a longer one, a column stands at most three times in a row.
constexpr std::string_view safety_marks = "?.X";  // By Safety.

char letter_of(const std::string& op) { return op == "remove" ? 'd' : op == "read" ? 'o' : op[0]; }

// A save as columns of equal length: its step, its calls, and their marks for each fault.
std::vector<std::string> strip_of(const Exploration::Save& save, const std::vector<std::string>& faults) {
  std::vector<std::string> columns;
  for (const Exploration::Call& call : save.calls) {
    std::string column(1, letter_of(call.op));
    for (const std::string& fault : faults)
      column += call.safety.contains(fault) ? safety_marks[static_cast<size_t>(call.safety.at(fault))] : ' ';
    const bool is_fourth = columns.size() >= 3 && std::count(columns.end() - 3, columns.end(), column) == 3;
    if (!is_fourth || save.calls.size() <= longest_plain_strip) columns.push_back(column);
  }
  std::vector<std::string> rows(2 + faults.size());
  const size_t per_column = (columns.size() + line_width - label_width - 1) / (line_width - label_width);
  for (size_t index = 0; index < columns.size(); ++index) {
    for (size_t row = 1; row < rows.size(); ++row) {
      const char mark = columns[index][row - 1];
      if (index % per_column == 0) rows[row] += mark;
      if (row > 1 && safety_marks.find(mark) + 1 > safety_marks.find(rows[row].back()) + 1)
        rows[row].back() = mark;
    }
  }
  rows[0] = save.after_step ? std::to_string(*save.after_step) : "-";
  const size_t width = std::max(rows[0].size(), rows[1].size()) + 2;
  for (std::string& row : rows) row.resize(width, ' ');
  return rows;
}

std::string strips_of(const Exploration::Run& run, const std::vector<std::string>& faults) {
  std::vector<std::string> labels = {"after step", "call"};
  labels.insert(labels.end(), faults.begin(), faults.end());
  std::string text = run.title.empty() ? "" : fmt::format("  {}\n", run.title);
  size_t next = 0;
  for (size_t lines = 0; lines < most_lines_of_strips && next < run.saves.size(); ++lines) {
    std::vector<std::string> rows(labels.size());
    for (; next < run.saves.size(); ++next) {
      const std::vector<std::string> strip = strip_of(run.saves[next], faults);
      if (!rows[0].empty() && label_width + rows[0].size() + strip[0].size() > line_width) break;
      for (size_t row = 0; row < rows.size(); ++row) rows[row] += strip[row];
    }
    for (size_t row = 0; row < rows.size(); ++row) {
      rows[row].erase(rows[row].find_last_not_of(' ') + 1);
      if (!rows[row].empty()) text += fmt::format("  {:<{}}{}\n", labels[row], label_width - 2, rows[row]);
    }
    text += '\n';
  }
  if (next < run.saves.size())
    text += fmt::format("  and {} more, which are in the report\n\n", run.saves.size() - next);
  return text;
}

std::string format_tally(const Exploration::Tally& counts) {
  std::string text = fmt::format("{}, {} unsafe: {} tried", counted(counts.points(), "point"), counts.unsafe,
                                 counts.tried - counts.remembered);
  if (counts.rejoined > 0) text += fmt::format(" ({} rejoined another)", counts.rejoined);
  if (counts.identical > counts.inferred)
    text += fmt::format(", {} merged", counts.identical - counts.inferred);
  if (counts.inferred > 0) text += fmt::format(", {} between two that fail alike", counts.inferred);
  if (counts.remembered > 0) text += fmt::format(", {} remembered from the last run", counts.remembered);
  if (counts.late > 0) text += fmt::format(", {} too late", counts.late);
  if (counts.untried > 0) text += fmt::format(", {} not tried", counts.untried);
  if (counts.uncompared > 0)
    text += fmt::format("; after {} the job started over with a new seed, so its end was not compared",
                        counts.uncompared);
  return text;
}

std::vector<std::string> warm_start_remarks(const Exploration::WarmStartSummary& warm_start) {
  if (!warm_start.why_cold.empty()) return {"not used, since " + warm_start.why_cold};
  if (warm_start.trials + warm_start.repeated_cold == 0) return {};
  std::vector<std::string> remarks = {fmt::format(
      "{} with {} imported ahead; {} more passed both warm and cold", counted(warm_start.trials, "trial"),
      counted(warm_start.modules, "module"), warm_start.repeated_cold)};
  remarks[0] += " (--warm never makes all cold)";
  if (!warm_start.left_out.empty())
    remarks.push_back("not imported ahead: " + join(warm_start.left_out, "; "));
  return remarks;
}

std::string assumption_of_rejoining(const Exploration& exploration) {
  int64_t rejoined = 0;
  int64_t unseen = 0;
  for (const auto& [fault, counts] : exploration.tallies) {
    rejoined += counts.rejoined;
    unseen += counts.rejoined - counts.rejoined_in_memory;
  }
  if (rejoined == 0) return "";
  if (unseen == 0) return "trials with the same restore, two saves and Python variables end the same";
  return fmt::format("trials with the same restore and two saves end the same; the memory of {} was not seen",
                     unseen);
}

}  // namespace

std::string format_exploration(const Exploration& exploration, Duration elapsed) {
  std::string text;
  std::vector<std::string> faults;
  const std::vector<std::string> left_out = faults_left_out(exploration);
  for (const auto& [name, family] : fault_families()) {
    if (exploration.tallies.contains(name)) faults.push_back(name);
  }
  std::set<std::string> marked;
  for (const Exploration::Run& run : exploration.runs) {
    // The other runs mostly repeat the first.
    const size_t known = marked.size();
    marked.merge(unsafe_faults_in(run));
    if (&run == exploration.runs.data() || marked.size() > known) text += strips_of(run, faults);
  }
  text += "  . safe  X unsafe  ? not judged   c create  w write  t truncate  s sync  r rename  l link\n";
  text += "                                   m mkdir  d remove  o open to read\n\n";
  for (const std::string& fault : faults) {
    const Exploration::Tally& counts = exploration.tallies.at(fault);
    text += fmt::format("  {:<{}}{}{}\n", fault, label_width - 2, format_tally(counts),
                        counts.unsafe > 0 && !marked.contains(fault)
                            ? "; the unsafe ones lie between the calls of the map"
                            : "");
  }
  if (!left_out.empty())
    text += fmt::format("  {:<{}}{} (see --faults)\n", "not tried", label_width - 2, join(left_out));
  if (const std::string assumed = assumption_of_rejoining(exploration); !assumed.empty())
    text += fmt::format("  {:<{}}{} (--exhaustive does not)\n", "assumed", label_width - 2, assumed);
  for (const std::string& remark : warm_start_remarks(exploration.warm_start))
    text += fmt::format("  {:<{}}{}\n", "warm start", label_width - 2, printable(remark));
  return text + fmt::format("  {:<{}}{} in {}, {} at a time\n", "in all", label_width - 2,
                            counted(exploration.trials, "trial"), format_duration(elapsed),
                            exploration.slots);
}

}  // namespace derail
