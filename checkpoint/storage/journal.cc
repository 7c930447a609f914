#include "derail/checkpoint/storage/journal.h"

#include <fstream>

#include "derail/core/json.h"

namespace derail {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(DiskNode, kind, mode, target, root)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(NameChange, folder, name, node)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(DataChange, node, is_resize, offset, size, stored_at, digest)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(FileRange, start, end)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(FileOperation, call.op, call.path, call.destination, call.task.name,
                                   call.task.role, call.task.rank, call.own_rank, call.is_open, node, names,
                                   data, synced, synced_range, syncs_all, synced_until, modes, failed_syncs,
                                   modified, time, events, thread, is_in_background, is_mapped,
                                   is_on_checkpoints, is_on_outputs)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Journal, folder, temporary, bytes, storage)

std::string Journal::name_of(const Path& path) const {
  if (!temporary.empty() && is_within(path, temporary))
    return normalized(Path("$TMPDIR") / path.lexically_relative(temporary));
  return is_within(path, folder.parent_path()) ? path.lexically_relative(folder) : path;
}

// CBOR, because a file's name may be any bytes. One item at a time, because there may be many.
void write_journal(const Journal& journal, const Path& file) {
  std::ofstream out(file, std::ios::binary);
  Json::to_cbor(Json{journal, journal.nodes.size(), journal.found.size(), journal.operations.size()}, out);
  for (const DiskNode& node : journal.nodes) Json::to_cbor(Json(node), out);
  for (const auto* list : {&journal.found, &journal.operations}) {
    for (const FileOperation& operation : *list) Json::to_cbor(Json(operation), out);
  }
  if (!out.flush()) throw_errno("write", file.native());
}

Journal read_journal(const Path& file) {
  std::ifstream in(file, std::ios::binary);
  try {
    const auto next = [&] { return Json::from_cbor(in, false); };
    const Json header = next();
    Journal journal = header.at(0);
    journal.nodes.resize(header.at(1));
    journal.found.resize(header.at(2));
    journal.operations.resize(header.at(3));
    for (DiskNode& node : journal.nodes) next().get_to(node);
    for (auto* list : {&journal.found, &journal.operations}) {
      for (FileOperation& operation : *list) next().get_to(operation);
    }
    return journal;
  } catch (const Json::exception&) {
    throw Error("the journal of file operations is incomplete");
  }
}

}  // namespace derail
