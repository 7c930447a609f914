#include "derail/scenarios/report/state_text.h"

#include <fmt/core.h>

#include <algorithm>
#include <functional>

#include "derail/core/text.h"

namespace derail {
namespace {

using Part = StateDiagnosis::Part;

std::string reason_in_words(const Part& part, bool is_any_proved) {
  const std::string& why = part.seen.why;
  const char* reason = why == "not-saved"               ? "never saved"
                       : why == "not-restored"          ? "saved, but never restored"
                       : why == "changed-after-restore" ? "changed after the restore"
                                                        : "comes back wrong";
  return fmt::format("{}{}", reason, is_any_proved && !part.is_proved ? " (not proved)" : "");
}

std::string source_in_words(const StatePart& part) {
  if (!part.source) return "";
  const StateSource& source = *part.source;
  return fmt::format("{}{} at {}:{}", source.action, source.function.empty() ? "" : " in " + source.function,
                     source.file, source.line);
}

bool has_several_ranks(const StateDiagnosis& state) {
  const auto is_later = [](const Part& part) { return part.rank > 0; };
  return std::ranges::any_of(state.lost, is_later) || std::ranges::any_of(state.others, is_later);
}

std::vector<StateRow> rows_of(const std::vector<Part>& parts, const StateDiagnosis& state,
                              const std::function<StateRow(const Part&)>& row_of) {
  std::vector<StateRow> rows;
  std::vector<std::vector<std::string>> ranks;
  for (const Part& part : parts) {
    const StateRow row = row_of(part);
    const size_t index = std::ranges::find_if(rows,
                                              [&](const StateRow& known) {
                                                return known.name == row.name && known.status == row.status;
                                              }) -
                         rows.begin();
    if (index == rows.size()) rows.push_back(row);
    ranks.resize(rows.size());
    ranks[index].push_back(fmt::format("rank-{}", part.rank));
  }
  for (size_t index = 0; has_several_ranks(state) && index < rows.size(); ++index)
    rows[index].ranks = join_ranges(ranks[index]);
  return rows;
}

bool is_any_proved(const StateDiagnosis& state) { return std::ranges::any_of(state.lost, &Part::is_proved); }

}  // namespace

std::vector<StateRow> lost_rows(const StateDiagnosis& state) {
  return rows_of(state.lost, state, [&](const Part& part) {
    const std::string source = source_in_words(part.seen);
    const std::string& detail = part.seen.detail;
    return StateRow{.name = part.seen.name,
                    .kind = part.seen.kind,
                    .status = reason_in_words(part, is_any_proved(state)),
                    .source = source + (source.empty() || detail.empty() ? "" : "; ") + detail};
  });
}

std::vector<StateRow> other_rows(const StateDiagnosis& state) {
  const char* differs = is_any_proved(state) ? "differs, and is no cause" : "differs";
  std::vector<StateRow> rows = rows_of(state.others, state, [&](const Part& part) {
    return StateRow{
        .name = part.seen.name, .kind = part.seen.kind, .status = part.seen.is_equal ? "equal" : differs};
  });
  std::stable_partition(rows.begin(), rows.end(), [](const StateRow& row) { return row.kind != "variable"; });
  return rows;
}

std::vector<std::pair<std::string, std::string>> state_remarks(const StateDiagnosis& state) {
  std::vector<std::pair<std::string, std::string>> remarks;
  if (!state.proof.empty())
    remarks.emplace_back(is_any_proved(state) ? "proved" : "note",
                         (is_any_proved(state) || state.lost.empty() ? "" : "not proved: ") + state.proof);
  for (const std::string& samples : state.samples) remarks.emplace_back("data", samples);
  if (!state.next_save.empty()) remarks.emplace_back("differs", state.next_save);
  for (const std::string& note : state.notes) remarks.emplace_back("note", note);
  return remarks;
}

}  // namespace derail
