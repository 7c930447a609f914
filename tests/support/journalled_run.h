// A run of one task that is written by hand: its history and its journal, as the supervisor would record
// them.
#pragma once

#include <fmt/core.h>

#include "derail/scenarios/analysis/save_layout.h"
#include "derail/scenarios/engine/timeline.h"

namespace derail::test {

// All its files lie in one folder, and count as checkpoints.
class JournalledRun {
 public:
  JournalledRun() {
    run_.journal.folder = "/job";
    run_.journal.nodes = {{.kind = DiskNode::Kind::folder, .root = "/job"}};
    add(JobStarted{{task_}});
    add(TaskStarted{who_});
  }

  JournalledRun& step(int number) { return add(StepReported{who_, number}); }
  JournalledRun& by_rank(int rank) {
    task_.rank = task_.index = rank;
    task_.name = fmt::format("worker-{}", rank);
    return *this;
  }

  JournalledRun& create(const std::string& name) {
    const NodeId node = files_[name] = static_cast<NodeId>(run_.journal.nodes.size());
    run_.journal.nodes.emplace_back();
    return call(FileOp::create, name, {.names = {{0, name, node}}});
  }
  // Appends 100 bytes that no other write has.
  JournalledRun& write(const std::string& name) {
    const NodeId node = files_.at(name);
    const uint64_t offset = std::exchange(sizes_[node], sizes_[node] + 100);
    return call(
        FileOp::write, name,
        {.data = {{.node = node, .offset = offset, .size = 100, .stored_at = 0, .digest = calls() + 1}}});
  }
  JournalledRun& sync(const std::string& name) {
    return call(FileOp::sync, name, {.synced = {files_.at(name)}});
  }
  JournalledRun& remove(const std::string& name) {
    return call(FileOp::remove, name, {.names = {{0, name, no_node}}});
  }
  JournalledRun& rename(const std::string& name, const std::string& destination) {
    const NodeId node = files_[destination] = files_.at(name);
    return call(
        FileOp::rename, name,
        {.call = {.destination = destination}, .names = {{0, name, no_node}, {0, destination, node}}});
  }

  // `saves` times: two steps, then create, `writes` writes, fsync if `syncs`, and rename. Then two more
  // steps.
  JournalledRun& train(int saves, int writes = 1, bool syncs = true) {
    for (int save = 0; save < saves; ++save) {
      step(2 * save + 1).step(2 * save + 2).create("new");
      for (int count = 0; count < writes; ++count) write("new");
      if (syncs) sync("new");
      rename("new", "state");
    }
    return step(2 * saves + 1).step(2 * saves + 2);
  }

  // With its saves marked, given that a resume reads `restored`.
  Timeline timeline(const std::set<std::string>& restored = {"state"}) const {
    Timeline ended = run_;
    ended.history.events.push_back({std::chrono::hours(1), JobEnded{}});
    mark_saves(ended, learn_layout(ended.history, restored));
    return ended;
  }

 private:
  size_t calls() const { return run_.journal.operations.size(); }

  JournalledRun& add(EventData data) {
    run_.history.events.push_back({std::chrono::seconds(run_.history.events.size()), std::move(data)});
    return *this;
  }

  JournalledRun& call(FileOp op, const std::string& name, FileOperation operation) {
    operation.call = {op, name, operation.call.destination, task_};
    operation.node = files_.at(name);
    operation.events = run_.history.events.size();
    operation.thread = 100 + task_.rank;
    operation.is_on_checkpoints = true;
    run_.journal.operations.push_back(operation);
    return add(FileCalled{.op = op,
                          .path = name,
                          .destination = operation.call.destination,
                          .caller = task_.name,
                          .thread = operation.thread,
                          .bytes = op == FileOp::write ? 100U : 0U});
  }

  TaskInfo task_{"worker-0", "worker"};
  Attempt who_{"worker-0", 0};
  Timeline run_;
  std::map<std::string, NodeId> files_;
  std::map<NodeId, uint64_t> sizes_;
};

}  // namespace derail::test
