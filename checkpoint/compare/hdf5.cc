// HDF5 files, which derail-hdf5 unpacks, and Keras's archives around one.
#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>

#include "derail/checkpoint/compare/zip.h"
#include "derail/core/json.h"

namespace derail {
namespace {

constexpr const char* helper = "derail-hdf5";
constexpr uint64_t piece_bytes = uint64_t{1} << 20;
constexpr uint64_t most_record_bytes = uint64_t{64} << 20;

ScopedFd nameless_file() {
  std::string name = std::filesystem::temp_directory_path() / "derail-XXXXXX";
  ScopedFd file(checked(mkostemp(name.data(), O_CLOEXEC), "create", name));
  unlink(name.c_str());
  return file;
}

void unpack(int from, int to) {
  Pipe errors = make_pipe();
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, from, STDIN_FILENO);
  posix_spawn_file_actions_adddup2(&actions, to, STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&actions, errors.writer.get(), STDERR_FILENO);
  std::string program =
      is_present(programs_folder() / helper) ? (programs_folder() / helper).native() : helper;
  const std::array<char*, 2> arguments = {program.data(), nullptr};
  pid_t pid = 0;
  const int failure = posix_spawnp(&pid, program.c_str(), &actions, nullptr, arguments.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  if (failure != 0) throw SystemError("run", helper, failure);
  errors.writer.reset();
  std::string message(1000, '\0');
  message.resize(
      std::max<ssize_t>(0, TEMP_FAILURE_RETRY(read(errors.reader.get(), message.data(), message.size()))));
  errors.reader.reset();
  int status = 0;
  TEMP_FAILURE_RETRY(waitpid(pid, &status, 0));
  if (status != 0) throw Error("as HDF5, " + (message.empty() ? "it is damaged" : message));
}

Contents read_hdf5_from(int file) {
  const auto records = std::make_shared<const ScopedFd>(nameless_file());
  unpack(file, records->get());
  Contents contents;
  uint64_t record_bytes = 0;
  for (uint64_t offset = 0;;) {
    std::string line;
    size_t end = std::string::npos;
    for (std::array<char, 4096> piece{}; end == std::string::npos;) {
      const size_t count =
          read_at(records->get(), piece, static_cast<off_t>(offset + line.size()), "a temporary file");
      if (count == 0) return contents;
      if (record_bytes + line.size() > most_record_bytes)
        throw Error("it has too many names or too much text");
      end = line.append(piece.data(), count).find('\n', line.size() - count);
    }
    const Json record = parse_json(std::string_view(line).substr(0, end));
    offset += end + 1;
    record_bytes += end;
    if (record.contains("text")) {
      contents[record.at("name")] = record.at("text").get<std::string>();
      continue;
    }
    const auto type = parse_element_type(record.at("type").get<std::string>());
    const Array array{type.value_or(ElementType::u8), record.at("shape"),
                      [records, offset] { return descriptor_reader(records, offset); }, !type};
    offset += byte_count(array.type, array.shape).value_or(0);
    contents[record.at("name")] = array;
  }
}

}  // namespace

Contents read_hdf5(const Path& file) { return read_hdf5_from(open_file(file, O_RDONLY).get()); }

Contents read_keras(const std::map<std::string, ZipMember>& members) {
  Contents contents;
  for (const auto& [name, member] : members) {
    if (name == "metadata.json") continue;  // The date, and the version of Keras.
    if (name == "config.json") {
      if (member.size > most_json_bytes) throw Error("its config.json is too large");
      for (auto& [key, value] : parse_json_contents(member.open()(member.size), "config")) {
        if (!key.ends_with(".shared_object_id")) contents[key] = std::move(value);  // An address in memory.
      }
    } else if (name.ends_with(".h5")) {
      const ScopedFd copy = nameless_file();
      const Reader read = member.open();
      for (uint64_t done = 0; done < member.size; done += piece_bytes)
        write_all(copy.get(), read(std::min(piece_bytes, member.size - done)), "a temporary file");
      for (auto& [key, value] : read_hdf5_from(copy.get()))
        contents[name == "model.weights.h5" ? key : std::string(name).append("/").append(key)] =
            std::move(value);
    } else {
      contents[name] = opaque(member);
    }
  }
  return contents;
}

}  // namespace derail
