// The part of the FileWatch that takes a request to a bucket through the stages of a file call. It is the
// request that waits, and not a thread.
#include <fmt/core.h>

#include <algorithm>

#include "derail/core/storage_paths.h"
#include "derail/inject/kinds.h"
#include "derail/supervisor/intercept/file_watch.h"
#include "derail/supervisor/intercept/request_source.h"

namespace derail {
namespace {

// For a signal to arrive, so that a process which it kills is not found alive.
constexpr Duration wait_after_a_fault = std::chrono::milliseconds(20);
constexpr size_t most_problems_reported = 3;
constexpr size_t most_other_requests = 10000;

S3Error s3_error_of(const DiskFault& failure) {
  if (type_of(failure.fault.kind) == FaultType::s3_error) return failure.fault.s3_error;
  return failure.error == EACCES || failure.error == EPERM || failure.error == EROFS
             ? S3Error::access_denied
             : S3Error::internal_error;
}

}  // namespace

void FileWatch::report_problem(const s3::Intent& intent, const std::string& source) {
  const std::string url = "s3://" + intent.name;
  const std::string bucket = url.substr(0, url.find('/', std::string_view("s3://").size()));
  Limitation limitation{.spoils_verdict = true, .cause = Limitation::Cause::protected_file};
  if (!workspace_.has_buckets()) {
    limitation.text = fmt::format(
        "the job has asked for {}, and derail has kept it from the real bucket. Give --checkpoints "
        "{}/PREFIX, and derail "
        "serves it one of its own. If it only reads its inputs from there, --writable {} lets it reach the "
        "real one",
        url, bucket, bucket);
  } else if (intent.problem == s3::Intent::Problem::unknown_operation) {
    limitation.text = fmt::format("the job sent `{}` for {}, which derail's S3 endpoint does not serve{}",
                                  intent.request, url, source.empty() ? "" : " (in " + source + ")");
  } else if (intent.request != "HeadBucket") {
    limitation.text = fmt::format(
        "the job has asked for {}, a bucket that derail does not serve. Name it with --checkpoints, or have "
        "`setup` create and fill it",
        bucket);
  }
  if (!limitation.text.empty() &&
      problems_.size() < (workspace_.has_buckets() ? most_problems_reported : 1) &&
      problems_.insert(limitation.text).second)
    recorder_.record(std::move(limitation));
}

void FileWatch::on_request(int connection, const BucketEndpoint::Sender& sender, const s3::Intent& intent) {
  has_had_a_request_ = true;
  sequencer_.wait_for_server(endpoint_->server());
  const std::string source = options_.name_call_sites
                                 ? source_of_request(python_frames_, sender.process, sender.thread_pointer)
                                 : "";
  if (intent.problem != s3::Intent::Problem::none || !workspace_.has_buckets()) {
    report_problem(intent, source);
    return endpoint_->reply(connection, {.error = S3Error::access_denied});
  }
  const Path buckets = buckets_folder(workspace_.folder());
  FileOperation operation =
      journal_recorder_.operation_on(intent.op, normalized(buckets / intent.name),
                                     intent.destination.empty() ? Path() : buckets / intent.destination);
  operation.call.request = intent.request;
  operation.call.is_open = intent.is_whole_object;
  operation.is_amid_a_batch = intent.has_more;
  PendingSyscall& pending =
      pending_[-connection] = {.call = {sender.thread}, .planned = PlannedCall{std::move(operation)}};
  pending.request = {connection,      sender.process, intent.is_journalled, intent.follows_others,
                     intent.has_more, source};
  pending.was_held = intent.follows_others;
  if (!intent.is_journalled) pending.due.emplace();
  advance_request(pending);
}

void FileWatch::answer_request(const PendingSyscall& pending, const s3::Decision& decision) {
  endpoint_->reply(pending.request->connection, decision);
  pending_.erase(pending.key());
}

// What was on its way when its process died never lands. The explorer cuts the other outcome from the
// journal.
void FileWatch::advance_request(PendingSyscall& pending) {
  pid_t& thread = pending.call.thread;
  if (tracer_.tree_of(thread) == Tracer::no_tree) thread = pending.request->process;
  if (tracer_.tree_of(thread) == Tracer::no_tree) return answer_request(pending, {.is_dropped = true});
  FileOperation& operation = pending.planned->operation;
  name_caller(thread, operation.call);
  if (waits_for_its_turn(pending)) return;
  // No process dies between two keys of a batch.
  if (pending.request->follows_others && !pending.due) {
    FileTriggers::Due& due = pending.due.emplace(triggers_.count(operation.call));
    std::erase_if(due.before, [&](const Firing& firing) {
      return triggers_.is_aimed_at_a_process(firing) && (due.after.push_back(firing), true);
    });
    triggers_.fire(thread, operation.call, due.before);
  }
  if (fires_before(pending)) return resume_after(wait_after_a_fault, pending);
  if (is_slowed(pending)) return;
  if (const DiskFault* failure = meet_disk_fault(pending, DiskFault::Action::fail)) {
    if (operation.call.op != FileOp::read) failed_writes_.on_refused(operation);
    return answer_request(pending, {.error = s3_error_of(*failure), .stall = failure->fault.by});
  }
  const bool loses_reply = meet_disk_fault(pending, DiskFault::Action::lose_reply) != nullptr;
  const s3::Effect effect = endpoint_->carry_out(
      pending.request->connection,
      {.loses_reply = loses_reply,
       .has_short_pages = meet_disk_fault(pending, DiskFault::Action::shorten) != nullptr});
  hooks_.on_loop_stall();
  if (!effect.has_succeeded || (!pending.request->is_journalled && effect.changed.empty())) {
    triggers_.discount(*pending.due);
    const FileCall& call = operation.call;
    if (other_requests_++ < most_other_requests)
      recorder_.record(RequestAnswered{call.caller(), call.request, call.path, effect.has_succeeded,
                                       pending.request->source});
  } else {
    journal_recorder_.complete_request(operation, effect);
    const FileCall call = operation.call;
    record(thread, std::move(operation), false, pending.request->source);
    if (loses_reply) calls_.note_lost_reply(call);
    std::vector<Firing>& due = due_after_batch_[pending.request->connection];
    due.insert(due.end(), pending.due->after.begin(), pending.due->after.end());
    if (!pending.request->has_more)
      triggers_.fire(thread, call, due_after_batch_.extract(pending.request->connection).mapped());
  }
  answer_request(pending, {});
}

void FileWatch::note_others_in_flight(PendingSyscall& released) {
  released.planned->operation.was_one_of_several = std::ranges::any_of(pending_, [&](const auto& entry) {
    const PendingSyscall& other = entry.second;
    return other.request && other.request->process == released.request->process &&
           other.planned->operation.call.path != released.planned->operation.call.path;
  });
}

void FileWatch::report_missing_requests() {
  if (endpoint_ && endpoint_->has_lost_a_client())
    return recorder_.record(Limitation{.text = "a connection to the S3 endpoint could not be identified",
                                       .spoils_verdict = true,
                                       .cause = Limitation::Cause::protected_file});
  // A fault may keep the job from getting as far as its outputs.
  if (!job_.faults.empty() && std::ranges::none_of(job_.checkpoints, is_s3_url)) return;
  if (has_had_a_request_ || options_.first_attempt > 0 || job_.checkpoints.empty() ||
      !workspace_.has_buckets())
    return;
  recorder_.record(Limitation{
      .text = "no request has reached derail's bucket. If the job has sent one, its client ignores "
              "AWS_ENDPOINT_URL, as it "
              "does when an endpoint is given in code; have it take the endpoint from that variable",
      .spoils_verdict = true,
      .cause = Limitation::Cause::protected_file});
}

}  // namespace derail
