#include "derail/scenarios/learn/learned_facts.h"

#include <fmt/format.h>

#include <algorithm>

#include "derail/core/paths.h"
#include "derail/core/storage_paths.h"
#include "derail/core/text.h"
#include "derail/scenarios/checks/checks.h"
#include "derail/scenarios/checks/differences.h"

namespace derail {
namespace {

constexpr size_t most_named = 4;

// "a/{b,c}" for "a/b" and "a/c", and without "{newest:}".
std::string list_of(const std::vector<std::string>& paths) {
  std::map<std::string, std::vector<std::string>> by_folder;
  for (const std::string& given : paths) {
    const auto glob = newest_glob_in(given);
    const Path path = glob.value_or(given);
    by_folder[(glob ? "the newest " : "") + (path.has_parent_path() ? path.parent_path().native() + "/" : "")]
        .push_back(path.filename());
  }
  std::vector<std::string> parts;
  for (const auto& [folder, names] : by_folder) {
    const bool is_folded = names.size() > 1 && folder.ends_with('/');
    parts.push_back(folder +
                    fmt::format(fmt::runtime(is_folded ? "{{{}}}" : "{}"), join_some(names, most_named)));
  }
  return join_some(parts, most_named);
}

// "b:c" of "a:b:c", of "s3://a:b:c" and of "{newest:a}:b:c".
std::string key_in(const std::string& ignored) {
  const size_t from = ignored.starts_with("{newest:") ? ignored.find("}:")
                      : is_s3_url(ignored)            ? ignored.find('/')
                                                      : 0;
  return ignored.substr(ignored.find(':', from) + 1);
}

void describe_saves(const Baseline& baseline, const LearnedFacts& learned, JobProfile& profile) {
  const SaveLayout& layout = *baseline.clean.layout;
  profile.facts.push_back(
      {"saves",
       fmt::format("{} under {}{}", layout.saves, join_some(baseline.scenario.job.checkpoints),
                   learned.is_regular ? "" : ", at other steps in each run"),
       learned.files_read.empty() ? "written again and again; a resume read none of them"
                                  : "a resume read " + list_of(learned.files_read)});
  if (!learned.resume_flags.empty())
    profile.facts.push_back(
        {"resume", "may need " + join(learned.resume_flags, " or ") + "; give that with --resume-with",
         "the job names such a flag"});
}

void describe_steps(const Scenario& given, const Baseline& baseline, const LearnedFacts& learned,
                    JobProfile& profile) {
  if (const auto& counter = learned.counter) {
    profile.facts.push_back({"steps", counter->guess.pattern,
                             counter->goes_on ? "printed during training, and goes on across a resume"
                                              : "printed during training; not confirmed by a resume"});
  } else if (!given.job.progress && !baseline.clean.layout->last_step) {
    profile.facts.push_back(
        {"steps", "none",
         "no step counter was found in the output, so the saves tell where a resume begins"});
  }
}

void judge_surroundings(const Timeline& clean_run, const std::optional<History>& second_run,
                        const LearnedFacts& learned, const Job& job, Judgement& judgement) {
  const auto used = clean_run.history.all<OutsideUsed>();
  const OutsideUsed outside = used.empty() ? OutsideUsed() : *used[0];
  std::vector<std::string> files = outside.files;
  std::erase_if(files, [](const std::string& file) {
    std::error_code error;
    return file.starts_with("/dev/") || !is_present(file) || std::filesystem::file_size(file, error) == 0;
  });
  // A library writes its settings at its first use on a machine, and never again.
  for (const auto again :
       second_run&& learned.has_saves ? second_run->all<OutsideUsed>() : std::vector<Timed<OutsideUsed>>()) {
    std::erase_if(files, [&](const std::string& file) {
      return std::ranges::none_of(
          again->files, [&](const Path& other) { return other.parent_path() == Path(file).parent_path(); });
    });
  }
  if (!learned.has_saves) {
    std::set<std::string> written(learned.files_written.begin(), learned.files_written.end());
    written.insert(files.begin(), files.end());
    judgement.doubt(
        FindingKind::nothing_to_explore,
        fmt::format("{}{}{}",
                    job.checkpoints.empty()
                        ? "the job wrote nothing that a resume reads, and nothing again and again"
                        : "the job saved nothing under " + join(job.checkpoints),
                    written.empty() ? "" : "; it wrote " + join_some({written.begin(), written.end()}),
                    files.empty() && !job.checkpoints.empty()
                        ? ""
                        : ". If it saves outside its folder, or finds a finished run's checkpoint there, "
                          "give it an empty folder and name that with --checkpoints"));
  } else if (!files.empty()) {
    judgement.warn(
        FindingKind::not_checked,
        fmt::format(
            "the job also writes {}. Files outside its folder are not put back as a crash would leave them",
            join_some(files)));
  }
  if (!outside.servers.empty()) {
    judgement.warn(
        FindingKind::not_checked,
        fmt::format("the job connects to {}. What it stores there, as in an object store, is not followed",
                    join_some(outside.servers)));
  }
  const auto& operations = clean_run.journal.operations;
  // SQLite's index of its log is no part of its data.
  const auto mapped = std::ranges::find_if(operations, [](const FileOperation& one) {
    return one.is_mapped && is_saving(one) && !one.call.path.ends_with("-shm");
  });
  if (mapped != operations.end()) {
    judgement.warn(FindingKind::not_checked,
                   fmt::format("the job stores into {} through a memory map. The order of the stores between "
                               "two calls is not known, so not every torn state was tried",
                               mapped->call.path));
  }
  for (const auto limitation : clean_run.history.all<Limitation>())
    judgement.warn(FindingKind::not_checked, limitation->text);
}

}  // namespace

JobProfile describe_learned_facts(const Scenario& given, const Baseline& baseline,
                                  const LearnedFacts& learned) {
  JobProfile profile;
  if (!learned.has_saves) return profile;
  describe_saves(baseline, learned, profile);
  describe_steps(given, baseline, learned, profile);
  const auto add = [&](const char* topic, const std::string& text, const char* evidence) {
    if (!text.empty()) profile.facts.push_back({topic, text, evidence});
  };
  if (const auto& roles = learned.roles) {
    add("state", list_of(roles->state_outputs),
        "the tensors are compared, or the numbers in a file that has none");
    add("products", list_of(roles->outputs), "compared in full");
    std::vector<std::string> records = roles->records;
    std::erase_if(records,
                  [&](const std::string& path) { return std::ranges::count(roles->outputs, path) > 0; });
    add("records", list_of(records), "they describe the run, so a difference is a warning");
    std::set<std::string> clocks;
    for (const std::string& clock : roles->clocks) clocks.insert(key_in(clock));
    add("ignored", join_some({clocks.begin(), clocks.end()}, 2 * most_named),
        "they differ between clean runs, or describe only the last process");
    add("ignored", list_of(roles->varying), "they differ between clean runs");
    add("ignored", list_of(roles->uncompared), "written at start-up, pictures, or not comparable by value");
  }
  if (given.job.storage.is_local())
    add("ranks", learned.read_across_ranks,
        "so their nodes have to share that folder; --storage nfs and node-local try that");
  add("ignored", join(given.expect.ignore), "as asked");
  return profile;
}

void judge_learned_facts(const Scenario& given, const Baseline& baseline, const Timeline& clean_run,
                         const LearnedFacts& learned, Judgement& judgement) {
  judge_surroundings(clean_run, baseline.clean.second_baseline, learned, given.job, judgement);
  if (!learned.has_saves) return;
  if (!learned.unnamed_place.empty()) {
    return judgement.doubt(FindingKind::not_checked,
                           fmt::format("the job saves to {}, whose name is new in each run and is not told "
                                       "from those of your own files. Have it save to a folder of its own",
                                       learned.unnamed_place));
  }
  if (std::ranges::any_of(given.job.checkpoints, is_s3_url) &&
      std::ranges::none_of(learned.files_read, is_s3_url)) {
    judgement.doubt(
        FindingKind::not_checked,
        "a resume read nothing from the bucket. If the job has a local copy that a new machine would lack, "
        "remove that in --resume, as in 'rm -rf cache; COMMAND'");
    judgement.findings.back().reason = Reason::unproven_resume;
  } else if (!learned.local_copy.empty()) {
    judgement.doubt(
        FindingKind::not_checked,
        fmt::format("a resume read {}, and not the object of the same size in the bucket. A new "
                    "machine would lack that copy, so remove it in --resume, as in 'rm -rf cache; "
                    "COMMAND'",
                    learned.local_copy));
    judgement.findings.back().reason = Reason::unproven_resume;
  }
  const auto noise =
      differences_between(clean_run.history, baseline.clean.second_baseline.value_or(clean_run.history),
                          baseline.scenario.expect);
  if (!noise.empty()) {
    judgement.doubt(FindingKind::not_repeatable,
                    fmt::format("two runs without faults differ: {}. Equality with them was not checked "
                                "there; a seed, --tolerance or --ignore may help",
                                join_some(noise)));
  }
  const std::optional<std::string>& progress = given.job.progress;
  if (progress && progress->find("<step>") != std::string::npos &&
      clean_run.history.all<StepReported>().empty())
    judgement.doubt(FindingKind::not_checked, "no line of the job's output matched the progress pattern");
  if (!learned.has_state && noise.empty()) {
    judgement.doubt(
        FindingKind::not_checked,
        "nothing but step numbers can be compared, so wrong weights would go unnoticed. Have the job write "
        "its result, name that with --compare, or give --progress a group for the loss");
  }
}

}  // namespace derail
