#include "derail/scenarios/explore/cold_sample.h"

#include <algorithm>

namespace derail {
namespace {

constexpr size_t most_wordings = 4;
constexpr size_t passes_per_sample = 100;

}  // namespace

std::vector<Trial*> choose_cold_sample(std::deque<Trial>& trials, size_t smallest) {
  using Kind = std::tuple<uint64_t, FaultFamily, bool>;
  std::map<Kind, std::vector<Trial*>> kinds;
  std::set<uint64_t> wordings;
  size_t passes = 0;
  for (Trial& trial : trials) {
    const TrialResult& result = *trial.result;
    if (trial.state != Trial::State::done || !result.was_warm || result.error() != nullptr ||
        !result.has_landed || trial.timeline == nullptr || trial.is_for_another_shard)
      continue;
    ++passes;
    if (!trial.live) wordings.insert(result.output_digest);
    // A restore that has something to pass over may take another way than the one that was probed.
    const bool is_amid_later_save =
        !trial.timeline->is_between_saves(trial.cut) && result.resume.position > 0;
    kinds[{trial.live ? 0 : result.output_digest, trial.family, is_amid_later_save}].push_back(&trial);
  }
  // First one for each way in which the job has spoken, then one for each fault, then any.
  std::vector<Trial*> sample;
  std::set<uint64_t> heard;
  std::set<FaultFamily> families;
  std::multimap<int, Trial*> in_order;
  for (auto kind = kinds.rbegin(); kind != kinds.rend(); ++kind) {
    const auto& [output_digest, family, is_amid] = kind->first;
    const bool is_new_wording = output_digest != 0 && heard.insert(output_digest).second;
    const bool is_new_family = families.insert(family).second;
    const std::vector<Trial*>& alike = kind->second;
    for (size_t index = 0; index < alike.size(); ++index) {
      const int rank = index > 0 ? 2 + static_cast<int>(index) : is_new_wording ? 0 : is_new_family ? 1 : 2;
      in_order.emplace(rank, alike[(alike.size() / 2 + index) % alike.size()]);
    }
  }
  const size_t size =
      std::max(smallest + passes / passes_per_sample, std::min(wordings.size(), most_wordings));
  for (auto next = in_order.begin(); next != in_order.end() && sample.size() < size; ++next)
    sample.push_back(next->second);
  return sample;
}

}  // namespace derail
