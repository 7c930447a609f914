#include "derail/inject/file_call.h"

#include <fmt/core.h>

#include "derail/core/glob.h"
#include "derail/core/text.h"

namespace derail {

const std::vector<std::pair<std::string, FileOp>>& file_ops() {
  using enum FileOp;
  static const std::vector<std::pair<std::string, FileOp>> ops = {
      {"create", create}, {"write", write},   {"truncate", truncate}, {"sync", sync}, {"rename", rename},
      {"link", link},     {"remove", remove}, {"mkdir", mkdir},       {"read", read}, {"close", close}};
  return ops;
}

const std::string& name_of(FileOp op) { return file_ops()[static_cast<size_t>(op)].first; }

std::string FileCall::caller() const { return own_rank ? fmt::format("rank-{}", *own_rank) : task.name; }

std::string describe(const FileCall& call) {
  if (!call.request.empty())
    return fmt::format("{} of {}", call.request, call.destination.empty() ? call.path : call.destination);
  const std::string text = fmt::format("{} of {}", name_of(call.op), call.path);
  return call.destination.empty() ? text : fmt::format("{} to {}", text, call.destination);
}

bool path_matches(const std::string& glob, const std::string& path) { return glob_covers(glob, path); }

bool matches(const FileTrigger& trigger, const FileCall& call) {
  const bool is_the_op = trigger.op ? trigger.op == call.op || (trigger.op == FileOp::create && call.is_open)
                                    : call.op < FileOp::read;
  return is_the_op && (path_matches(trigger.path, call.path) ||
                       (!call.destination.empty() && path_matches(trigger.path, call.destination)));
}

std::optional<int> rank_in(const std::string& name) {
  const auto rank = name.starts_with("rank-") ? parse_integer(name.substr(5)) : std::nullopt;
  return rank && *rank >= 0 && *rank <= INT32_MAX ? std::optional(static_cast<int>(*rank)) : std::nullopt;
}

bool is_made_by(const FileCall& call, const std::string& name) {
  return is_named_by(call.task, name) || rank_in(name) == call.rank();
}

}  // namespace derail
