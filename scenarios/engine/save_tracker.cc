#include "derail/scenarios/engine/save_tracker.h"

#include <algorithm>

namespace derail {
namespace {

// The names at and below the path.
template <typename Files>
std::vector<std::string> names_within(const Files& files, const std::string& path) {
  std::vector<std::string> names;
  for (auto file = files.lower_bound(path); file != files.end() && file->first.starts_with(path); ++file) {
    if (file->first.size() == path.size() || file->first[path.size()] == '/') names.push_back(file->first);
  }
  return names;
}

FileDigests writes_by_shape(const History& run, const PathNormalizer& normalizer) {
  FileDigests sums;
  for (const auto call : run.all<FileCalled>()) {
    if (call->bytes > 0) sums[normalizer.shape_of({.path = call->path})] += call->digest;
  }
  return sums;
}

}  // namespace

std::set<std::string> find_varying_files(const History& first, const History& second,
                                         const PathNormalizer& normalizer) {
  std::set<std::string> varying;
  FileDigests others = writes_by_shape(second, normalizer);
  for (const auto& [shape, sum] : writes_by_shape(first, normalizer)) {
    if (others[shape] != sum) varying.insert(shape);
  }
  return varying;
}

bool SaveTracker::is_of_a_save(const std::string& name, const File& file) const {
  return !file.is_folder && rules_.layout.members.contains(rules_.layout.key_of(name));
}

void SaveTracker::put(const std::string& name, File file) {
  take(name);
  written_[name] = file;
  if (is_of_a_save(name, file)) ++saved_[{rules_.normalizer.glob_of({.path = name}), file.digest}];
}

SaveTracker::File SaveTracker::take(const std::string& name) {
  if (const auto old = untouched_.extract(name)) return {old.mapped(), old.mapped() == folder};
  const auto file = written_.extract(name);
  if (!file) return {};
  const SaveDigests::value_type key = {rules_.normalizer.glob_of({.path = name}), file.mapped().digest};
  if (is_of_a_save(name, file.mapped()) && --saved_[key] == 0) saved_.erase(key);
  return file.mapped();
}

void SaveTracker::move(const FileCalled& call) {
  std::vector<std::string> names = names_within(written_, call.path);
  for (std::string& name : names_within(untouched_, call.path)) names.push_back(std::move(name));
  if (names.empty()) return put(call.destination, {.is_opaque = true});
  for (const std::string& name : names) {
    const File file = take(name);
    if (call.op == FileOp::link) put(name, file);
    put(call.destination + name.substr(call.path.size()), file);
  }
}

void SaveTracker::follow(const FileCalled& call) {
  if (!call.destination.empty()) return move(call);
  if (call.op == FileOp::remove) take(call.path);
  if (call.op == FileOp::link) put(call.path, {.digest = call.digest, .is_link = true});
  if (call.op == FileOp::mkdir) put(call.path, {.is_folder = true});
  if (call.op > FileOp::truncate) return;
  const bool begins = call.op == FileOp::create ||
                      (call.is_at_open && (call.op == FileOp::truncate || !call.request.empty()));
  // A log keeps what the crash has left in it.
  if (!begins && untouched_.contains(call.path) && !is_of_a_save(call.path, {})) return;
  File file = begins ? File{.is_known = true} : take(call.path);
  if (call.bytes > 0 && rules_.varying.contains(rules_.normalizer.shape_of({.path = call.path}))) {
    file.is_known = false;
    file.is_opaque = true;
  } else {
    file.digest += call.digest;
  }
  put(call.path, file);
}

bool SaveTracker::has_saved(const SaveDigests& save) const {
  return saved_.size() == save.size() &&
         std::ranges::equal(
             saved_, save, {}, [](const auto& entry) -> const auto& { return entry.first; });
}

SaveDigests SaveTracker::saved() const {
  SaveDigests save;
  for (const auto& [file, count] : saved_) save.insert(file);
  return save;
}

std::map<std::string, SaveTracker::File> SaveTracker::written_beside_saves() const {
  std::map<std::string, File> files;
  for (const auto& [name, file] : written_) {
    if (!file.is_folder && !is_of_a_save(name, file)) files[name] = file;
  }
  return files;
}

std::multiset<std::string> SaveTracker::entries() const {
  std::multiset<std::string> globs;
  for (const auto& [name, digest] : untouched_) globs.insert(rules_.normalizer.glob_of({.path = name}));
  for (const auto& [name, file] : written_) globs.insert(rules_.normalizer.glob_of({.path = name}));
  return globs;
}

bool SaveTracker::are_all_bytes_known() const {
  return std::ranges::all_of(written_, [&](const auto& file) {
    return file.second.is_known || !is_of_a_save(file.first, file.second);
  });
}

bool SaveTracker::has_digests_of(const std::set<std::string>& shapes) const {
  return std::ranges::none_of(written_, [&](const auto& file) {
    return file.second.is_opaque && shapes.contains(rules_.normalizer.shape_of({.path = file.first}));
  });
}

}  // namespace derail
