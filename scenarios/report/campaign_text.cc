#include "derail/scenarios/report/campaign_text.h"

#include <fmt/core.h>

#include "derail/core/text.h"
#include "derail/scenarios/report/report.h"

namespace derail {
namespace {

std::string format_seconds(double seconds) {
  return format_duration(std::chrono::duration_cast<Duration>(std::chrono::duration<double>(seconds)));
}

std::string format_steps(double steps) { return fmt::format("{:.3g}", steps); }

std::string format_figure(const Campaign::Statistic& figure, std::string (*text_of)(double)) {
  if (figure.count == 0) return "-";
  return fmt::format("{} ({})", text_of(mean_of(figure)), text_of(figure.most));
}

std::string format_fault_table(const Campaign& campaign) {
  constexpr const char* row = "  {:<16}{:>6}{:>7}{:>13}  {:<21}{:<21}{}\n";
  std::string text = fmt::format(row, "fault", "drawn", "fired", "in recovery", "to detect (most)",
                                 "to recover (most)", "steps lost (most)");
  for (const auto& [name, kind] : campaign.kinds) {
    text += fmt::format(row, name, kind.drawn, kind.fired, kind.during_recovery,
                        format_figure(kind.seconds_to_detect, format_seconds),
                        format_figure(kind.seconds_to_recover, format_seconds),
                        format_figure(kind.steps_lost, format_steps));
  }
  return text;
}

}  // namespace

std::string format_campaign(const Campaign& campaign, Duration elapsed) {
  std::string text = campaign.runs > 0 ? format_fault_table(campaign) + '\n' : "";
  for (const auto& [name, reason] : campaign.left_out)
    text += printable(fmt::format("  {:<16}{}: {}", "not drawn", name, reason)) + '\n';
  return text +
         fmt::format("  {:<16}{} with seed {} in {}, {} at a time: {} failed, {} could not be judged\n",
                     "in all", counted(campaign.runs, "run"), campaign.seed, format_duration(elapsed),
                     campaign.slots, campaign.failed, campaign.inconclusive);
}

}  // namespace derail
