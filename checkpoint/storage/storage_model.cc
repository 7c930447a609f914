// The list of all storage models.
#include "derail/checkpoint/storage/storage_model.h"

#include "derail/core/error.h"

// Declares and calls `const StorageModel& NAME_model()`, which the model's own file defines.
#define DERAIL_STORAGE_MODEL(name)             \
  [] {                                         \
    extern const StorageModel& name##_model(); \
    return &name##_model();                    \
  }()

namespace derail {

const std::vector<const StorageModel*>& storage_models() {
  // clang-format off
  static const std::vector<const StorageModel*> models = {
      DERAIL_STORAGE_MODEL(local_disk),
      DERAIL_STORAGE_MODEL(node_local),
      DERAIL_STORAGE_MODEL(nfs),
      DERAIL_STORAGE_MODEL(gcsfuse),
      DERAIL_STORAGE_MODEL(mountpoint_s3),
  };
  // clang-format on
  return models;
}

const StorageModel& storage_model(std::string_view name) {
  for (const StorageModel* model : storage_models()) {
    if (model->name() == name) return *model;
  }
  throw InputError("unknown storage '" + std::string(name) + "'");
}

DiskState state_at(const Journal& journal, const Cut& cut) {
  return storage_model(journal.storage).state_at(journal, cut);
}

}  // namespace derail
