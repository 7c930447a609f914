#include "derail/checkpoint/compare/compare.h"

#include "support/program.h"
#include "support/sandbox.h"

namespace derail::test {
namespace {

using ::testing::HasSubstr;

class Compare : public Sandbox {
 protected:
  Comparison of(const std::string& name, const std::string& expected, const std::string& actual,
                double tolerance = 0) const {
    return compare_paths(write("left/" + name, expected), write("right/" + name, actual), tolerance);
  }
};

TEST_F(Compare, JsonByValue) {
  EXPECT_EQ(of("x.json", R"({"a": [1.5], "b": 2})", R"({"b":2,"a":[1.50]})").result, Likeness::identical);
  EXPECT_EQ(of("x.json", R"({"a": [1.5]})", R"({"a": [1.5001]})").detail, "a[0] is 1.5001 instead of 1.5");
  EXPECT_EQ(of("x.json", "[1.5]", "[1.5001]", 1e-3).result, Likeness::close);
  EXPECT_EQ(of("x.json", "[NaN, -Infinity, 1.5]", "[NaN, -Infinity, 1.5001]", 1e-3).result, Likeness::close);
  for (const char* other : {"[1.6, 1000]", "[1.5, 1001]", "[1.5]", "[1.5, ", "{}"}) {
    EXPECT_EQ(of("x.json", "[1.5, 1000]", other, 1e-3).result, Likeness::different) << other;
  }
}

TEST_F(Compare, JsonWithZerosAfterItIsDamaged) {
  EXPECT_EQ(of("x.json", "[1]", "[1]" + std::string(3, '\0')).result, Likeness::different);
}

TEST_F(Compare, OtherFormatsByBytesAndNeverLoosely) {
  EXPECT_EQ(of("x.bin", "abc", "abc", 0.1).result, Likeness::identical);
  EXPECT_EQ(of("x.bin", "abc", "abcd").detail, "it differs from byte 3 on");
  EXPECT_EQ(of("x.bin", "abc", "abd", 0.1).result, Likeness::unknown);
}

TEST_F(Compare, FoldersByAllTheirFiles) {
  of("deep/same", "1", "1");
  EXPECT_EQ(compare_paths(folder() / "left", folder() / "right", 0).result, Likeness::identical);
  write("right/deep/more", "");
  EXPECT_EQ(compare_paths(folder() / "left", folder() / "right", 0).detail, "deep: more: it is extra");
  EXPECT_EQ(compare_paths(folder() / "right", folder() / "left", 0).detail, "deep: more: it is missing");
}

TEST_F(Compare, PicklesByValueWithoutRunningThem) {
  ASSERT_EQ(run({"python3", "-c", R"(
import os, pickle
class Trap:
    def __reduce__(self): return os.mkdir, ("ran",)
shared = [1.5, "text"]
for name, protocol, second in ("a", 4, shared), ("b", 4, list(shared)), ("c", 4, [1.25, "text"]), ("d", 2, shared), ("e", 2, list(shared)):
    loop = []
    loop.append(loop)
    pickle.dump({"x": shared, "y": second, "trap": Trap(), "loop": loop, "big": -2 ** 70, "set": {"p", "q"}}, open(name, "wb"), protocol)
)"},
                folder())
                .text,
            "");
  ASSERT_NE(read_file(folder() / "a"), read_file(folder() / "b"));
  EXPECT_EQ(compare_paths(folder() / "a", folder() / "b", 0).result, Likeness::identical);
  EXPECT_EQ(compare_paths(folder() / "d", folder() / "e", 0).result, Likeness::identical);
  EXPECT_EQ(compare_paths(folder() / "a", folder() / "c", 0).detail, "y[0] is 1.25 instead of 1.5");
  const std::string whole = read_file(folder() / "a");
  for (size_t size = 0; size < whole.size(); ++size)
    EXPECT_EQ(of("cut", whole, whole.substr(0, size)).result, Likeness::different);
  EXPECT_FALSE(is_present("ran") || is_present(folder() / "ran"));
}

TEST_F(Compare, PyTorchFilesByTheirTensors) {
  const Path samples = source_folder() / "tests/samples/torch";
  EXPECT_EQ(compare_paths(samples / "plain.pt", samples / "views.pt", 0).result, Likeness::identical);
  EXPECT_EQ(
      compare_paths(samples / "plain.pt", samples / "changed.pt", 0).detail,
      "1 of 6 values of model.weight differ, by up to 0.5 (relative 0.125); 1 of 2 under model differs");
  EXPECT_EQ(compare_paths(samples / "views.pt", samples / "changed.pt", 0.5).result, Likeness::close);
}

TEST_F(Compare, NamesInTheSpellingOfTheFirstReleaseAreStillIgnored) {
  const Path samples = source_folder() / "tests/samples/torch";
  for (const char* glob : {"model/weight", "model/*", "model.weight", "model.*", "weight"})
    EXPECT_EQ(compare_paths(samples / "plain.pt", samples / "changed.pt", {0, {glob}}).result,
              Likeness::identical)
        << glob;
  const Path left = write("a.json", R"({"run": {"time": [1]}, "step": 1})");
  const Path right = write("b.json", R"({"run": {"time": [2]}, "step": 1})");
  for (const char* glob : {"$.run.time", "run.time", "$.run.*"})
    EXPECT_EQ(compare_paths(left, right, {0, {glob}}).result, Likeness::identical) << glob;
  EXPECT_EQ(compare_paths(left, right, {0, {"$.time"}}).result, Likeness::different);
}

TEST_F(Compare, TensorFilesThatPythonWrote) {
  if (python_with_packages().empty()) GTEST_SKIP() << "no Python with numpy; ./dev test installs one";
  ASSERT_EQ(run({python_with_packages(), "-c", R"(
import numpy as np, safetensors.numpy as s
for name, change in ("a", 0), ("b", 0), ("c", 0.001):
    values = np.array([[1, np.nan], [0.25 + change, 4]], np.float16)
    np.save(name, values)
    np.savez_compressed(name, w=values, text=np.array(["x"]))
    s.save_file({"w": values, "n": np.arange(3)}, name + ".safetensors")
)"},
                folder())
                .text,
            "");
  for (const std::string extension : {".npy", ".npz", ".safetensors"}) {
    const auto with = [&](const char* name, double tolerance) {
      return compare_paths(folder() / ("a" + extension), folder() / (name + extension), tolerance);
    };
    EXPECT_EQ(with("b", 0).result, Likeness::identical);
    EXPECT_THAT(with("c", 0).detail, HasSubstr("1 of 4 values"));
    EXPECT_EQ(with("c", 0.01).result, Likeness::close);
    std::filesystem::resize_file(folder() / ("b" + extension), 100);
    EXPECT_EQ(with("b", 0.01).result, Likeness::different);
  }
}

}  // namespace
}  // namespace derail::test
