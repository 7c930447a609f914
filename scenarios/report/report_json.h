// The stored forms of a report: report.json, and the log of results that is written as a run goes.
//
// Decoding ignores keys that it does not know, and gives those that an older report lacks their defaults.
#pragma once

#include "derail/core/error.h"
#include "derail/scenarios/report/report.h"

namespace derail {

// The text is no JSON, lacks a key that every report has, or has a value of the wrong type or range.
class DamagedReport : public Error {
 public:
  using Error::Error;
};

// Whether it is JSON of any kind, and not cut short.
bool is_whole_json(std::string_view text);

std::string encode_report(Report report);

// Throws a DamagedReport, an InputError that names `file` if the format is a newer one, or an Error if the
// text is nested too deeply.
Report decode_report(std::string_view text, const Path& file);

// The log has a header, and then for each scenario a line as it begins and one with its result.
struct ResultsLog {
  struct Header {
    std::vector<std::string> planned;  // The scenarios' names.
    std::vector<SkippedScenario> skipped;
    std::optional<ShardIdentity> shard;
  };
  struct Line {
    std::string begun;  // A scenario's folder.
    std::optional<ScenarioReport> result;
  };

  Header header;
  std::vector<Line> lines;
};

// Each is one line, with its newline.
std::string encode_log_header(ResultsLog::Header header);
std::string encode_log_line(ResultsLog::Line line);

// Reads it as far as it is whole. Nothing if not even its header is. Throws as `decode_report` does.
std::optional<ResultsLog> decode_log(std::string_view text, const Path& file);

}  // namespace derail
