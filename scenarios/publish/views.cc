#include "derail/scenarios/publish/views.h"

#include <unistd.h>

#include <fstream>

#include "derail/core/error.h"
#include "derail/scenarios/report/junit.h"
#include "derail/scenarios/report/page/page.h"
#include "derail/scenarios/report/report_folder.h"
#include "derail/scenarios/report/trace.h"

namespace derail {
namespace {

void replace_whole(const Path& file, const std::function<void(std::ostream&)>& write) {
  const Path temporary = file.parent_path() / ("." + file.filename().native() + ".tmp");
  try {
    unlink(temporary.c_str());  // It could be a link.
    std::ofstream out(temporary, std::ios::binary);
    if (!out) throw_errno("create", temporary.native());
    write(out);
    out.close();
    if (!out) throw_errno("write", temporary.native());
    checked(rename(temporary.c_str(), file.c_str()), "replace", file.native());
  } catch (const Error&) {
    unlink(temporary.c_str());
    throw;
  }
}

void replace_whole(const Path& file, const std::string& content) {
  replace_whole(file, [&](std::ostream& out) { out << content; });
}

}  // namespace

void write_json(const Path& folder, const Report& report) {
  replace_whole(folder / json_file, encode_report(report));
}

void write_views(const Path& folder, const Report& report) {
  Page page(folder, report);
  replace_whole(folder / trace_file, [&](std::ostream& out) {
    Trace trace(out);
    // One at a time, since histories can be large.
    for (const ScenarioReport* scenario : page.order()) {
      const std::vector<SavedRun> runs = read_runs(folder, *scenario);
      page.add(*scenario, runs);
      for (const SavedRun& run : runs) trace.add(*scenario, run);
    }
    out << trace.finish();
  });
  replace_whole(folder / page_file, page.finish());
  replace_whole(folder / junit_file, format_junit(report));  // Last, so that CI sees no pass beside an error.
}

}  // namespace derail
