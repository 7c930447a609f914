#include "derail/scenarios/report/merge.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <set>

#include "derail/core/text.h"
#include "derail/scenarios/chaos/coverage.h"
#include "derail/scenarios/report/ordered_json.h"
#include "derail/scenarios/report/report_folder.h"

namespace derail {
namespace fs = std::filesystem;
namespace {

Verdict verdict_in(const Object& entry) { return verdict_named(entry.at("verdict").get<std::string>()); }

int64_t sum_of(const Object& left, const Object& right) {
  int64_t sum = 0;
  if (__builtin_add_overflow(left.get<int64_t>(), right.get<int64_t>(), &sum))
    throw Object::out_of_range::create(406, "a count is too large", &right);
  return sum;
}

Object object_of(const Finding& finding) {
  return {{"kind", name_of(finding.kind)},
          {"severity", name_of(finding.severity)},
          {"message", finding.message},
          {"expected", false},
          {"replay", nullptr}};
}

void add_numbers(Object& total, const Object& part) {
  for (const auto& [key, value] : part.items()) {
    Object& known = total[key];
    if (known.is_null()) {
      known = value;
    } else if (value.is_object() && value.contains("mean")) {
      const double before = known.at("count");
      const double more = value.at("count");
      known = {{"count", sum_of(known.at("count"), value.at("count"))},
               {"mean", (before * known.at("mean").get<double>() + more * value.at("mean").get<double>()) /
                            (before + more)},
               {"most", std::max(known.at("most"), value.at("most"))}};
    } else if (value.is_object()) {
      add_numbers(known, value);
    } else if (value.is_number_integer() && key != "seed" && key != "modules") {
      known = sum_of(known, value);
    }
  }
}

// Each shard has marked only its own points.
void add_marks(Object& total, const Object& part) {
  if (total.is_string() && (total == "untried" || part == "unsafe")) total = part;
  for (size_t index = 0; total.is_array() && total.size() == part.size() && index < total.size(); ++index)
    add_marks(total[index], part[index]);
  if (!total.is_object() || !part.is_object()) return;
  for (const auto& [key, value] : part.items())
    total.contains(key) ? add_marks(total[key], value) : static_cast<void>(total[key] = value);
}

void add_findings(Object& all, const Object& more) {
  const auto identity = [](const Object& finding) {
    const char* telling = finding.contains("diagnosis") ? "diagnosis"
                          : finding.contains("replays") ? "kind"
                                                        : "message";
    return std::tuple(finding.at("kind"), finding.at("severity"),
                      without_numbers(finding.at(telling).get<std::string>()),
                      finding.value("fault", Object()));
  };
  for (const Object& finding : more) {
    const auto known = std::find_if(all.begin(), all.end(),
                                    [&](const Object& one) { return identity(one) == identity(finding); });
    if (known == all.end()) {
      all.push_back(finding);
      continue;
    }
    for (const char* key : {"crash_points", "runs"}) {
      if (finding.contains(key)) (*known)[key] = sum_of(known->at(key), finding.at(key));
    }
    if (!finding.contains("diagnosis")) continue;
    (*known)["message"] = message_of({.crash_points = known->at("crash_points"),
                                      .diagnosis = known->at("diagnosis"),
                                      .moment = known->value("moment", ""),
                                      .symptom = known->value("symptom", ""),
                                      .source = known->value("source", Object()).is_string()
                                                    ? known->at("source").get<std::string>()
                                                    : ""});
  }
}

Verdict judge_campaign(Object& entry) {
  Object& findings = entry["findings"];
  findings.erase(std::remove_if(findings.begin(), findings.end(),
                                [](const Object& one) {
                                  // Shards of the first release give no reason.
                                  return one.value("reason", Object()) == name_of(Reason::thin_shard) ||
                                         one.at("message") == thin_shard;
                                }),
                 findings.end());
  const Object& stored = entry.at("campaign");
  Campaign campaign{
      .runs = stored.at("runs"), .unclear = stored.at("unclear"), .resumed = stored.at("resumed")};
  for (const auto& [name, kind] : stored.at("faults").items()) campaign.kinds[name].fired = kind.at("fired");
  if (const auto gap = verdict_in(entry) == Verdict::pass ? judge_coverage(campaign) : std::nullopt) {
    findings.push_back(object_of(*gap));
    entry["verdict"] = name_of(Judgement{{*gap}}.verdict());
  }
  return verdict_in(entry);
}

// A pass is worth no more than its evidence. Returns whether it has taken one back.
bool doubt_if_cut_short(Object& entry, const Path& scenario_folder) {
  std::error_code error;
  const uintmax_t bytes = fs::file_size(scenario_folder / "history.jsonl", error);
  const Object whole = entry.value("history_bytes", Object());
  // report.json may have been kept without any of the scenarios' folders.
  if (whole.is_null() || verdict_in(entry) != Verdict::pass ||
      (error ? !is_present(scenario_folder) : bytes >= whole.get<uintmax_t>()))
    return false;
  const Finding doubt{FindingKind::not_checked, Severity::inconclusive,
                      "it had passed, and its history has been cut short since"};
  entry["findings"].insert(entry["findings"].begin(), object_of(doubt));
  entry.update({{"verdict", "inconclusive"}, {"headline", headline_of(doubt)}});
  return true;
}

class Merger {
 public:
  explicit Merger(Path destination) : destination_(std::move(destination)) {}

