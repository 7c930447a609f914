// Cloud Storage FUSE on a flat bucket with streaming writes, as its docs/semantics.md describes it.
#include "derail/checkpoint/storage/bucket_mount.h"

namespace derail {
namespace {

class Gcsfuse : public BucketMount {
 public:
  std::string_view name() const override { return "gcsfuse"; }

  MountRules rules() const override {
    return {.caches_lookups = true,
            .publishing = MountRules::Publishing::at_close,
            .holds_objects = true,
            .refuses_second_writer = true,
            .renames_file_by_file = true};
  }

  std::optional<Refusal> refusal_of(const MountCall& call, const StorageSettings& settings) const override {
    if (call.kind == MountCall::Kind::link) return Refusal{EPERM, "there are no hard links"};
    if (call.kind == MountCall::Kind::rename && call.is_folder && !call.is_empty && !settings.renames_folders)
      return Refusal{
          EMFILE, "a folder cannot be renamed, unless the mount has --rename-dir-limit (`rename_folders`)"};
    return std::nullopt;
  }
};

}  // namespace

const StorageModel& gcsfuse_model() {
  static const Gcsfuse model;
  return model;
}

}  // namespace derail
