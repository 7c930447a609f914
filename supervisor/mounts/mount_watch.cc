#include "derail/supervisor/mounts/mount_watch.h"

#include <dirent.h>
#include <fmt/core.h>
#include <sys/syscall.h>

#include <algorithm>

#include "derail/core/storage_paths.h"
#include "derail/supervisor/mounts/node_disks.h"
#include "derail/supervisor/mounts/shared_mount.h"

namespace derail {
namespace {

constexpr int most_links_followed = 40;
constexpr int most_differences = 1000;

bool follows_last_link(const DecodedCall& call) {
  if (call.kind == CallKind::open) return (call.flags & O_NOFOLLOW) == 0;
  return !call.is_on_names() && (call.flags & AT_SYMLINK_NOFOLLOW) == 0;
}

bool is_on_a_file(const DecodedCall& call) {
  return call.kind < CallKind::duplicate || call.kind == CallKind::list || call.kind == CallKind::close ||
         (call.kind == CallKind::look && (call.trapped_for & for_mounts) != 0);
}

const char* action_of(const DecodedCall& call) {
  constexpr std::array names = {"open", "write",  "write", "truncate", "sync",    "sync",
                                "sync", "rename", "link",  "link",     "removal", "mkdir"};
  static_assert(names.size() == static_cast<size_t>(CallKind::mkdir) + 1);
  if (call.kind <= CallKind::mkdir) return names.at(static_cast<size_t>(call.kind));
  return call.is_on_attributes()        ? "change"
         : call.kind == CallKind::list  ? "listing"
         : call.kind == CallKind::close ? "close"
                                        : "lookup";
}

// The new paths go below the thread's stack.
void replace(DecodedCall& call, const MountAnswer::Replacement& replacement) {
  std::optional<Registers> registers = Registers::of(call.thread);
  if (!registers) return;
  const std::string texts = replacement.path.native() + '\0' + replacement.destination.native() + '\0';
  const uint64_t path = registers->free_stack(texts.size());
  const uint64_t destination = path + replacement.path.native().size() + 1;
  write_memory(call.thread, path, texts.data(), texts.size());
  SystemCall raw = call.raw;
  if (replacement.kind == CallKind::other) {
    // A file without a name is linked through its file descriptor.
    const bool has_no_name =
        call.kind == CallKind::link && (call.path.text().empty() || call.path.text().starts_with("/proc/"));
    if (!has_no_name) raw.arguments.at(call.path_argument) = path;
    if (call.destination_argument >= 0) raw.arguments.at(call.destination_argument) = destination;
  } else {
    raw = replacement.kind == CallKind::rename  ? SystemCall{SYS_rename, {path, destination}}
          : replacement.kind == CallKind::mkdir ? SystemCall{SYS_mkdir, {path, ACCESSPERMS}}
                                                : SystemCall{SYS_rmdir, {path}};
  }
  registers->replace_call(raw);
  registers->store(call.thread);
  const SystemCall original = call.raw;
  call = decode_call(call.thread, raw);
  call.original = original;
}

void give(const DecodedCall& call, const FileAttributes& attributes) {
  const bool is_written =
      call.raw.number == SYS_statx
          ? write_memory(call.thread, call.address, &attributes.extended, sizeof(attributes.extended))
          : write_memory(call.thread, call.address, &attributes.plain, sizeof(attributes.plain));
  call.return_with(is_written ? 0 : -EFAULT);
}

}  // namespace

MountWatch::MountWatch(const Job& job, const Workspace& workspace, Tracer& tracer, Recorder& recorder,
                       TaskHooks hooks)
    : job_(job),
      workspace_(workspace),
      tracer_(tracer),
      recorder_(recorder),
      hooks_(std::move(hooks)),
      filter_(trap_rules(for_mounts |
                         (storage_model(job.storage.kind).rules().refuses_second_writer ? for_closes : 0U))) {
  between_attempts();
  if (std::ranges::all_of(job.checkpoints, is_s3_url))
    recorder.record(Limitation{
        "`storage` says how the folder of the `checkpoints` behaves, and no folder is named there", true});
}

void MountWatch::between_attempts() {
  MountPlaces places(workspace_.resolve_all(job_.checkpoints));
  view_.reset();
  if (storage_model(job_.storage.kind).rules().is_node_local) {
    view_ = std::make_unique<NodeDisks>(workspace_, std::move(places));
  } else {
    view_ = std::make_unique<SharedMount>(job_.storage, std::move(places), workspace_);
  }
  differences_.clear();
}

Path MountWatch::common_name_of(const Path& path) const {
  return workspace_.path_in_copy(without_node(path, workspace_.folder()));
}

// Name by name, since each node follows its own links. The kernel would go another way if one of the names is
// elsewhere on this node.
Path MountWatch::resolve(const TraceePath& given, bool follow, int node, bool& is_diverted) {
  if (given.text().empty()) return {};
  std::deque<Path> left(given.spelling().begin(), given.spelling().end());
  Path found;
  for (int links = 0; !left.empty() && links < most_links_followed;) {
    const Path part = std::move(left.front());
    left.pop_front();
    if (part == "..") found = found.parent_path();
    if (part == ".." || part == "." || part.empty()) continue;
    const Path next = common_name_of(found / part);
    const Path real = view_->locate(next, node);
    is_diverted = is_diverted || real != next;
    const Path target = left.empty() && !follow ? Path() : path_behind(real);
    if (target.empty()) found = next;
    links += target.empty() ? 0 : 1;
    left.insert(left.begin(), target.begin(), target.end());
  }
  return left.empty() ? found : Path();
}

void MountWatch::note_difference(const MountAccess& access, const std::string& property) {
  const pid_t thread = access.call.thread;
  const CallingTask task = hooks_.task_of(tracer_.tree_of(thread));
  const FileCall caller{.task = task.info, .own_rank = tracer_.own_rank(thread)};
  std::string call = fmt::format("{}'s {} of {}", caller.caller(), action_of(access.call),
                                 job_name_of(access.path, workspace_.folder()));
  // A job may poll.
  if (differences_.size() < most_differences && differences_.insert(call).second)
    recorder_.record(StorageDiffered{task.who, std::move(call), property});
}

// Gives the thread as much of its listing as fits. False if it has none under way.
bool MountWatch::goes_on_listing(const MountAccess& access) {
  const DecodedCall& call = access.call;
  const auto listing = listings_.find({access.process, call.fd});
  if (listing == listings_.end() || listing->second.folder != access.path) return false;
  std::string bytes;
  for (auto& left = listing->second.left; !left.empty(); left.pop_front()) {
    dirent64 record{.d_ino = left.front().inode, .d_off = std::ssize(left), .d_type = left.front().type};
    const size_t name_size = left.front().name.copy(record.d_name, sizeof(record.d_name) - 1);
    record.d_reclen =
        (offsetof(dirent64, d_name) + name_size + alignof(dirent64)) / alignof(dirent64) * alignof(dirent64);
    if (bytes.size() + record.d_reclen > call.length) break;
    bytes.append(reinterpret_cast<const char*>(&record), record.d_reclen);
  }
  write_memory(call.thread, call.address, bytes.data(), bytes.size());
  call.return_with(bytes.empty() && !listing->second.left.empty() ? -EINVAL : std::ssize(bytes));
  if (bytes.empty()) listings_.erase(listing);
  return true;
}

bool MountWatch::answers(DecodedCall& call) {
  const pid_t thread = call.thread;
  awaited_.erase(thread);
  if (!is_on_a_file(call) || tracer_.tree_of(thread) == Tracer::no_tree) return false;
  const int node = job_.storage.node_of(
      tracer_.own_rank(thread).value_or(hooks_.task_of(tracer_.tree_of(thread)).info.rank));
  MountAccess access{call, tracer_.process_of(thread), node};
  bool is_diverted = false;
  access.path = call.fd >= 0 ? common_name_of(path_behind(descriptor_link(thread, call.fd)))
                             : resolve(call.path, follows_last_link(call), node, is_diverted);
  if (call.destination_argument >= 0)
    access.destination = resolve(call.destination, false, node, is_diverted);
  if (!access.path.is_absolute() && access.destination.empty()) return false;
  if (call.kind == CallKind::list && goes_on_listing(access)) return true;
  // One that was left unfinished must not go on in the next with its number.
  if (call.kind == CallKind::open)
    std::erase_if(listings_, [&](const auto& one) {
      const auto [process, fd] = one.first;
      return process == access.process &&
             common_name_of(path_behind(descriptor_link(process, fd))) != one.second.folder;
    });

  MountAnswer answer = view_->answer(access);
  if (is_diverted && !answer.replacement)
    answer.replacement = {.path = access.path, .destination = access.destination};
  if (!answer.property.empty()) note_difference(access, answer.property);
  if (answer.is_moved_in && !std::exchange(has_seen_a_move_in_, true))
    recorder_.record(
        Limitation{fmt::format("the job moves {} into its checkpoints, and derail takes both for the same "
                               "mount. From another file system that "
                               "would fail, or be a copy that can tear",
                               job_name_of(access.path, workspace_.folder()))});
  if (answer.error != 0) call.fail_with(answer.error);
  if (answer.attributes) give(call, *answer.attributes);
  if (answer.entries) {
    listings_[{access.process, call.fd}] = {access.path, {answer.entries->begin(), answer.entries->end()}};
    goes_on_listing(access);
  }
  if (answer.error != 0 || answer.attributes || answer.entries) return true;

  Awaited awaited{.node = node, .error = answer.error_afterwards};
  if (call.fd < 0 && call.kind < CallKind::look && !call.is_plain_read())
    awaited.changed = {access.path, access.destination};
  if (answer.replacement) {
    awaited.original = call.raw;
    awaited.is_one_step = answer.replacement->is_one_step;
    replace(call, *answer.replacement);
  }
  if (awaited.original || awaited.error != 0 || !awaited.changed.empty())
    awaited_[thread] = std::move(awaited);
  return false;
}

void MountWatch::on_result(pid_t thread) {
  const auto entry = awaited_.extract(thread);
  std::optional<Registers> registers = entry ? Registers::of(thread) : std::nullopt;
  if (!registers) return;
  const Awaited& awaited = entry.mapped();
  for (const Path& path : awaited.changed) view_->note_changed(path, awaited.node);
  if (awaited.error != 0) registers->set_result(-awaited.error);
  if (awaited.original) registers->replace_call(*awaited.original);
  if (awaited.original && awaited.is_one_step && registers->system_call().result == 0)
    registers->repeat_call(*awaited.original);
  if (awaited.original || awaited.error != 0) registers->store(thread);
}

}  // namespace derail
