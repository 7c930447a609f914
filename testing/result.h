// What a cluster did. It owns all that it refers to, and prints as a full account in a failure message.
#pragma once

#include <iosfwd>
#include <map>
#include <memory>

#include "derail/core/history.h"
#include "derail/testing/task.h"

namespace derail {
struct ScenarioResult;
}  // namespace derail

namespace derail::testing {

struct Thrown {
  Attempt who;
  std::string type;
  std::string message;
};

class Result {
 public:
  Result(ScenarioResult run, std::string output, std::map<std::string, internal::ReturnValue> values,
         std::vector<Thrown> exceptions);

  // What the task's last attempt returned. Throws an Error if it returned nothing, or another type.
  template <typename Value>
  Value value(const std::string& task) const {
    return returned_by(task).as<Value>();
  }

  // Of all tasks that returned something, by name.
  template <typename Value>
  std::map<std::string, Value> values() const {
    std::map<std::string, Value> all;
    for (const auto& [task, returned] : values_) all.emplace(task, returned.template as<Value>());
    return all;
  }

  // Lines such as "[worker-0]: text", in the order in which they were read. The last 64 MiB.
  const std::string& output() const { return output_; }

  // Of every attempt.
  const std::vector<Thrown>& exceptions() const { return exceptions_; }

  // The events of docs/formats.md.
  const History& history() const;

  // For derail's own matchers. The type is in no installed header.
  const ScenarioResult& run() const { return *run_; }

  // The verdict, the exceptions, the stacks of crashes and hangs, and the end of the output.
  std::string describe() const;

 private:
  const internal::ReturnValue& returned_by(const std::string& task) const;

  std::shared_ptr<const ScenarioResult> run_;
  std::string output_;
  std::map<std::string, internal::ReturnValue> values_;
  std::vector<Thrown> exceptions_;
};

void PrintTo(const Result& result, std::ostream* out);

// what() names the cause, and goes on with the result's whole account.
class ClusterError : public Error {
 public:
  ClusterError(const std::string& cause, Result result);

  const Result& result() const { return *result_; }

 private:
  std::shared_ptr<const Result> result_;
};

class TaskThrew : public ClusterError {
 public:
  TaskThrew(const Thrown& thrown, Result result);

  const Thrown& thrown() const { return *thrown_; }

 private:
  std::shared_ptr<const Thrown> thrown_;
};

// The time was up, or the hang watchdog gave up.
class TimedOut : public ClusterError {
 public:
  using ClusterError::ClusterError;
};

// A task exited with a code, died of a signal, or had a descendant crash.
class UnexpectedExit : public ClusterError {
 public:
  using ClusterError::ClusterError;
};

// Throws the error that `Cluster::join` would, if any.
void require_success(const Result& result);

}  // namespace derail::testing
