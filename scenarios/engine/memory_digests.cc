#include "derail/scenarios/engine/memory_digests.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <iterator>

#include "derail/core/text.h"

namespace derail {
namespace {

// Each is named PROCESS.PLACE.digests.
std::vector<Path> digest_files_in(const Path& folder) { return expand_glob(folder, "*.*.digests"); }

}  // namespace

size_t count_memory_digests(const Path& folder) { return digest_files_in(folder).size(); }

MemoryDigests read_memory_digests(const Path& folder) {
  MemoryDigests digests;
  for (const Path& file : digest_files_in(folder)) {
    const Path name = file.stem();
    const int64_t place = parse_integer(name.extension().native().substr(1)).value_or(0);
    MemoryDigests::Variables& variables = digests.by_process[name.stem()][place];
    const std::string bytes = read_file(file);
    std::array<uint64_t, 2> pair{};
    for (size_t at = 0; at + sizeof(pair) <= bytes.size(); at += sizeof(pair)) {
      std::memcpy(pair.data(), &bytes[at], sizeof(pair));
      variables[pair[0]] = pair[1];
    }
  }
  return digests;
}

size_t prefer_digests_after(int64_t place, MemoryDigests& digests) {
  size_t processes = 0;
  for (auto& [process, saves] : digests.by_process) {
    const auto later = saves.upper_bound(place);
    if (later == saves.end()) continue;
    saves.erase(saves.begin(), later);
    ++processes;
  }
  return processes;
}

MemoryComparison compare_memory(const MemoryDigests& first, const MemoryDigests& second) {
  MemoryComparison comparison;
  for (const auto& [process, saves] : first.by_process) {
    const auto others = second.by_process.find(process);
    if (others == second.by_process.end()) continue;
    const auto last = std::find_if(saves.rbegin(), saves.rend(),
                                   [&](const auto& save) { return others->second.contains(save.first); });
    if (last == saves.rend()) continue;
    ++comparison.processes;
    std::vector<std::pair<VariableId, uint64_t>> differing;
    std::ranges::set_symmetric_difference(last->second, others->second.at(last->first),
                                          std::back_inserter(differing));
    for (const auto& [variable, value] : differing) comparison.differing.insert(variable);
  }
  return comparison;
}

}  // namespace derail
