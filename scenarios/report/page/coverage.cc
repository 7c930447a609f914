// What the explorer and a campaign have tried.
#include <algorithm>
#include <array>

#include "derail/core/text.h"
#include "derail/scenarios/report/page/parts.h"

namespace derail::page {
namespace {

constexpr size_t most_calls = 10000;
constexpr size_t calls_per_row = 36;
constexpr std::array safety_signs = {"?", "\u2713", "\u2715"};  // For readers who see no colour.

Markup safety_cell(Safety safety, const std::string& label) {
  return Markup(R"(<td class="{0}" title="{1}: {0}">{2}</td>)", name_of(safety), label,
                safety_signs.at(static_cast<size_t>(safety)));
}

Markup table_of_calls(const Exploration& exploration, const Exploration::Save& save, size_t first,
                      size_t end) {
  Markup rows;
  for (size_t index = first; index < end; ++index) {
    const Exploration::Call& call = save.calls[index];
    rows.add(R"(<th title="{1}'s {0} of {2}"><span>{0} {3}</span></th>)", call.op, call.by, call.path,
             Path(call.path).filename().native());
  }
  rows = Markup("<tr><td></td>{}</tr>", rows);
  for (const auto& [fault, tally] : exploration.tallies) {
    rows.add(R"(<tr><th scope="row">{}</th>)", fault);
    for (size_t index = first; index < end; ++index) {
      const Exploration::Call& call = save.calls[index];
      const auto safety = call.safety.find(fault);
      rows += safety == call.safety.end()
                  ? Markup("<td></td>")
                  : safety_cell(safety->second,
                                fmt::format("{} at {}'s {} of {}", fault, call.by, call.op, call.path));
    }
    rows.add("</tr>");
  }
  const std::string title =
      save.after_step ? fmt::format("after step {}", *save.after_step) : "before any step";
  return Markup("<table><caption>{}{}</caption>{}</table>", title, first > 0 ? ", continued" : "", rows);
}

Markup tallies_of(const Exploration& exploration) {
  Markup rows;
  Markup notices;
  for (const auto& [fault, tally] : exploration.tallies) {
    if (tally.uncompared > 0)
      notices.add(R"(<p class="notice">After {} of the {} points the job started over with a new )"
                  "seed, so its end was not compared.</p>",
                  tally.uncompared, fault);
    rows.add(
        "<tr><th>{}</th><td>{}</td><td>{}</td><td>{}</td><td>{}</td><td>{}</td><td>{}</td><td>{}</td><td>{}</"
        "td></tr>",
        fault, tally.points(), tally.unsafe, tally.tried - tally.rejoined, tally.rejoined,
        tally.identical - tally.inferred, tally.inferred, tally.late, tally.untried);
  }
  if (const std::vector<std::string> left_out = faults_left_out(exploration); !left_out.empty())
    notices.add(R"(<p class="notice">These faults were not tried: {}. See <code>--faults</code>.</p>)",
                join(left_out));
  return Markup(R"(<table class="figures"><tr><th>Fault</th><th>Points</th><th>Unsafe</th><th>Tried</th>)"
                "<th>Rejoined another</th><th>Same as a tried one</th><th>Between two that fail</th>"
                "<th>Job had ended</th><th>Not tried</th></tr>{}</table>{}",
                rows, notices);
}

std::string mean_and_most(const Campaign::Statistic& figure) {
  return figure.count == 0 ? "-" : fmt::format("{:.3g} ({:.3g})", mean_of(figure), figure.most);
}

}  // namespace

Markup crash_map(const Exploration& exploration) {
  if (exploration.tallies.empty()) return {};
  Markup maps;
  size_t calls = 0;
  for (const Exploration::Run& run : exploration.runs) {
    Markup tables;
    for (const Exploration::Save& save : run.saves) {
      for (size_t first = 0; first < save.calls.size() && calls + first < most_calls; first += calls_per_row)
        tables +=
            table_of_calls(exploration, save, first, std::min(first + calls_per_row, save.calls.size()));
      calls += save.calls.size();
    }
    if (tables.empty()) continue;
    const Markup map(R"(<div class="map">{}</div>)", tables);
    maps += run.title.empty()
                ? map
                : Markup("<details{}><summary>{}{}</summary>{}</details>", maps.empty() ? " open" : "",
                         run.title, unsafe_faults_in(run).empty() ? "" : ": some are unsafe", map);
  }
  if (calls > most_calls)
    maps.add(R"(<p class="notice">About {} more calls are only in report.json.</p>)", calls - most_calls);
  return Markup(
      R"(<section class="crash-points"><h3>Crash points</h3><p class="quiet">Each column is a call on a file. )"
      "\u2713 The job comes back right from a fault there. \u2715 It does not. ? It was not "
      "tried. The counts also have the points amid a write, and those of further runs.</p>{}{}</section>",
      maps, tallies_of(exploration));
}

Markup campaign_table(const Campaign& campaign) {
  if (campaign.runs == 0) return {};
  Markup rows;
  for (const auto& [name, kind] : campaign.kinds) {
    rows.add("<tr><th>{}</th><td>{}</td><td>{}</td><td>{}</td><td>{}</td><td>{}</td><td>{}</td></tr>", name,
             kind.drawn, kind.fired, kind.during_recovery, mean_and_most(kind.seconds_to_detect),
             mean_and_most(kind.seconds_to_recover), mean_and_most(kind.steps_lost));
  }
  Markup left_out;
  for (const auto& [name, reason] : campaign.left_out)
    left_out.add(R"(<p class="quiet">Not drawn: {}: {}</p>)", name, reason);
  return Markup(
      R"(<section><h3>The campaign</h3><p>{} with seed {}: {} failed, and {} could not be judged. Times and steps are means, with )"
      R"(the most in brackets.</p><table class="figures"><tr><th>Fault</th><th>Drawn</th><th>Fired</th><th>In recovery</th>)"
      "<th>Seconds to detect</th><th>Seconds to recover</th><th>Steps lost</th></tr>{}</table>{}</section>",
      counted(campaign.runs, "run"), campaign.seed, campaign.failed, campaign.inconclusive, rows, left_out);
}

}  // namespace derail::page