  void add(const Path& folder, bool is_alone) {
    const Path file = folder / "report.json";
    try {
      const StoredReport stored = read_report(folder);
      Object report = parse_object(stored.json);
      if (report.at("format") != 1) throw InputError(file.native() + " needs a newer derail");
      if (!is_alone || !report.value("shard", Object()).is_null())
        admit(report.value("shard", Object()), file);
      if (stored.is_recovered && !is_alone) doubt(folder.native() + " has no whole report.json");
      bool is_amended = stored.is_recovered;
      FolderNames names;
      for (Object& entry : report.at("scenarios")) {
        const std::string usual = names.next(entry.at("name"));
        const Object place = entry.value("folder", Object(usual));
        entry["folder"] = place;
        is_amended |= place.is_string() && doubt_if_cut_short(entry, folder / place.get<std::string>());
        report["verdict"] = name_of(std::max(verdict_in(report), verdict_in(entry)));
        add_scenario(entry, folder, place);
      }
      if (is_alone) own_json_ = dump_json(report, 1) + '\n';
      is_amended_ = is_amended;
      for (const Object& one : report.value("skipped", Object::array())) skipped_.push_back(one);
      verdict_ = std::max(verdict_, verdict_in(report));
      ++readable_;
    } catch (const Object::exception& error) {
      doubt(fmt::format("{} cannot be read: {}", file.native(), error.what()));
    }
  }

  MergedReport finish() {
    std::vector<std::string> missing;
    for (int number = 1; number <= count_; ++number) {
      if (!seen_.contains(number)) missing.push_back(fmt::format("shard-{}", number));
    }
    if (!missing.empty())
      doubt(fmt::format("there is no report of {}, of {}", join_ranges(missing), counted(count_, "shard")));
    if (count_ > 1 && doubts_.empty() && scenarios_.size() == 1 && scenarios_[0].contains("campaign"))
      verdict_ = std::max(verdict_, judge_campaign(scenarios_[0]));
    if (scenarios_.empty() && doubts_.empty()) doubt("no shard has run a scenario");
    if (!doubts_.empty()) {
      scenarios_.push_back({{"name", "shards"},
                            {"verdict", "inconclusive"},
                            {"outcome", "interrupted"},
                            {"trials", 0},
                            {"seconds", 0},
                            {"findings", doubts_},
                            {"confirmed", Object::array()},
                            {"exits", Object::array()},
                            {"hangs", Object::array()}});
    }
    const Object report = {{"format", 1},
                           {"verdict", name_of(verdict_)},
                           {"scenarios", scenarios_},
                           {"skipped", skipped_},
                           {"shard", nullptr}};
    return {verdict_, dump_json(report, 1) + '\n', summary(), readable_, own_json_, is_amended_};
  }

  void doubt(const std::string& message) {
    verdict_ = std::max(verdict_, Verdict::inconclusive);
    doubts_.push_back(object_of({FindingKind::not_checked, Severity::inconclusive, message}));
  }

 private:
  void admit(const Object& shard, const Path& file) {
    if (shard.is_null()) throw InputError(file.native() + " is not the report of a shard");
    const int count = std::clamp(shard.at("count").get<int>(), 1, 100000);
    const std::string work = shard.value("work", "");
    if (!seen_.empty() && (count != count_ || work != work_))
      throw InputError(fmt::format("{} and {} are not shards of the same work",
                                   seen_.begin()->second.native(), file.native()));
    const auto [other, is_new] = seen_.emplace(shard.at("number"), file);
    if (!is_new)
      throw InputError(fmt::format("{} and {} are the same shard", other->second.native(), file.native()));
    count_ = count;
    work_ = work;
  }

