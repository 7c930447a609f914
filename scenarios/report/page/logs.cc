// Excerpts of the tasks' logs.
#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>

#include "derail/core/descriptor.h"
#include "derail/core/text.h"
#include "derail/scenarios/report/page/parts.h"

namespace derail::page {
namespace {

constexpr size_t most_bytes_of_a_log = size_t{128} << 10;
constexpr size_t least_bytes_of_a_log = 2048;

// A progress bar draws its line over and over, and a terminal would show only the last.
std::string as_last_drawn(std::string_view bytes) {
  std::string text;
  for (std::string_view line : split(bytes, '\n')) {
    while (line.ends_with('\r')) line.remove_suffix(1);
    text.append(line.substr(line.rfind('\r') + 1)) += '\n';
  }
  return text;
}

// The beginning, and more of the end. Nothing if it is empty or cannot be read.
Markup excerpt_of(const Path& file, size_t limit, size_t& used) {
  const ScopedFd log(open(file.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOFOLLOW));
  struct stat status {};
  if (!log || fstat(log.get(), &status) < 0 || !S_ISREG(status.st_mode) || status.st_size == 0) return {};
  const auto size = static_cast<size_t>(status.st_size);
  const auto part = [&](size_t offset, size_t count) {
    std::string bytes(count, '\0');
    bytes.resize(read_at(log.get(), bytes, offset, file.native()));
    return as_last_drawn(bytes);
  };
  used += std::min(size, limit);
  if (size <= limit) return Markup("{}", part(0, size));
  const size_t head = limit / 4;
  return Markup(R"({}<span class="gap">{} bytes are left out here</span>{})", part(0, head), size - limit,
                part(size - (limit - head), limit - head));
}

}  // namespace

Markup logs(const Path& report_folder, const SavedRun& run, const Lanes& lanes, size_t budget) {
  std::vector<std::pair<const Lane*, int>> attempts;
  for (const Lane& lane : lanes.all) {
    for (const Lane::Run& one : lane.runs) attempts.emplace_back(&lane, one.attempt);
  }
  std::stable_partition(attempts.begin(), attempts.end(),
                        [](const auto& one) { return one.first->is_notable; });
  Markup items;
  size_t used = 0;
  size_t next = 0;
  for (; next < attempts.size() && (used < budget || items.empty()); ++next) {
    const auto& [lane, attempt] = attempts[next];
    const Path name = Path(fmt::format("{}.attempt-{}.log", lane->task, attempt)).filename();
    const Path file = run.folder / "logs" / name;
    const size_t share = lane->is_notable ? budget / 8 : 0;
    const size_t limit =
        std::clamp(std::max(share, budget / attempts.size()), least_bytes_of_a_log, most_bytes_of_a_log);
    const Markup text = excerpt_of(report_folder / file, limit, used);
    if (text.empty()) continue;
    items.add(
        R"(<details class="log"><summary>{}, attempt {}</summary><pre>{}</pre><p class="quiet">{}</p></details>)",
        lane->task, attempt, text, link_to(file.native(), file.native()));
  }
  if (next < attempts.size()) {
    const std::string folder = run.folder / "logs";
    items.add(R"(<p class="quiet">The logs of {} are in {}.</p>)",
              counted(std::ssize(attempts) - static_cast<int64_t>(next), "more attempt"),
              link_to(folder, folder));
  }
  return items.empty() ? items
                       : Markup(R"(<section class="logs"><h4>Logs</h4><div>{}</div></section>)", items);
}

}  // namespace derail::page
