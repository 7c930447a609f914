// What `derail report` reads: a log of results, a report.json, or those of two shards with an empty line
// between.
#include "derail/core/error.h"
#include "derail/scenarios/publish/views.h"
#include "derail/scenarios/report/merge.h"
#include "derail/scenarios/report/summary.h"
#include "harness.h"

namespace derail::fuzz {

void try_input(std::string_view input) {
  const size_t gap = input.find("\n\n");
  const Path first = input.starts_with(R"({"derail")") ? Path("log") / results_file : "1/report.json";
  std::vector<Path> folders = {write_input(first, input.substr(0, gap)).parent_path()};
  if (gap != std::string_view::npos)
    folders.push_back(write_input("2/report.json", input.substr(gap)).parent_path());
  try {
    const MergedReport merged = merge_reports(folders, folders[0]);
    require(
        is_safe_to_print(format_summary(merged.report, folders[0], merged.shards_found, merged.shard_count)),
        "a summary is safe to print");
    require(merged.report.verdict != Verdict::pass || merged.shards_found == merged.shard_count,
            "a pass has all of its shards");
    write_views(folders[0], decode_report(encode_report(merged.report), json_file));
    require(read_file(folders[0] / page_file).find("<script") == std::string::npos, "a page has no script");
  } catch (const Error&) {
    return;
  }
}

}  // namespace derail::fuzz
