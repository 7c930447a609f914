// Mountpoint for Amazon S3 on a general purpose bucket, as its doc/SEMANTICS.md describes it.
#include "derail/checkpoint/storage/bucket_mount.h"

namespace derail {
namespace {

class Mountpoint : public BucketMount {
 public:
  std::string_view name() const override { return "mountpoint-s3"; }

  MountRules rules() const override {
    return {.publishing = MountRules::Publishing::at_sync_or_close, .holds_objects = true};
  }

  std::optional<Refusal> refusal_of(const MountCall& call, const StorageSettings& settings) const override {
    using enum MountCall::Kind;
    const bool is_a_file = call.exists && !call.is_folder;
    if (call.kind == rename && call.exists) return Refusal{ENOSYS, "nothing can be renamed"};
    if (call.kind == link || call.kind == symlink) return Refusal{EPERM, "there are no links"};
    if (call.kind == set_attributes && call.exists && !call.is_being_written)
      return Refusal{EPERM, "modes, owners and times cannot be changed"};
    if (call.kind == resize && is_a_file && !call.is_at_the_end)
      return Refusal{EPERM, "a file cannot be resized"};
    if (call.kind == remove && is_a_file && !settings.allows_delete)
      return Refusal{EPERM, "a file cannot be removed, unless the mount has --allow-delete (`allow_delete`)"};
    if (call.kind == open_to_read && call.is_being_written && !call.was_synced)
      return Refusal{EPERM, "a file cannot be read while it is being written"};
    if (call.kind == open_to_write && is_a_file && !call.empties_the_file)
      return Refusal{EPERM, "a file cannot be changed or appended to"};
    if (call.kind == open_to_write && is_a_file && !settings.allows_overwrite)
      return Refusal{
          EPERM, "a file cannot be overwritten, unless the mount has --allow-overwrite (`allow_overwrite`)"};
    if (call.kind == write && call.was_synced)
      return Refusal{EPERM, "a file cannot be written after its fsync"};
    if (call.kind == write && !call.is_at_the_end)
      return Refusal{EINVAL, "a file can only be written from start to end"};
    return std::nullopt;
  }
};

}  // namespace

const StorageModel& mountpoint_s3_model() {
  static const Mountpoint model;
  return model;
}

}  // namespace derail
