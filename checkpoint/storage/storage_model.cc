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

const StorageModel& storage_model(std::string_view name) {
  static const std::vector<const StorageModel*> models = {
      DERAIL_STORAGE_MODEL(local_disk),
  };
  for (const StorageModel* model : models) {
    if (model->name() == name) return *model;
  }
  throw InputError("unknown storage '" + std::string(name) + "'");
}

DiskState state_at(const Journal& journal, const Cut& cut) {
  return storage_model(journal.storage).state_at(journal, cut);
}

}  // namespace derail
