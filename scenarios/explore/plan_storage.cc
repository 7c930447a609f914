// The trials that only a bucket, a shared mount or node-local disks call for.
#include <fmt/core.h>

#include <algorithm>

#include "derail/checkpoint/storage/storage_model.h"
#include "derail/core/text.h"
#include "derail/inject/kinds.h"
#include "derail/inject/schedule.h"
#include "derail/scenarios/explore/live_faults.h"
#include "derail/scenarios/explore/plan.h"

namespace derail {
namespace {

constexpr size_t most_requests_failing = 8;
constexpr size_t most_outputs_failing = 2;
constexpr size_t most_callers_failing = 4;
constexpr size_t most_nodes_replaced = 4;
constexpr Duration length_of_a_stall = std::chrono::seconds(2);
// Longer than boto3 retries, and shorter than derail waits for a job that never gives up.
constexpr Duration length_of_an_outage = std::chrono::seconds(30);

// The save's first of each kind, in their order.
std::vector<size_t> calls_in(const Baseline& baseline, const Timeline& timeline, const Save& save,
                             const std::function<bool(const FileCall&)>& is_chosen) {
  std::set<std::string> kinds;
  std::vector<size_t> calls;
  for (size_t index = save.begin; index < save.end; ++index) {
    const FileOperation& operation = timeline.journal.operations[index];
    const FileCall& call = operation.call;
    if (is_saving(operation) && is_chosen(call) &&
        kinds.insert(call.caller() + call.request + baseline.normalizer.shape_of(call)).second)
      calls.push_back(index);
  }
  return calls;
}

class ErrorPlanner {
 public:
  ErrorPlanner(const Baseline& baseline, const Timeline& timeline, TrialList& plan)
      : baseline_(baseline), timeline_(timeline), plan_(plan) {}

  // As for files: what lasts begins with the first save, and what passes hits the last.
  void run() {
    const std::vector<const Save*> saves = saves_to_aim_at(timeline_);
    if (saves.empty()) return;
    if (storage_model(timeline_.journal.storage).rules().may_lose_replies) {
      const auto is_a_rename = [](const FileCall& call) {
        return call.op == FileOp::rename && call.request.empty();
      };
      for (const size_t call :
           spread_over(calls_in(baseline_, timeline_, *saves.back(), is_a_rename), most_requests_failing))
        add(call, {.kind = "lost-reply"});
    }
    add_failing_outputs(start_of_final_outputs(timeline_));
    const auto uploads = [](const FileCall& call) {
      return !call.request.empty() && call.op != FileOp::remove;
    };
    const std::vector<size_t> first = calls_in(baseline_, timeline_, *saves.front(), uploads);
    if (first.empty()) return;
    add_permanent(first);
    add_transient(calls_in(baseline_, timeline_, *saves.back(),
                           [](const FileCall& call) { return !call.request.empty(); }));
    if (const Save* save = save_after_training(timeline_)) {
      for (const size_t call :
           spread_over(calls_in(baseline_, timeline_, *save, uploads), most_outputs_failing))
        add(call, {.kind = "s3-error", .s3_error = S3Error::access_denied});
    }
    add_short_pages(*saves.back());
    add_failing_reads(*saves.back());
  }

 private:
  const FileCall& call_at(size_t index) const { return timeline_.journal.operations[index].call; }

  Trial& add(size_t call, Fault fault) {
    fault.when = trigger_at(timeline_, call, baseline_.normalizer);
    Trial& trial = plan_.add(FaultFamily::io_error, {call + 1},
                             (fault.lasts ? "permanent " : "") + describe_action(fault));
    if (!fault.lasts) fault.target = call_at(call).caller();
    trial.relaunches = !fault.lasts;
    trial.live = {std::move(fault)};
    return trial;
  }

  void add_permanent(const std::vector<size_t>& calls) {
    Fault fault{
        .kind = "s3-error", .lasts = permanent, .path = all_checkpoints, .s3_error = S3Error::access_denied};
    add(calls[0], fault);
    std::map<std::string, size_t> firsts;
    for (const size_t call : calls) firsts.try_emplace(call_at(call).caller(), call);
    // Clients take long to give up on this one, so it is for one caller alone.
    const auto& [last_caller, last_call] = *firsts.rbegin();
    add(last_call, {.kind = "s3-error",
                    .target = last_caller,
                    .lasts = permanent,
                    .path = all_checkpoints,
                    .s3_error = S3Error::slow_down});
    if (firsts.size() < 2) return;
    for (const auto& [caller, call] :
         spread_over(std::vector<std::pair<std::string, size_t>>(firsts.begin(), firsts.end()),
                     most_callers_failing)) {
      fault.target = caller;
      add(call, fault);
    }
  }

