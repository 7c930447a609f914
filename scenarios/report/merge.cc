// Each `combine` adds a shard's part to the total. A member that it does not name keeps the value of the
// first shard, since it is the same in all or describes the baseline.
#include "derail/scenarios/report/merge.h"

#include <fmt/core.h>

#include <algorithm>

#include "derail/core/text.h"
#include "derail/scenarios/result/campaign_coverage.h"

namespace derail {
namespace {

template <typename Struct, typename... Members>
void add_up(Struct& total, const Struct& part, Members... counts) {
  ((total.*counts = std::min(total.*counts + part.*counts, largest_count)), ...);
}

// Whether two shards have found the same bug, or make the same remark.
bool is_same_finding(const Finding& left, const Finding& right) {
  const auto identity = [](const Finding& finding) {
    const auto& origin = finding.origin;
    return std::tuple(finding.kind, finding.severity, origin.has_value(), finding.shrinking.has_value(),
                      origin ? origin->fault : "",
                      without_numbers(origin              ? origin->diagnosis
                                      : finding.shrinking ? ""
                                                          : finding.message));
  };
  return identity(left) == identity(right);
}

void combine(std::vector<Finding>& total, const Finding& part) {
  const auto known =
      std::ranges::find_if(total, [&](const Finding& one) { return is_same_finding(one, part); });
  if (known == total.end()) return total.push_back(part);
  if (part.shrinking) add_up(*known->shrinking, *part.shrinking, &Finding::Shrinking::runs);
  if (part.origin) {
    add_up(*known->origin, *part.origin, &Finding::Origin::crash_points);
    known->message = message_of(*known->origin);
  }
}

// Lists of different lengths are of runs that went differently, and cannot be matched.
template <typename Item, typename Combine>
void combine_each(std::vector<Item>& total, const std::vector<Item>& part, Combine combine_item) {
  for (size_t at = 0; at < total.size() && total.size() == part.size(); ++at)
    combine_item(total[at], part[at]);
}

// Each shard has marked only its own points.
void combine_marks(Exploration::Run& total, const Exploration::Run& part) {
  combine_each(total.saves, part.saves, [](auto& total_save, const auto& save) {
    combine_each(total_save.calls, save.calls, [](auto& total_call, const auto& call) {
      for (const auto& [fault, safety] : call.safety)
        total_call.safety[fault] = std::max(total_call.safety[fault], safety);
    });
  });
}

void combine(Exploration& total, const Exploration& part) {
  using Tally = Exploration::Tally;
  using WarmStart = decltype(total.warm_start);
  for (const auto& [fault, tally] : part.tallies)
    add_up(total.tallies[fault], tally, &Tally::tried, &Tally::identical, &Tally::late, &Tally::untried,
           &Tally::unsafe, &Tally::rejoined, &Tally::rejoined_in_memory, &Tally::inferred, &Tally::remembered,
           &Tally::uncompared);
  for (const auto& [signal, answers] : part.signals)
    add_up(total.signals[signal], answers, &Exploration::SignalAnswers::caught,
           &Exploration::SignalAnswers::saved_and_stopped);
  combine_each(total.runs, part.runs, combine_marks);
  add_up(total.warm_start, part.warm_start, &WarmStart::trials, &WarmStart::repeated_cold);
  if (total.warm_start.why_cold.empty()) total.warm_start.why_cold = part.warm_start.why_cold;
  if (total.trial_times.empty()) total.trial_times = part.trial_times;
}

void combine(Campaign::Statistic& total, const Campaign::Statistic& part) {
  if (part.count == 0) return;
  total.most = total.count == 0 ? part.most : std::max(total.most, part.most);
  total.sum += part.sum;
  add_up(total, part, &Campaign::Statistic::count);
}

void combine(Campaign& total, const Campaign& part) {
  add_up(total, part, &Campaign::runs, &Campaign::failed, &Campaign::inconclusive, &Campaign::resumed);
  for (const auto& [name, kind] : part.kinds) {
    Campaign::Kind& sum = total.kinds.try_emplace(name, Campaign::Kind{kind.family}).first->second;
    add_up(sum, kind, &Campaign::Kind::drawn, &Campaign::Kind::fired, &Campaign::Kind::during_recovery);
    combine(sum.seconds_to_detect, kind.seconds_to_detect);
    combine(sum.seconds_to_recover, kind.seconds_to_recover);
    combine(sum.steps_lost, kind.steps_lost);
  }
  total.left_out.insert(part.left_out.begin(), part.left_out.end());
}

void combine(ScenarioReport& total, const ScenarioReport& part) {
  total.verdict = std::max(total.verdict, part.verdict);
  total.headline.clear();  // It was one shard's.
  add_up(total, part, &ScenarioReport::trials);
  total.elapsed = std::max(total.elapsed, part.elapsed);  // Shards run side by side.
  total.sources.insert(part.sources.begin(), part.sources.end());
  std::vector<Finding>& findings = total.judgement.findings;
  for (const Finding& finding : part.judgement.findings) combine(findings, finding);
  if (total.campaign && part.campaign) combine(*total.campaign, *part.campaign);
  if (total.exploration && part.exploration) {
    combine(*total.exploration, *part.exploration);
    if (total.exploration->plan != part.exploration->plan) {
      combine(findings, {FindingKind::not_checked, Severity::inconclusive,
                         "the job's file calls differed between the shards, so some crash points may be in "
                         "none of them; explore it without --shard"});
      total.verdict = std::max(total.verdict, Verdict::inconclusive);
    }
  }
  total.judgement.sort();
}

// The shards of `run` have different scenarios. Those of `explore` and `chaos` each have a part of one.
void combine(Report& total, Report part) {
  total.verdict = std::max(total.verdict, part.verdict);
  total.skipped.insert(total.skipped.end(), part.skipped.begin(), part.skipped.end());
  for (ScenarioReport& scenario : part.scenarios) {
    total.verdict = std::max(total.verdict, scenario.verdict);
    const auto is_same_search = [&](const ScenarioReport& one) {
      return (one.exploration && scenario.exploration) || (one.campaign && scenario.campaign);
    };
    const auto known = std::ranges::find_if(total.scenarios, is_same_search);
    known != total.scenarios.end() ? combine(*known, scenario)
                                   : total.scenarios.push_back(std::move(scenario));
  }
}

// No shard could do this alone.
void judge_whole_campaign(ScenarioReport& scenario) {
  // Shards of the first release give no reason.
  std::erase_if(scenario.judgement.findings, [](const Finding& finding) {
    return finding.reason == Reason::thin_shard || finding.message == thin_shard;
  });
  const auto gap = scenario.verdict == Verdict::pass ? judge_coverage(*scenario.campaign) : std::nullopt;
  if (!gap) return;
  scenario.judgement.findings.push_back(*gap);
  scenario.judgement.sort();
  scenario.verdict = scenario.judgement.verdict();
}

void rebase_paths(Report& report, const Path& from, const Path& to) {
  for (ScenarioReport& scenario : report.scenarios) {
    if (!scenario.folder.empty()) scenario.folder = std::filesystem::proximate(from / scenario.folder, to);
    for (Finding& finding : scenario.judgement.findings) {
      if (!finding.replay.empty()) finding.replay = std::filesystem::proximate(from / finding.replay, to);
    }
  }
}

// The report.json of each shard, by its number.
std::map<int, std::string> check_shards(const std::vector<ShardReport>& shards) {
  std::map<int, std::string> files;
  for (const auto& [folder, report] : shards) {
    const std::string file = folder / json_file;
    if (!report.shard) throw InputError(file + " is not the report of a shard");
    const ShardIdentity& first = *shards[0].report.shard;
    if (report.shard->count != first.count || report.shard->work != first.work)
      throw InputError(fmt::format("{} and {} are not shards of the same work", files.begin()->second, file));
    if (const auto [other, is_new] = files.emplace(report.shard->number, file); !is_new)
      throw InputError(fmt::format("{} and {} are the same shard", other->second, file));
  }
  return files;
}

}  // namespace

MergedReport merge_shards(std::vector<ShardReport> shards, std::vector<std::string> problems,
                          const Path& destination) {
  MergedReport merged{.report = {Verdict::pass}};
  const bool is_unsplit = shards.size() == 1 && problems.empty() && !shards[0].report.shard;
  if (!shards.empty() && !is_unsplit) {
    const std::map<int, std::string> found = check_shards(shards);
    merged.shards_found = static_cast<int>(found.size());
    merged.shard_count = shards[0].report.shard->count;
    std::vector<std::string> missing;
    for (int number = 1; number <= merged.shard_count; ++number) {
      if (!found.contains(number)) missing.push_back(fmt::format("shard-{}", number));
    }
    if (!missing.empty())
      problems.push_back(fmt::format("there is no report of {}, of {}", join_ranges(missing),
                                     counted(merged.shard_count, "shard")));
  }
  Report& total = merged.report;
  for (ShardReport& shard : shards) {
    rebase_paths(shard.report, shard.folder, destination);
    combine(total, std::move(shard.report));
  }
  if (total.scenarios.empty() && problems.empty()) problems.emplace_back("no shard has run a scenario");
  if (!problems.empty()) {
    total.scenarios.push_back({.name = "shards", .verdict = Verdict::inconclusive, .lacks_details = true});
    for (const std::string& problem : problems)
      total.scenarios.back().judgement.doubt(FindingKind::not_checked, problem);
  }
  for (ScenarioReport& scenario : total.scenarios) {
    if (scenario.campaign && merged.shard_count > 1 && problems.empty()) judge_whole_campaign(scenario);
    total.verdict = std::max(total.verdict, scenario.verdict);
  }
  return merged;
}

MergedReport merge_reports(const std::vector<Path>& folders, const Path& destination) {
  std::vector<ShardReport> shards;
  std::vector<std::string> problems;
  std::optional<StoredReport> lone;
  for (const Path& folder : folders) {
    try {
      StoredReport stored = read_report(folder);
      if (folders.size() == 1) lone = stored;
      if (stored.is_recovered && !lone) problems.push_back(folder.native() + " has no whole report.json");
      shards.push_back({folder, std::move(stored.report)});
    } catch (const DamagedReport& damage) {
      problems.push_back(fmt::format("{} cannot be read: {}", (folder / json_file).native(), damage.what()));
    }
  }
  const auto readable = static_cast<int>(shards.size());
  MergedReport merged = merge_shards(std::move(shards), std::move(problems), destination);
  merged.readable = readable;
  merged.lone = std::move(lone);
  return merged;
}

}  // namespace derail