  void add_scenario(Object entry, const Path& folder, const Object& place) {
    if (place.is_string()) entry["folder"] = fs::proximate(folder / place.get<std::string>(), destination_);
    for (Object& finding : entry.at("findings")) {
      if (finding.at("replay").is_string())
        finding["replay"] = fs::proximate(folder / finding.at("replay").get<std::string>(), destination_);
    }
    const char* part = entry.contains("exploration") ? "exploration" : "campaign";
    const auto known = std::find_if(scenarios_.begin(), scenarios_.end(),
                                    [&](const Object& one) { return one.contains(part); });
    if (known == scenarios_.end() || !entry.contains(part)) return scenarios_.push_back(std::move(entry));
    Object& total = *known;
    total.erase("headline");  // It was one shard's.
    for (const Object& lines : entry.value("sources", Object::array())) {
      Object& all = total["sources"];
      if (std::find(all.begin(), all.end(), lines) == all.end()) all.push_back(lines);
    }
    total["verdict"] = name_of(std::max(verdict_in(total), verdict_in(entry)));
    total["trials"] = sum_of(total.at("trials"), entry.at("trials"));
    total["seconds"] = std::max(total.at("seconds"), entry.at("seconds"));
    add_findings(total["findings"], entry.at("findings"));
    if (entry.contains("exploration")) {
      if (total[part].value("plan", "") != entry[part].value("plan", "")) {
        const Finding unlike{
            FindingKind::not_checked, Severity::warning,
            "the job's file calls differed between the shards, so some crash points may be in none of them"};
        add_findings(total["findings"], Object::array({object_of(unlike)}));
      }
      add_marks(total[part]["runs"], entry[part].at("runs"));
    }
    add_numbers(total[part], entry[part]);
  }

  std::string summary() const {
    std::map<Verdict, int> counts;
    std::string text;
    for (const Object& entry : scenarios_) {
      ++counts[verdict_in(entry)];
      const std::string trials = counted(entry.at("trials"), "trial");
      const std::string account = entry.contains("exploration") || entry.contains("campaign") ? ": " + trials
                                  : verdict_in(entry) == Verdict::pass
                                      ? ": " + entry.value("headline", trials)
                                      : "";
      text += printable(fmt::format("{} {}{}", uppercase(name_of(verdict_in(entry))),
                                    entry.at("name").get<std::string>(), account)) +
              '\n';
      for (const Object& finding : entry.at("findings")) {
        const std::string severity = finding.at("severity");
        text += printable(fmt::format("  {:<8}{}: {}", severity == "inconclusive" ? "unsure" : severity,
                                      finding.at("kind").get<std::string>(),
                                      finding.at("message").get<std::string>())) +
                '\n';
        if (finding.at("replay").is_string() && severity != "warning")
          text += printable("  replay  " +
                            normalized(destination_ / finding.at("replay").get<std::string>()).native()) +
                  '\n';
      }
    }
    return fmt::format("{} of {}{}: {} passed, {} failed, {} inconclusive\n\n{}",
                       uppercase(name_of(verdict_)), counted(std::ssize(scenarios_), "result"),
                       count_ > 0 ? fmt::format(" from {} of {} shards", seen_.size(), count_) : "",
                       counts[Verdict::pass], counts[Verdict::fail], counts[Verdict::inconclusive], text);
  }

  Path destination_;
  Verdict verdict_ = Verdict::pass;
  Object scenarios_ = Object::array();
  Object skipped_ = Object::array();
  Object doubts_ = Object::array();
  std::map<int, Path> seen_;
  int count_ = 0;
  std::string work_;
  int readable_ = 0;
  std::string own_json_;
  bool is_amended_ = false;
};

}  // namespace

Path report_folder_of(const Path& path) {
  std::error_code error;
  const bool is_folder = fs::is_directory(path, error);
  const std::string name = path.filename();
  if (!is_folder && (!is_present(path) || (name != "history.jsonl" && !name.starts_with("report."))))
    throw InputError(path.native() + " is not a report's folder, and not a history.jsonl");
  Path folder = is_folder ? path : path.has_parent_path() ? path.parent_path() : ".";
  if (holds_a_report(folder) || !holds_histories(folder)) return folder;
  const Path real = fs::weakly_canonical(folder, error);
  for (const Path& place : {real, real.parent_path()}) {
    if (has_begun_in(place.parent_path(), place.filename())) return fs::proximate(place.parent_path(), error);
  }
  return folder;
}

std::vector<Path> find_reports(const std::vector<Path>& folders) {
  std::vector<Path> found;
  for (const Path& folder : folders) {
    const size_t before = found.size();
    // Beside those there may be the report of an earlier merge, which unlike a run's has no log.
    for (const Path& inner : expand_glob(folder, "*")) {
      if (holds_a_report(inner) && !is_present(folder / results_file)) found.push_back(inner);
    }
    if (found.size() == before && (holds_a_report(folder) || holds_histories(folder)))
      found.push_back(folder);
  }
  return found;
}

MergedReport merge_reports(const std::vector<Path>& folders, const Path& destination) {
  Merger merger(destination);
  for (const Path& folder : folders) merger.add(folder, folders.size() == 1);
  try {
    return merger.finish();
  } catch (const Object::exception& error) {
    // Some fields are first looked at for the summary.
    Merger empty(destination);
    empty.doubt(fmt::format("a report cannot be read: {}", error.what()));
    return empty.finish();
  }
}

}  // namespace derail
