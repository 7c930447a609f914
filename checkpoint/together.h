// Work that must succeed on every rank or fail on every rank.
#pragma once

#include <functional>
#include <vector>

#include "derail/worker/worker.h"

namespace derail {

// Collective. Runs `work` here and waits for the others. If it threw an Error on any rank, all ranks throw:
// that rank its own error, the others one that names it. An injected interruption leaves at once.
void on_all_ranks(std::string_view what, const std::function<void()>& work);

// The same, with the work done by the chief alone.
void on_chief(std::string_view what, const std::function<void()>& work);

// Collective. How many ranks passed true.
int count_ranks(bool condition);

}  // namespace derail
