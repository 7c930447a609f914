// Processes, shared memory and files that the job left behind.
#include <fmt/core.h>

#include <algorithm>
#include "derail/core/text.h"

#include "derail/scenarios/checks/check.h"

namespace derail::checks {

namespace {

// The files that an attempt had begun when it was killed, and that are still there.
std::vector<std::string> litter_of(const Evidence& evidence) {
  const std::vector<FileVersion>& files = evidence.analysis.files.versions;
  const auto last_attempt = std::ssize(evidence.history.all<Restarted>());
  std::vector<std::string> litter;
  for (const auto littered : evidence.history.all<Littered>()) {
    std::ranges::copy_if(littered->files, std::back_inserter(litter), [&](const std::string& path) {
      return std::ranges::any_of(files, [&](const FileVersion& file) {
        return file.path == path && file.first_name == path && file.attempt < last_attempt &&
               !file.is_moved_in;
      });
    });
  }
  return litter;
}

}  // namespace

void nothing_left(const Evidence& evidence, Judgement& judgement) {
  constexpr size_t most_named = 5;
  const auto all = evidence.history.all<Leaked>();
  const auto ends = evidence.history.all<JobEnded>();
  const std::vector<std::string> litter = litter_of(evidence);
  std::vector<std::string> uploads;
  for (const auto littered : evidence.history.all<Littered>()) uploads = littered->uploads;
  if (evidence.history.outcome() == Outcome::completed && !uploads.empty())
    judgement.warn(FindingKind::litter,
                   fmt::format("the job has finished, and an abandoned multipart upload of {} is still "
                               "there. S3 bills its parts until the job "
                               "aborts it, or a lifecycle rule with AbortIncompleteMultipartUpload does",
                               uploads[0]));
  if (all.empty() && litter.empty() && uploads.empty() &&
      evidence.history.outcome() != Outcome::interrupted) {
    judgement.confirm(ends.back()->watched_shared_memory ? "nothing was left behind"
                                                         : "no process was left behind");
  }
  if (evidence.history.outcome() == Outcome::completed && !litter.empty()) {
    const size_t more = litter.size() - 1;
    judgement.warn(FindingKind::litter,
                   fmt::format("the job has finished, and {}{} is still there", litter[0],
                               more > 0 ? fmt::format(", with {} more like it,", more) : ""));
    judgement.findings.back().subjects = {litter[0]};
  }
  for (const bool is_litter : {false, true}) {
    std::vector<std::string> names;
    for (const auto leak : all) {
      if (leak->had_no_chance == is_litter)
        names.push_back(leak->who.task.empty() ? leak->what
                                               : fmt::format("{} of {}", leak->what, leak->who.task));
    }
    if (names.size() > most_named) {
      names[most_named] = fmt::format("{} more", names.size() - most_named);
      names.resize(most_named + 1);
    }
    if (names.empty()) continue;
    is_litter ? judgement.warn(
                    FindingKind::litter,
                    fmt::format("a process that could not clean up left behind: {}. derail has removed that",
                                join(names)))
              : judgement.fail(
                    FindingKind::leak,
                    fmt::format("the job ended and left behind: {}. derail has removed that", join(names)));
  }
}

}  // namespace derail::checks
