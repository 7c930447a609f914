#include <fmt/core.h>

#include "support/program.h"
#include "support/sandbox.h"

namespace derail::test {
namespace {

using ::testing::HasSubstr;

class Diff : public Sandbox {
 protected:
  void SetUp() override {
    if (python_with_packages().empty()) GTEST_SKIP() << "./dev test has not installed numpy and h5py";
  }

  void python(const std::string& code) const {
    const Finished finished =
        run({python_with_packages(), "-c", "import h5py, json, numpy as np, zipfile\n" + code}, folder());
    ASSERT_EQ(finished.status, 0) << finished.text;
  }

  Finished diff(const std::vector<std::string>& arguments) const {
    std::vector<std::string> command = {"derail", "checkpoint", "diff"};
    command.insert(command.end(), arguments.begin(), arguments.end());
    return run(command, folder());
  }
};

TEST_F(Diff, ComparesHdf5ByValue) {
  python(R"(
def make(name, bump=0.0, note='x', **options):
    big = np.arange(3 * 700 * 2000, dtype='f4').reshape(3, 700, 2000) / 1e7
    big[2, 699, 1999] += bump
    with h5py.File(name, 'w') as f:
        f.create_dataset('layer/kernel', data=big, **options)
        f['layer/half'], f['step'], f['names'] = np.ones(3, 'f2'), 7, ['a', 'b']
        f['flags'], f['soft'] = np.array([True]), h5py.SoftLink('/step')
        f['layer'].attrs['note'] = note
make('a.h5'); make('packed.h5', compression='gzip', dtype='>f4'); make('off.h5', 1e-4); make('noted.h5', note='y'))");
  EXPECT_EQ(diff({"a.h5", "packed.h5"}).text, "equal\n");
  const Finished off = diff({"a.h5", "off.h5"});
  EXPECT_EQ(off.status, 1);
  EXPECT_THAT(off.text, HasSubstr("1 of 4200000 values of layer.kernel differ"));
  EXPECT_EQ(diff({"--tolerance", "1e-3", "a.h5", "off.h5"}).status, 0);
  EXPECT_THAT(diff({"a.h5", "noted.h5"}).text, HasSubstr("layer.@note is 'y' instead of 'x'"));
  for (const char* glob : {"note", "layer/@note"})
    EXPECT_EQ(diff({"--ignore", glob, "a.h5", "noted.h5"}).status, 0);
}

TEST_F(Diff, LooksPastTheDateInAKerasFile) {
  python(R"(
for name, weight in [('a', 1.0), ('b', 1.0), ('c', 2.0)]:
    with h5py.File('w.h5', 'w') as f: f['layers/dense/vars/0'] = [weight]
    with zipfile.ZipFile(name + '.keras', 'w') as z:
        z.write('w.h5', 'model.weights.h5')
        z.writestr('metadata.json', json.dumps({'date_saved': name}))
        z.writestr('config.json', json.dumps({'dtype': {'shared_object_id': ord(name)}})))");
  EXPECT_EQ(diff({"a.keras", "b.keras"}).status, 0);
  EXPECT_THAT(diff({"a.keras", "c.keras"}).text, HasSubstr("values of layers.dense.vars.0 differ"));
}

TEST_F(Diff, NamesEveryTensorThatDiffersInAFolder) {
  python(R"(
import os
for name, value in [('a', 1), ('b', 2)]:
    os.mkdir(name); np.savez(name + '/w.npz', x=[value], same=[0], y=[value]); open(name + '/run.log', 'w').write(name))");
  EXPECT_EQ(diff({"--ignore", "*.log", "a", "b"}).text,
            "w.npz: 1 of 1 values of x differ, by up to 1 (relative 1)\n"
            "w.npz: 1 of 1 values of y differ, by up to 1 (relative 1)\nw.npz: 2 of 3 tensors differ\n");
  EXPECT_EQ(diff({"--ignore", "*.log", "--ignore", "?.npy", "a", "b"}).status, 0);
  EXPECT_EQ(diff({"--ignore", "*.log", "--ignore", "[xy]", "a", "b"}).status, 0);
  EXPECT_EQ(diff({"--ignore", "*", "a", "b"}).status, 3);
}

TEST_F(Diff, SeesAllOfSeveralZipFilesInARow) {
  python(R"(
for name, value in [('a', 1), ('b', 2)]:
    np.savez('1.npz', x=[value]); np.savez('2.npz', y=[0])
    open(name, 'wb').write(open('1.npz', 'rb').read() + open('2.npz', 'rb').read()))");
  EXPECT_EQ(diff({"a", "b"}).status, 1);
}

TEST_F(Diff, TellsHugeIntegersApart) {
  python(
      "for n in 1, 2: json.dump({'state': 2**100 + n, 'x': [-1.5e-300, float('-inf')]}, open(f'{n}.json', "
      "'w'))");
  EXPECT_THAT(diff({"1.json", "2.json"}).text, HasSubstr("state is"));
}

TEST_F(Diff, RefusesDamagedAndOversizedFiles) {
  python(R"(
with h5py.File('a.h5', 'w') as f: f['x'] = np.zeros(1000)
with h5py.File('huge.h5', 'w') as f: f.create_dataset('x', (10**7, 10**7), 'f4', chunks=(10, 10))
open('cut.h5', 'wb').write(open('a.h5', 'rb').read()[:3000])
np.savez('a.npz', x=[1]); open('cut.npz', 'wb').write(open('a.npz', 'rb').read()[:-30]))");
  for (const auto& [name, cause] : std::map<std::string, std::string>{{"cut.h5", "damaged"},
                                                                      {"huge.h5", "x is too large"},
                                                                      {"cut.npz", "not a whole zip"},
                                                                      {"none", "does not exist"}}) {
    const Finished finished = diff({"a.h5", name});
    EXPECT_EQ(finished.status, 2) << name;
    EXPECT_THAT(finished.text, ::testing::AllOf(HasSubstr(name), HasSubstr(cause)));
  }
}

}  // namespace
}  // namespace derail::test
