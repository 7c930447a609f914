#include "derail/scenarios/result/exploration.h"

namespace derail {

const std::vector<std::pair<std::string, FaultFamily>>& fault_families() {
  using enum FaultFamily;
  static const std::vector<std::pair<std::string, FaultFamily>> families = {
      {"kill", kill},         {"power-loss", power_loss}, {"disk-full", disk_full}, {"preempt", preempt},
      {"io-error", io_error}, {"raise", raise},           {"overlap", overlap}};
  return families;
}

const std::string& name_of(FaultFamily family) { return fault_families()[static_cast<size_t>(family)].first; }

std::vector<std::string> faults_left_out(const Exploration& exploration) {
  std::vector<std::string> names;
  for (const auto& [name, family] : fault_families()) {
    if (!exploration.tallies.contains(name)) names.push_back(name);
  }
  return names;
}

}  // namespace derail
