// The limits in docs/limits.md. Most of these inputs are small, and would otherwise take gigabytes or hours.
#include <fmt/core.h>
#include <sys/resource.h>
#include <unistd.h>

#include "derail/checkpoint/formats/document.h"
#include "derail/checkpoint/layout.h"
#include "derail/core/history_format.h"
#include "derail/scenarios/report/merge.h"
#include "derail/scenarios/spec/scenario_file.h"
#include "support/program.h"
#include "support/sandbox.h"
#include "support/sanitizers.h"

namespace derail::test {
namespace {

using namespace std::string_literals;
using ::testing::ExitedWithCode;
using ::testing::HasSubstr;

constexpr size_t mebibyte = size_t{1} << 20;

std::string times(size_t count, const std::string& text) {
  std::string all = text;
  while (all.size() < count * text.size()) all += all;
  all.resize(count * text.size());
  return all;
}

// The pattern with each number below `count`.
std::string numbered(int count, const char* pattern) {
  std::string all;
  for (int number = 0; number < count; ++number) all += fmt::format(fmt::runtime(pattern), number);
  return all;
}

template <typename Number>
std::string bytes_of(Number number) {
  return {reinterpret_cast<const char*>(&number), sizeof(number)};
}

[[noreturn]] void read_under_cap(const std::function<void()>& read) {
  const rlimit memory{1024 * mebibyte, 1024 * mebibyte};
  if (!is_sanitized) setrlimit(RLIMIT_AS, &memory);  // A sanitizer has reserved terabytes by now.
  alarm(240);
  try {
    read();
    std::fputs("accepted", stderr);
  } catch (const Error& error) {
    std::fputs(error.what(), stderr);
  }
  _exit(0);
}

class Limits : public Sandbox {
 protected:
  static void expect_answer(const std::string& answer, const std::function<void()>& read) {
    EXPECT_EXIT(read_under_cap(read), ExitedWithCode(0), HasSubstr(answer));
  }

  void expect_of_scenario(const std::string& answer, const std::string& rest) const {
    const Path file = write("case.yaml", "roles: {worker: {command: [sh], count: 4096}}\n" + rest);
    expect_answer(answer, [&] { read_scenarios(file); });
  }

  static void expect_of_output(const std::string& answer, const Path& file) {
    expect_answer(answer, [&] {
      const formats::Document document = formats::read_document(file);
      if (document.problem > formats::Document::Problem::foreign) throw Error(document.why);
    });
  }

  // The rest is a hole, which reads as zeros.
  Path write_sparse(const Path& name, const std::string& start, size_t size) const {
    Path file = write(name, start);
    std::filesystem::resize_file(file, size);
    return file;
  }

