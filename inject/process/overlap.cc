#include <fmt/core.h>

#include "derail/inject/kinds.h"

namespace derail {
namespace {

constexpr Duration usual_overlap = std::chrono::seconds(5);

FaultResult fire_overlap(const Fault& fault, const FaultContext& context) {
  const Duration lasts = fault.lasts.value_or(usual_overlap);
  context.abandon(lasts, fault.pauses);
  return {0, fmt::format("it {}lives on for {}", fault.pauses ? "pauses, and then " : "",
                         format_duration(lasts))};
}

}  // namespace

FaultKind overlap_kind() {
  return {
      .name = "overlap",
      .summary =
          "Starts the next attempt of the whole job while the old one lives on `for` (`5s`) that long. With "
          "`pause`, the old one stands still until the new one has ended or waits for it.",
      .effect = Effect::notice,
      .options = {"for", "pause"},
      .fire = fire_overlap,
      .needs_file_watch = true,
      .hits_every_task = true,
      .needs_one_machine = true,
      .type = FaultType::overlap,
      .chaos = {.family = "process", .ending_weight = 4}};
}

}  // namespace derail
