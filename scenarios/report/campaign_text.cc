#include "derail/scenarios/report/campaign_text.h"

#include <fmt/core.h>

#include "derail/core/text.h"
#include "derail/scenarios/report/summary.h"

namespace derail {
namespace {

std::string time_of(double seconds) {
  return format_duration(std::chrono::duration_cast<Duration>(std::chrono::duration<double>(seconds)));
}

std::string count_of(double steps) { return fmt::format("{:.3g}", steps); }

std::string figure_of(const Campaign::Figure& figure, std::string (*text_of)(double)) {
  if (figure.count == 0) return "-";
  return fmt::format("{} ({})", text_of(figure.sum / static_cast<double>(figure.count)),
                     text_of(figure.most));
}

std::string table_of(const Campaign& campaign) {
  constexpr const char* row = "  {:<16}{:>6}{:>7}{:>13}  {:<21}{:<21}{}\n";
  std::string text = fmt::format(row, "fault", "drawn", "fired", "in recovery", "to detect (most)",
                                 "to recover (most)", "steps lost (most)");
  for (const auto& [name, kind] : campaign.kinds) {
    text += fmt::format(row, name, kind.drawn, kind.fired, kind.during_recovery,
                        figure_of(kind.seconds_to_detect, time_of),
                        figure_of(kind.seconds_to_recover, time_of), figure_of(kind.steps_lost, count_of));
  }
  return text;
}

}  // namespace

std::string format_shrinking(const Finding& finding, const Finding::Shrinking& shrinking) {
  std::string text = shrinking.faults.empty() ? labelled_line("when", "without any fault") : "";
  for (const std::string& fault : shrinking.faults)
    text += labelled_line(text.empty() ? "when" : "and", fault);
  text += labelled_line("seen", fmt::format("in {}. Run {} was shrunk from {} to {}, and fails in {} of {}",
                                            counted(shrinking.runs, "run"), shrinking.run,
                                            counted(shrinking.drawn, "fault"), shrinking.faults.size(),
                                            shrinking.reproduced, counted(shrinking.replays, "replay")));
  return text + labelled_line("replay", finding.replay) + '\n';
}

std::string format_campaign(const Campaign& campaign, Duration elapsed) {
  std::string text = campaign.runs > 0 ? table_of(campaign) + '\n' : "";
  for (const auto& [name, reason] : campaign.left_out)
    text += printable(fmt::format("  {:<16}{}: {}", "not drawn", name, reason)) + '\n';
  return text +
         fmt::format("  {:<16}{} with seed {} in {}, {} at a time: {} failed, {} could not be judged\n",
                     "in all", counted(campaign.runs, "run"), campaign.seed, format_duration(elapsed),
                     campaign.slots, campaign.failed, campaign.unclear);
}

}  // namespace derail
