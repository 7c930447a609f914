#include "derail/testing/scenario_tests.h"

#include <gtest/gtest.h>

#include <cctype>

#include "derail/scenarios/file/scenario_file.h"
#include "derail/scenarios/host.h"
#include "derail/testing/calls.h"

namespace derail::testing {
namespace {

class BodyTest : public ::testing::Test {
 public:
  explicit BodyTest(std::function<void()> body) : body_(std::move(body)) {}
  void TestBody() override { body_(); }

 private:
  std::function<void()> body_;
};

void add_test(const std::string& suite, const std::string& name, const Path& file,
              const std::function<void()>& body) {
  ::testing::RegisterTest(suite.c_str(), name.c_str(), nullptr, nullptr, file.c_str(), 1,
                          [body] { return new BodyTest(body); });
}

}  // namespace

Result run_scenario_file(const Path& file) {
  HostedRun host(internal::derail_program(), internal::shared_descriptor());
  host.begin({.file = file});
  host.await_end({});
  return {host.result(), host.output(), {}, {}};
}

bool register_scenarios(const std::string& suite, const Path& folder) {
  if (internal::is_task_process()) return true;
  try {
    std::set<std::string> names;
    for (const Path& file : find_scenario_files(folder)) {
      std::string name =
          (file == folder ? file.filename() : file.lexically_relative(folder)).replace_extension();
      for (char& c : name) c = std::isalnum(static_cast<unsigned char>(c)) != 0 ? c : '_';
      while (!names.insert(name).second) name += '_';
      add_test(suite, name, file, [path = std::filesystem::absolute(file)] {
        const Result result = run_scenario_file(path);
        if (result.run().judgement.verdict() != Verdict::pass)
          ADD_FAILURE_AT(path.c_str(), 1) << result.describe();
      });
    }
  } catch (const InputError& error) {
    add_test(suite, "HasScenarios", folder,
             [message = std::string(error.what())] { ADD_FAILURE() << message; });
  }
  return true;
}

}  // namespace derail::testing
