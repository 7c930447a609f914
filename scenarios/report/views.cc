#include "derail/scenarios/report/views.h"

#include <unistd.h>

#include <fstream>

#include "derail/core/error.h"
#include "derail/scenarios/report/junit.h"
#include "derail/scenarios/report/page/page.h"
#include "derail/scenarios/report/report_folder.h"
#include "derail/scenarios/report/trace.h"

namespace derail {

void write_views(const Path& folder, const SavedReport& report) {
  Page page(folder, report);
  Trace trace;
  // One at a time, since histories can be large.
  for (const SavedScenario* scenario : page.order()) {
    const std::vector<SavedRun> runs = read_runs(folder, *scenario);
    page.add(*scenario, runs);
    for (const SavedRun& run : runs) trace.add(*scenario, run);
  }
  publish(folder / page_file, page.finish());
  publish(folder / trace_file, trace.finish());
  publish(folder / junit_file, format_junit(report));  // Last, so that CI sees no pass beside an error.
}

void check_page_is_ours(const Path& folder) {
  if (is_present(folder / results_file)) return;  // The whole report is, however it has been damaged.
  std::ifstream page(folder / page_file);
  std::string start(512, '\0');
  start.resize(page.read(start.data(), std::ssize(start)).gcount());
  if (!start.empty() && start.find(R"(<meta name="generator" content="derail">)") == std::string::npos)
    throw InputError((folder / page_file).native() +
                     " is not derail's, and would be replaced; give --out another folder");
}

void publish(const Path& file, std::string_view content) {
  const Path temporary = file.parent_path() / ("." + file.filename().native() + ".tmp");
  try {
    write_file(temporary, content);
    checked(rename(temporary.c_str(), file.c_str()), "replace", file.native());
  } catch (const Error&) {
    unlink(temporary.c_str());
    throw;
  }
}

}  // namespace derail