  // `code` adds members to the zip file `z`.
  Path write_zip(const std::string& code) const {
    const Finished finished =
        run({"python3", "-c",
             "import copy, struct, zipfile\nz = zipfile.ZipFile('a.zip', 'w', zipfile.ZIP_DEFLATED)\n" +
                 code + "\nz.close()"},
            folder());
    EXPECT_EQ(finished.text, "");
    return folder() / "a.zip";
  }
};

TEST_F(Limits, OfAScenarioFile) {
  expect_answer("larger than 1048576 bytes", [] { read_scenarios("/dev/zero"); });
  expect_of_scenario("nested more than 32", "env: " + times(500'000, "["));
  expect_of_scenario("larger than 4 MiB",
                     "x-a: &a [" + times(1000, "'',") + "]\nx-b: [" + times(1000, "*a,") + "]");
  expect_of_scenario("at most 1000 faults",
                     "faults:\n" + times(1001, "- {do: kill, target: all, when: {step: 1}}\n"));
  expect_of_scenario("at most 64 of these", "then: [" + times(65, "'true',") + "]");
  expect_of_scenario("expected a duration", "timeout: 8761h");
  expect_of_scenario("from 1 to 4096", "then: {roles: {a: {command: [sh], count: 4097}}}");
}

TEST_F(Limits, OfAMatrix) {
  const std::string matrix = "name: $matrix.n\nmatrix: {n: [" + numbered(1024, "{},") + "]}\n";
  const std::string large = times(900'000, "a");
  expect_of_scenario("at most 1024 variants", "matrix: {" + numbered(11, "a{}: [x, y],") + "}");
  expect_of_scenario("at most 64 axes", "matrix: {" + numbered(20'000, "a{}: [x],") + "}");
  for (const std::string& rest : {"description: " + large, "description: [" + times(100'000, "[],") + "]",
                                  "env:\n  ? " + large + "\n  : b", "skip: {because: " + large + "}"})
    expect_of_scenario("with its matrix expanded, this is larger than 64 MiB", matrix + rest);
  expect_of_scenario("larger than 64 MiB", "env: {A: $matrix.a$matrix.b}\nmatrix:\n  a: [" +
                                               numbered(1024, "{},") + "]\n  b:\n    ? " + large +
                                               "\n    : c");
}

TEST_F(Limits, OfPathsForEachRank) {
  expect_of_scenario("at most 4095 bytes", "checkpoints: a{rank}" + times(900'000, "a"));
  expect_of_scenario("larger than 4 MiB", "checkpoints: [" + times(50'000, "'a{rank}',") + "]");
  expect_of_scenario("each variant, this is larger than 64 MiB",
                     "name: $matrix.n\nmatrix: {n: [" + numbered(1024, "{},") + "]}\n" +
                         "expect: {files: {present: '" + times(900, "a") + "{rank}'}}");
}

TEST_F(Limits, OfAHistory) {
  const auto expect_of_line = [&](const std::string& answer, const std::string& line) {
    expect_answer(":2: " + answer,
                  [file = write("history", history_header() + line + "\n")] { read_history(file); });
  };
  expect_answer(":1: the line is longer than 64 MiB", [] { read_history("/dev/zero"); });
  expect_of_line("JSON is nested more than 200", times(1'000'000, "["));
  expect_of_line("JSON holds more than 4000000",
                 R"({"event":"call-reached","time":0,"frames":[)" + times(10'000'000, "{},") + "{}]}");
  expect_of_line("a time is more than ten years", R"({"event":"saved","time":-9223372036854775808})");
  expect_of_line("[json.exception.type_error.302]", R"({"event":"job-ended","time":1e300})");
}

TEST_F(Limits, OfAReport) {
  const Path file = write_sparse("report.json", "", 2048 * mebibyte);
  expect_answer("larger than 1073741824 bytes", [&] { merge_reports({file.parent_path()}, "."); });
}

TEST_F(Limits, OfAManifest) {
  write_sparse("manifest.json", "", 2048 * mebibyte);
  expect_answer("larger than 16777216 bytes", [&] { read_manifest(folder()); });
  write("manifest.json", "[" + times(5'000'000, "{},"));
  expect_answer("more than 4000000 keys and values", [&] { read_manifest(folder()); });
}

TEST_F(Limits, OfTensorHeaders) {
  expect_of_output("its header does not fit",
                   write_sparse("a.safetensors", bytes_of<uint64_t>(2000 * mebibyte), 2048 * mebibyte));
  const std::string header = R"({"__metadata__":[)" + times(30'000'000, "{},") + "0]}";
  expect_of_output("more than 256 MiB", write("b.safetensors", bytes_of(header.size()) + header));
  expect_of_output(
      "its header is too long",
      write_sparse("a.npy", "\x93NUMPY\x02\x00"s + bytes_of<uint32_t>(2000 * mebibyte), 2048 * mebibyte));
  const std::string shape = "{'descr': '|u1', 'fortran_order': False, 'shape': (" + times(65, "1,") + ")}";
  expect_of_output("too many dimensions",
                   write("b.npy", "\x93NUMPY\x01\x00"s + bytes_of<uint16_t>(shape.size()) + shape + "x"));
}

TEST_F(Limits, OfJsonOutputs) {
  expect_of_output("larger than 67108864 bytes", write_sparse("a.json", "", 2048 * mebibyte));
  expect_of_output("nested more than 200", write("a.json", times(1'000'000, "[")));
  expect_of_output("more than 256 MiB",
                   write("a.json", "{\"" + times(mebibyte, "a") + "\":[" + times(100'000, "0,") + "0]}"));
  expect_of_output("accepted", write("a.json", "[" + times(500'000, "{},") + R"("\"[[", "\\"])"));
}

TEST_F(Limits, OfPickles) {
  const std::string start = "\x80\x04";
  const std::string get = "h\x00"s;
  const std::string put = "q\x00"s;
  expect_of_output("too deeply nested", write("a", start + ")" + times(1'000'000, "\x85") + "."));
  expect_of_output("too many objects", write("a", start + times(3'000'000, "(")));
  expect_of_output("an integer of more than 1 MiB",
                   write_sparse("a", start + "\x8b" + bytes_of<uint32_t>(60 * mebibyte), 61 * mebibyte));
  const std::string text = "X" + bytes_of<uint32_t>(60'000) + times(60'000, "a") + put;
  const auto expect_too_large = [&](const std::string& bomb) {
    expect_of_output("more than 256 MiB", write("a", start + bomb + "."));
  };
  // Each pair holds the last one twice. Then calls, names, and a set to be sorted.
  expect_too_large(")" + put + times(100, get + "\x86" + put));
  expect_too_large("(" + times(1000, "N") + "t" + put + "(" + times(500'000, get + get + "R") + "l\x86");
  expect_of_output("a name of more than 1000 bytes", write("a", start + text + get + "\x93."));
  expect_too_large(text + "(" + times(1'000'000, get) + "\x91\x86");
}

TEST_F(Limits, OfZipFiles) {
  const std::string claims = "claim more than it can hold";
  expect_of_output(claims, write_zip("z.writestr('a', 'x'); z.filelist[0].file_size = 2 ** 62"));
  expect_of_output("more than 256 MiB", write_zip(R"(
z.writestr('a', '')
for number in range(400000): z.filelist.append(z.filelist[0]))"));
  expect_of_output("larger than 67108864 bytes", write_zip("z.writestr('config.json', bytes(65 << 20))"));
  expect_of_output("more than 8 deep", write_zip(R"(
import gzip
inner = b''
for level in range(20): inner = gzip.compress(inner)
z.writestr('a', inner))"));
  expect_of_output("unpack to more than 1100 times its size", write_zip(R"(
import io
inner = io.BytesIO()
with zipfile.ZipFile(inner, 'w', zipfile.ZIP_DEFLATED) as zeros: zeros.writestr('a', bytes(50 << 20))
for number in range(30): z.writestr(str(number), inner.getvalue()))"));
}

TEST_F(Limits, OfYaml) {
  std::string laughs = "a0: &a0 [x, x]\n";
  for (int level = 1; level < 50; ++level)
    laughs += fmt::format("a{0}: &a{0} [*a{1}, *a{1}]\n", level, level - 1);
  expect_of_output("more than 256 MiB", write("a.yaml", laughs));
  expect_of_output("nested more than 200", write("a.yaml", times(300, "[") + times(300, "]")));
  expect_of_output("accepted", write("a.yaml", ","));
}

TEST_F(Limits, OfPyTorchTensors) {
  const auto with = [&](const std::string& shape, const std::string& strides, int copies) {
    return write_zip(fmt::format(R"(
storage = b'(\x8c\x07storagectorch\nByteStorage\n\x8c\x010NK\x01tQ'
tensor = b'ctorch._utils\n_rebuild_tensor_v2\n(' + storage + b'K\x00' + {} + {} + b'tRq\x00'
z.writestr('a/data.pkl', b'\x80\x02(' + tensor + b'h\x00' * {} + b't.')
z.writestr('a/data/0', 'x'); z.writestr('a/version', '3'))",
                                 shape, strides, copies));
  };
  const std::string large = R"(b'J' + struct.pack('i', 60 << 20) + b'\x85')";
  const std::string zero = R"(b'K\x00\x85')";
  const std::string ones = R"(b'(' + b'K\x01' * 100000 + b't')";
  expect_of_output("accepted", with(large, zero, 0));
  expect_of_output("more than 1100 times as large", with(large, zero, 10'000));
  expect_of_output("too many dimensions", with(ones, ones, 10'000));
}

TEST_F(Limits, AFileThatCouldNotBeReadBackIsNotWritten) {
  std::vector<TensorView> tensors = {{times(100'000'000, "a"), ElementType::u8, {0}}};
  EXPECT_THROW(write_safetensors(tensors, [](std::string_view) { ADD_FAILURE(); }), Error);
  tensors = {{"a", ElementType::u8, Shape(4'000'000, 0)}};
  EXPECT_THROW(write_safetensors(tensors, [](std::string_view) { ADD_FAILURE(); }), Error);
}

}  // namespace
}  // namespace derail::test
