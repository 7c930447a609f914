#include "derail/testing/scenario_tests.h"

#include <gtest/gtest.h>

#include <cctype>

#include "derail/scenarios/host/host.h"
#include "derail/scenarios/spec/matrix.h"
#include "derail/scenarios/spec/scenario_file.h"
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

Result run_request(const HostRequest& request) {
  HostedRun host(internal::derail_program(), internal::shared_descriptor());
  host.begin(request);
  host.await_end({});
  return {host.result(), host.output(), {}, {}};
}

// A file that cannot be read is one test, which says why when it runs.
std::vector<Variant> variants_of(const Path& file) {
  try {
    return expand_matrix(file, read_document(file));
  } catch (const InputError&) {
    return {{}};
  }
}

void run_variant(const Path& file, size_t index, const std::string& skipped_because) {
  if (!skipped_because.empty()) GTEST_SKIP() << skipped_because;
  const Result result = run_request({.file = file, .variant = index});
  if (result.run().judgement.verdict() != Verdict::pass) ADD_FAILURE_AT(file.c_str(), 1) << result.describe();
}

}  // namespace

Result run_scenario_file(const Path& file) { return run_request({.file = file}); }

bool register_scenarios(const std::string& suite, const Path& folder) {
  if (internal::is_task_process()) return true;
  try {
    std::set<std::string> names;
    for (const Path& file : find_scenario_files(folder)) {
      const Path stem =
          (file == folder ? file.filename() : file.lexically_relative(folder)).replace_extension();
      size_t index = 0;
      for (const Variant& variant : variants_of(file)) {
        std::string name = stem.native() + variant.label.substr(0, variant.label.size() - 1);
        for (char& c : name) c = std::isalnum(static_cast<unsigned char>(c)) != 0 ? c : '_';
        while (!names.insert(name).second) name += '_';
        add_test(
            suite, name, file,
            std::bind_front(run_variant, std::filesystem::absolute(file), index++, variant.skipped_because));
      }
    }
  } catch (const InputError& error) {
    add_test(suite, "HasScenarios", folder,
             [message = std::string(error.what())] { ADD_FAILURE() << message; });
  }
  return true;
}

}  // namespace derail::testing