  // No client repeats a request after a 403, so that is what reaches the job's own code.
  void add_transient(const std::vector<size_t>& calls) {
    if (calls.empty()) return;
    for (const size_t call : spread_over(calls, most_requests_failing)) {
      add(call, {.kind = "s3-error", .s3_error = S3Error::access_denied});
      const std::string& request = call_at(call).request;
      if (call_at(call).op != FileOp::remove && request != "UploadPart") add(call, {.kind = "lost-reply"});
      if (request == "CopyObject" || request == "CompleteMultipartUpload")
        add(call, {.kind = "s3-error", .s3_error = S3Error::error_in_200});
    }
    add(calls.front(), {.kind = "s3-error", .s3_error = S3Error::internal_error});
    add(calls.front(), {.kind = "s3-error", .by = length_of_a_stall, .s3_error = S3Error::stall});
  }

  // Nobody would start the job again if it exits with 0.
  void add_failing_outputs(size_t first) {
    std::vector<size_t> calls;
    for (size_t index = first; index < timeline_.journal.operations.size(); ++index) {
      const FileOperation& operation = timeline_.journal.operations[index];
      const FileCall& call = operation.call;
      if (!call.request.empty() && operation.is_on_outputs && !is_saving(operation) &&
          (call.is_open || call.op == FileOp::rename))
        calls.push_back(index);
    }
    for (const size_t call : spread_over(calls, most_outputs_failing))
      add(call, {.kind = "s3-error", .s3_error = S3Error::access_denied}).relaunches = false;
  }

  // For a resume that has the most to list. The job may list nothing, so a pass does not need this one.
  void add_short_pages(const Save& save) {
    Trial& trial = plan_.add(FaultFamily::io_error, {}, "short pages");
    trial.live = {Fault{.kind = "kill", .when = at_the_end_of(baseline_, timeline_, save).when},
                  Fault{.kind = "short-pages", .when = {.after = Duration::zero(), .attempt = 1}}};
    trial.shape = {};
  }

  // A resume that takes this for an empty bucket starts over. One that gives up gets another attempt.
  void add_failing_reads(const Save& save) {
    const Trigger at_the_start{.after = Duration::zero(), .attempt = 1};
    const Trigger at_the_first_object{.attempt = 1, .file = FileTrigger{FileOp::read, "s3://*"}};
    for (const Trigger& when : {at_the_start, at_the_first_object}) {
      Trial& trial = plan_.add(FaultFamily::io_error, {}, "failing reads");
      trial.live = {Fault{.kind = "kill", .when = at_the_end_of(baseline_, timeline_, save).when},
                    Fault{.kind = "s3-error",
                          .when = when,
                          .lasts = length_of_an_outage,
                          .path = all_checkpoints,
                          .calls = {FileOp::read},
                          .s3_error = S3Error::slow_down}};
      trial.shape = {};  // The job may read nothing.
    }
  }

  const Baseline& baseline_;
  const Timeline& timeline_;
  TrialList& plan_;
};

}  // namespace

void add_storage_errors(const Baseline& baseline, const Timeline& timeline, TrialList& plan) {
  ErrorPlanner(baseline, timeline, plan).run();
}

void add_node_changes(const Baseline& baseline, const Timeline& timeline, TrialList& plan) {
  const Job& job = baseline.scenario.job;
  const Save* save = second_or_only_save(timeline);
  if (save == nullptr || !storage_model(job.storage.kind).rules().is_node_local) return;
  const Fault kill{.kind = "kill", .when = at_the_end_of(baseline, timeline, *save).when};
  const auto add = [&](const char* kind, std::optional<uint64_t> node) {
    const Fault change{
        .kind = kind, .when = {.point = std::string(restart_point), .attempt = 0}, .index = node};
    plan.add(FaultFamily::kill, {}, describe_action(change)).live = {kill, change};
  };
  std::set<int> nodes;
  for (const TaskInfo& task : tasks_of(job)) nodes.insert(job.storage.node_of(task.rank));
  for (const int rank : baseline.processes.ranks) nodes.insert(job.storage.node_of(rank));
  if (nodes.size() > 1) add("swap-nodes", std::nullopt);
  for (const int node : spread_over(std::vector(nodes.begin(), nodes.end()), most_nodes_replaced))
    add("replace-node", node);
}

}  // namespace derail
