// A row for each part of a resume's state.
#include "derail/scenarios/report/page/parts.h"
#include "derail/scenarios/report/state_text.h"

namespace derail::page {

Markup state_table(const StateDiagnosis& state) {
  Markup rows;
  const auto add = [&](const StateRow& row, const char* tone, const char* sign) {
    rows.add(R"(<tr class="{}"><td class="sign">{}</td><th>{} <span class="quiet">{}</span></th><td>{}</td>)"
             "<td>{}</td><td>{}</td></tr>",
             tone, sign, row.name, row.ranks, row.kind, row.status, row.source);
  };
  for (const StateRow& row : lost_rows(state)) add(row, "fail", "\u2715");
  for (const StateRow& row : other_rows(state))
    row.status == "equal" ? add(row, "pass", "\u2713") : add(row, "warning", "\u2260");
  if (rows.empty()) return {};
  return Markup(R"(<section class="state"><h4>The state before the first update{}</h4>)"
                R"(<p class="quiet">Compared with the run that wrote the checkpoint.</p>)"
                R"(<div class="rows"><table>{}</table></div></section>)",
                state.step ? fmt::format(", after step {}", *state.step) : "", rows);
}

}  // namespace derail::page
