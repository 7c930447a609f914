#include "derail/supervisor/sandbox/workspace.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/statvfs.h>

#include <algorithm>
#include <cstring>
#include <thread>

#include "derail/core/error.h"
#include "derail/core/glob.h"
#include "derail/core/local_socket.h"
#include "derail/core/paths.h"
#include "derail/core/storage_paths.h"
#include "derail/supervisor/network/network.h"
#include "derail/supervisor/process/namespaces.h"
#include "derail/supervisor/sandbox/landlock.h"
#include "derail/supervisor/sandbox/mirror.h"
#include "derail/supervisor/sandbox/shared_memory.h"

namespace derail {
namespace fs = std::filesystem;
namespace {

constexpr uintmax_t largest_covered_file = uintmax_t{256} << 20;

std::string without_newest(const std::string& path) { return newest_glob_in(path).value_or(path); }

// The folder above the first wildcard.
Path fixed_part_of(const Path& pattern) {
  Path fixed;
  for (auto part = pattern.begin(); part != pattern.end() && !has_wildcards(part->native()); ++part)
    fixed /= *part;
  return fixed;
}

// Keeps a file by a second name if it is the job's own, and otherwise as a copy. Links are followed.
void keep_tree(const Path& from, const Path& to, const Path& own, std::vector<Path> above) {
  std::error_code error;
  const Path real = fs::canonical(from, error);
  // Links may form a circle.
  if (error || std::ranges::any_of(above, [&](const Path& folder) { return is_within(folder, real); }))
    return;
  above.push_back(real);
  if (fs::is_directory(real)) {
    fs::create_directories(to);
    for (const auto& entry : fs::directory_iterator(real))
      keep_tree(entry.path(), to / entry.path().filename(), own, above);
  } else if (fs::is_regular_file(real) && !is_present(to)) {
    fs::create_directories(to.parent_path());
    if (is_within(real, own) && link(real.c_str(), to.c_str()) == 0) return;
    fs::copy_file(real, to);
  }
  fs::last_write_time(to, fs::last_write_time(real), error);
}

int64_t start_of_work = 0;

// Files are stamped by a clock that may be a tick behind, and the job's must come after this time.
int64_t time_of_creation() {
  const int64_t now = start_of_work != 0 ? start_of_work : wall_time();
  for (timespec coarse{};
       clock_gettime(CLOCK_REALTIME_COARSE, &coarse) == 0 && nanoseconds_of(coarse) <= now;)
    std::this_thread::sleep_for(std::chrono::microseconds(500));
  return now;
}

// An absolute path into the source becomes a relative one, also if it gets there through a link.
Path relative_if_inside(const Path& source, const Path& path) {
  Path normal = normalized(local_spelling(path));
  if (normal.is_relative()) return normal;
  for (const Path& spelling : {normal, real_path(normal)}) {
    if (is_within(spelling, source)) return spelling.lexically_relative(source);
  }
  return real_path(normal);
}

// A pattern within the source stands for what it matches there, and any other for the folder above its
// wildcards.
std::vector<std::string> owned_paths(const Job& job) {
  std::vector<std::string> paths;
  for (const auto* list : {&job.checkpoints, &job.outputs, &job.state_outputs, &job.records}) {
    for (const std::string& given : *list) {
      const std::string path = without_newest(given);
      if (is_s3_url(path)) continue;
      if (!has_wildcards(path) || (list != &job.checkpoints && path == given)) {
        paths.push_back(path);
      } else if (const Path pattern = relative_if_inside(job.source, path); pattern.is_absolute()) {
        paths.push_back(fixed_part_of(pattern));
      } else {
        for (const Path& match : expand_glob(job.source, pattern))
          paths.push_back(match.lexically_relative(job.source));
        if (const Path fixed = fixed_part_of(pattern); !fixed.empty() && !is_present(job.source / fixed))
          paths.push_back(fixed);
      }
    }
  }
  return paths;
}

bool leads_upwards(const Path& relative) { return !relative.empty() && *relative.begin() == ".."; }

bool holds_something(const Path& path) {
  std::error_code error;
  return fs::exists(path, error) && !(fs::is_directory(path, error) && fs::is_empty(path, error));
}

bool is_nearly_full(const Path& folder) {
  constexpr uint64_t least_bytes = uint64_t{1} << 20;
  constexpr uint64_t least_files = 32;
  struct statvfs disk {};
  // Some file systems count neither.
  return statvfs(folder.c_str(), &disk) == 0 &&
         ((disk.f_blocks > 0 && disk.f_bavail * disk.f_frsize < least_bytes) ||
          (disk.f_files > 0 && disk.f_favail < least_files));
}

// A supervisor that was killed has left its job's shared memory.
void remove_root(const Path& root) {
  SharedMemoryRegistry::remove_listed_in(root);
  for (const Path& slot : expand_glob(root, "slot-*")) SharedMemoryRegistry::remove_listed_in(slot);
  remove_tree(root);
}

}  // namespace

void mark_program_start() { start_of_work = wall_time(); }

void check_owned_path(const Path& source, const std::string& path) {
  const Path place = relative_if_inside(source, path);
  if (path.find_first_of("*?") != std::string::npos)
    throw InputError(fmt::format(
        "'{0}' is a pattern; name a file, the folder that holds the files, or '{{newest:{0}}}'", path));
  std::error_code error;
  if (place.is_absolute() && fs::is_symlink(place, error))
    throw InputError(path + " is a link that leads nowhere");
  if (place.empty() || place == "." || is_within(source, normalized(source / place))) {
    throw InputError(
        fmt::format("'{}' holds the whole job; name the files or folders that the job writes", path));
  }
  if (leads_upwards(place) && leads_upwards(place.lexically_relative(".."))) {
    throw InputError(
        fmt::format("'{}' leaves the job's folder; set `source` to a folder that holds it", path));
  }
  if (place.is_absolute() && holds_something(place)) {
    throw InputError(fmt::format(
        "{} lies outside `source` and is not empty; derail would have to remove what is there", path));
  }
}

void check_storage(const Job& job) {
  const bool has_buckets = !buckets_of(job).empty();
  if (!has_buckets && job.storage.is_local()) return;
  const std::string subject = has_buckets ? "a bucket" : job.storage.kind + " storage";
  if (job.source.empty()) throw InputError(subject + " needs a job that runs in a copy of its folder");
  if (job.nodes > 0) throw InputError(subject + " is simulated on one machine, and does not go with --nodes");
  if (!has_buckets) return;
  if (has_separate_networks(job))
    throw InputError(
        "a bucket is served on loopback, and does not go with network faults or `network: separate`");
  if (!has_private_network(job)) return;
  if (static const auto cause = why_namespaces_fail({.network = true}); cause)
    throw InputError(
        fmt::format("a job with a bucket is kept off the network by a namespace, which this system "
                    "forbids ({}). Give --network host, or `network: host`, to rely on the dummy keys alone",
                    *cause));
}

void check_workspace(const Job& job) {
  check_storage(job);
  // Each probe forks, so it is made once and not for every variant of a matrix.
  if (has_separate_networks(job)) {
    if (static const auto cause = Network::why_impossible(); cause) {
      throw InputError(fmt::format(
          "network faults need network namespaces with veth devices, which this system forbids ({})",
          *cause));
    }
  } else if (job.private_network) {
    if (static const auto cause = why_namespaces_fail({.network = true}); cause) {
      throw InputError(fmt::format(
          "`network: private` needs a network namespace, which this system forbids ({})", *cause));
    }
  }
  if (job.source.empty()) return;
  for (const std::string& path : owned_paths(job)) {
    check_owned_path(job.source, path);
    if (!holds_something(job.source / path) || has_landlock()) continue;
    if (const auto cause = why_namespaces_fail({.mounts = true})) {
      throw InputError(fmt::format(
          "{} exists and cannot be protected from the job: this system has no Landlock and forbids mount "
          "namespaces ({}). Move it away first",
          (job.source / path).native(), *cause));
    }
  }
}

Workspace::Workspace(const Job& job, const Path& unwanted)
    : source_(job.source),
      private_network_(derail::has_private_network(job)),
      is_shared_(!job.shared_folder.empty()),
      buckets_(buckets_of(job)),
      created_(in_place() ? 0 : time_of_creation()) {
  check_workspace(job);
  for (const std::string& path : in_place() ? std::vector<std::string>() : owned_paths(job)) {
    const Path place = relative_if_inside(source_, path);
    if (place.is_absolute()) {
      ScopedFd claim = claim_name(fmt::format("path-{:x}", std::hash<std::string>()(place)));
      const bool is_repeat =
          std::ranges::any_of(outside_, [&](const auto& other) { return other.first == place; });
      if (!claim && !is_repeat) throw Error(fmt::format("another run of derail is using {}", place.native()));
      claims_.push_back(std::move(claim));
      outside_.emplace_back(place, is_present(place));
      continue;
    }
    note_inside(place);
  }
  if (job.deployment) {
    mount_points_ = job.deployment->lasting;
    mount_points_.insert(mount_points_.end(), job.deployment->ephemeral.begin(),
                         job.deployment->ephemeral.end());
  }
  if (!unwanted.empty() && !in_place()) unwanted_ = relative_if_inside(source_, fs::absolute(unwanted));
  own_root_ = std::make_unique<PrivateFolder>(job.shared_folder, [this](const Path& root) {
    remove_root(root);
    clear_outside_paths();
  });
  set_root(own_root_->path());
}

Workspace::Workspace(const Job& job, const Share& share)
    : source_(job.source),
      private_network_(false),
      protection_(static_cast<Protection>(share.protection)),
      created_(time_of_creation()) {
  own_root_ = std::make_unique<PrivateFolder>(Path(), remove_root);
  set_root(share.root);
  for (const std::string& path : in_place() ? std::vector<std::string>() : owned_paths(job)) {
    if (const Path place = relative_if_inside(source_, path); place.is_relative()) note_inside(place);
  }
}

void Workspace::note_inside(const Path& place) {
  const Path real = real_path(source_ / place);
  (holds_something(real) ? users_files_ : absent_at_start_).push_back(real);
  inside_.push_back(place);
}

void Workspace::set_root(const Path& root) {
  root_ = root;
  folder_ = in_place() ? fs::current_path()
                       : root_ / "job" / (source_.has_filename() ? source_.filename() : "root");
}

void Workspace::clear_outside_paths() const {
  for (const auto& [path, was_folder] : outside_) {
    std::error_code error;
    if (!was_folder || !fs::is_directory(fs::symlink_status(path, error))) {
      remove_tree(path);
      if (was_folder) fs::create_directory(path, error);
      continue;
    }
    for (const auto& entry : fs::directory_iterator(path)) remove_tree(entry.path());
  }
}

bool Workspace::has_mounts() const {
  if (!has_mounts_) has_mounts_ = !why_namespaces_fail({.mounts = true});
  return *has_mounts_;
}

bool Workspace::has_slots() const { return !in_place() && outside_.empty() && has_mounts(); }

void Workspace::enter_slot(int slot) {
  const Path place = root_ / fmt::format("slot-{}", slot);
  fs::create_directories(store());
  fs::create_directories(place / store().filename());
  enter_namespaces({.mounts = true, .beside = user_namespace_owner_});
  bind_mount(store(), place / store().filename());
  bind_mount(place, root_);
}

std::vector<Path> Workspace::places() const {
  std::vector<Path> all = {folder_};
  if (!in_place()) all.insert(all.end(), {folder_.parent_path(), source_});
  for (const auto& [path, was_folder] : outside_) all.push_back(path);
  return all;
}

Path Workspace::path_in_copy(Path path) const {
  if (protection_ != Protection::mounts || !is_within(path, source_) || is_within(path, root_)) return path;
  return normalized(folder_ / path.lexically_relative(source_));
}

void Workspace::choose_protection(bool has_links) {
  if (source_ != "/" && has_mounts()) {
    protection_ = Protection::mounts;
  } else if ((has_links || !users_files_.empty()) && has_landlock()) {
    protection_ = Protection::landlock;
  } else {
    protection_ = Protection::none;
    has_unprotected_links_ = has_links;
  }
}

void Workspace::reset() {
  if (in_place()) return;
  const Path view = root_ / "source";
  EarlierCopy earlier(folder_, root_ / "earlier");
  for (const Path& path : {folder_.parent_path(), temporary_folder(), view, root_ / "copies"})
    remove_tree(path);
  clear_outside_paths();
  fs::create_directory(folder_.parent_path());
  fs::create_directory(temporary_folder());

  MirrorPlan plan{source_, folder_, view, {inside_.begin(), inside_.end()}};
  for (const Path& path : {unwanted_, relative_if_inside(source_, root_)}) {
    if (!path.empty() && path.is_relative() && path != ".") plan.left_out.insert(path);
  }
  const MirrorResult result = mirror(plan, earlier);
  earlier.finish(result.copied_bytes);
  // What another node has changed need not show here yet.
  if (is_shared_) remove_tree(root_ / "earlier");
  over_budget_ = result.over_budget;
  // Jobs often count on their checkpoint folder being there.
  for (const Path& path : inside_) {
    std::error_code error;
    if (fs::is_directory(source_ / path, error) &&
        (fs::is_empty(source_ / path, error) || fs::is_symlink(source_ / path, error)))
      fs::create_directories(folder_ / path);
  }
  for (const std::string& path : mount_points_) {
    std::error_code error;
    if (is_within(real_path(folder_ / path), real_path(folder_)))
      fs::create_directories(folder_ / path, error);
  }

  for (const std::string& bucket : buckets_) fs::create_directories(buckets_folder(folder_) / bucket);
  first_folders_.clear();
  for (const Path& path : inside_) first_folders_.push_back(normalized(folder_ / path));
  for (const auto& [path, was_folder] : outside_) first_folders_.push_back(path);
  std::erase_if(first_folders_, [](const Path& path) {
    std::error_code error;
    return !fs::is_directory(path, error);
  });

  choose_protection(result.has_links);
  if (protection_ != Protection::mounts) {
    fs::create_directory_symlink(source_, view);
    return;
  }
  fs::create_directory(view);
  if (is_within(root_, source_)) fs::create_directories(folder_ / root_.lexically_relative(source_));
}

Path Workspace::resolve(const std::string& path) const {
  return normalized(folder_ / relative_path_of(path));
}

Path Workspace::relative_path_of(const std::string& path) const {
  return in_place() ? Path(without_newest(path)) : relative_if_inside(source_, without_newest(path));
}

std::vector<Path> Workspace::matches(const std::string& path, const Path& snapshot) const {
  const Path pattern = relative_path_of(path);
  const Path base = pattern.is_absolute() ? snapshot : snapshot / folder_.relative_path();
  if (!has_wildcards(pattern.native())) return {normalized(base / pattern.relative_path())};
  std::vector<Path> found = expand_glob(base, pattern.relative_path());
  for (Path& match : found) match = normalized(match);
  return found;
}

std::vector<Path> Workspace::matches(const std::vector<std::string>& paths) const {
  std::vector<Path> all;
  for (const std::string& path : paths) {
    for (Path& match : matches(path)) all.push_back(std::move(match));
  }
  return all;
}

bool Workspace::owns(const Path& path) const {
  return is_within(path, root_) || is_within(path, root()) ||
         std::ranges::any_of(outside_, [&](const auto& place) { return is_within(path, place.first); });
}

bool Workspace::cover_with_copy(const Path& file) const {
  if (protection_ != Protection::mounts) return false;
  try {
    if (fs::file_size(file) > largest_covered_file) return false;
    const Path copy = root() / "copies" / fmt::format("{}-{}", getpid(), copies_++);
    fs::create_directories(copy.parent_path());
    fs::copy_file(file, copy);
    bind_mount(copy, file);
    return true;
  } catch (const std::runtime_error&) {
    return false;
  }
}

std::vector<Path> Workspace::resolve_all(const std::vector<std::string>& paths) const {
  std::vector<Path> places;
  places.reserve(paths.size());
  for (const std::string& path : paths) places.push_back(resolve(path));
  return places;
}

Path Workspace::output(const std::string& path) const {
  Path place = newest_among(matches(path));
  if (place.empty()) return resolve(path);
  std::vector<Path> entries = {place};
  std::error_code error;
  for (fs::recursive_directory_iterator entry(place, error), end; !error && entry != end;
       entry.increment(error))
    entries.push_back(entry->path());
  for (const Path& entry : entries) {
    const Path target = fs::read_symlink(entry, error);
    if (error || protection_ != Protection::mounts || !is_within(target, source_) || is_within(target, root_))
      continue;
    if (!is_within(real_path(entry.parent_path()), root_)) continue;
    fs::remove(entry);
    fs::create_symlink(folder_ / target.lexically_relative(source_), entry);
  }
  return place;
}

Path Workspace::keep(const std::vector<std::string>& paths) {
  Path snapshot = store() / fmt::format("snapshot-{}", kept_++);
  fs::create_directories(snapshot / folder_.relative_path());
  for (const std::string& path : paths) {
    const Path from = output(path);
    keep_tree(from, snapshot / from.relative_path(), root_, {});
  }
  return snapshot;
}

void Workspace::confine_supervisor() {
  programs_folder();  // It cannot be found afterwards.
  enter_namespaces({.mounts = protection_ == Protection::mounts,
                    .network = private_network_,
                    .beside = user_namespace_owner_});
  if (protection_ == Protection::landlock) {
    std::vector<Path> paths = users_files_;
    paths.push_back(source_);
    write_rules_ = make_write_rules(paths, root_);
  }
  if (protection_ != Protection::mounts) return;
  for (const Path& path : users_files_) {
    if (!is_within(path, source_)) bind_mount_read_only(path, path);
  }
  bind_mount_read_only(source_, root_ / "source");
  // If the workspace lies in the source, it has to show through the cover.
  if (is_within(root_, source_)) bind_mount(root_, folder_ / root_.lexically_relative(source_));
  bind_mount(folder_, source_);
}

void Workspace::confine_task() const {
  if (write_rules_) enforce_write_rules(write_rules_.get());
}

std::vector<Limitation> Workspace::limitations() const {
  std::vector<Limitation> found;
  if (is_nearly_full(folder_))
    found.push_back(
        {.text = fmt::format("in {}: {}, or next to none", folder_.native(), std::strerror(ENOSPC)),
         .cause = Limitation::Cause::full_disk});
  if (over_budget_) {
    found.push_back(
        {fmt::format("{} is too large to copy, so parts of it were linked and could not be written to",
                     source_.native())});
  }
  if (has_unprotected_links_)
    found.push_back({"large files were linked, and this system cannot stop the job from writing to them"});
  for (const Path& path : absent_at_start_) {
    if ((protection_ == Protection::mounts && is_within(path, source_)) || !holds_something(path)) continue;
    found.push_back(
        {fmt::format(
             "{} appeared while the job ran, so the job seems to write there rather than in its own folder. "
             "derail has left it alone and did not check it",
             path.native()),
         true});
  }
  return found;
}

}  // namespace derail
