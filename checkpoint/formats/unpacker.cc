#include "derail/checkpoint/formats/unpacker.h"

#include <fcntl.h>
#include <unistd.h>

#include "derail/checkpoint/formats/msgpack.h"
#include "derail/checkpoint/formats/unpacker_protocol.h"
#include "derail/core/child_process.h"
#include "derail/core/text.h"

namespace derail::formats {
namespace {

constexpr const char* helper = "derail-unpack";

// `files` become the descriptors from 0 on.
ExitStatus spawn_and_wait(std::vector<std::string> arguments, const std::vector<ScopedFd>& files) {
  std::map<int, int> descriptors;
  for (const ScopedFd& file : files) descriptors.emplace(descriptors.size(), file.get());
  arguments.insert(arguments.begin(),
                   is_present(programs_folder() / helper) ? (programs_folder() / helper).native() : helper);
  const std::optional<ExitStatus> status = ChildProcess::spawn(std::move(arguments), descriptors).wait();
  if (!status) throw SystemError("wait for", helper, ECHILD);
  return *status;
}

[[noreturn]] void throw_failure(ExitStatus status, const Bytes& errors) {
  const std::string text(trim(errors.tail(500)));
  const std::string why = text.substr(text.rfind('\n') + 1);
  const auto exit = static_cast<UnpackerStatus>(status.signal == 0 ? status.code : -1);
  if (exit == UnpackerStatus::damaged) throw Damaged(why);
  if (exit == UnpackerStatus::too_large) throw TooLarge(why);
  throw Unsupported(why.empty() ? "the library that reads it has crashed, or has run out of time" : why);
}

Value bytes_value(const Value& fields, const Bytes& input, const Bytes& output) {
  const Bytes bytes =
      (fields.at(0).is("True") ? input : output).slice(fields.at(1).as_integer(), fields.at(2).as_integer());
  if (fields.entries.size() == 3) return blob_value(bytes);
  const std::string& name = fields.at(3).as_text();
  const auto width = static_cast<size_t>(fields.at(4).as_integer());
  const Dtype dtype =
      name == "void" ? void_dtype(width) : find_dtype(name).value_or(opaque_dtype(name, width));
  return array_value(dense_array(dtype, fields.at(5).as_shape(), bytes));
}

}  // namespace

Value run_unpacker(std::vector<std::string> arguments, const std::vector<Bytes>& inputs,
                   ReadContext& context) {
  std::vector<ScopedFd> files;
  for (const Bytes& input : inputs) {
    files.push_back(input.as_file());
    lseek(files.back().get(), 0, SEEK_SET);
    while (files.size() <= STDERR_FILENO) files.push_back(temporary_file());
  }
  arguments.insert(arguments.begin(), std::to_string(context.unpacked_left()));
  const ExitStatus status = spawn_and_wait(std::move(arguments), files);
  if (!status.succeeded()) throw_failure(status, Bytes::of_file(std::move(files[STDERR_FILENO])));

  const Bytes output = Bytes::of_file(std::move(files[STDOUT_FILENO]));
  context.spend_unpacked(output.size());
  const Bytes before_offset = output.slice(0, output.size() - 8);
  const auto read_extension = [&](int8_t type, const Bytes& data, TreeBuilder& builder) {
    using enum UnpackerExtension;
    const auto kind = static_cast<UnpackerExtension>(type);
    if (kind == bytes) return builder.add(bytes_value(parse_msgpack(data, context), inputs[0], output));
    std::string text = data.all(context.memory_left());
    if (kind == unknown) return builder.add(unknown_value(std::move(text)));
    builder.add_key({kind == attribute ? Key::Kind::attribute
                     : kind == detail  ? Key::Kind::detail
                                       : Key::Kind::content,
                     std::move(text)});
  };
  Value document = parse_msgpack(before_offset.from(output.little_endian(before_offset.size(), 8)), context,
                                 read_extension);
  // A database may have grown by its log.
  const uint64_t explained = std::min<uint64_t>(document.at(1).as_integer(), inputs[0].size());
  context.leave_unexplained("bytes after its end", inputs[0].from(explained));
  return std::move(document.entries[0].value);
}

}  // namespace derail::formats
