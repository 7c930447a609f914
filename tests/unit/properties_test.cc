// What has to hold for any input. The seed is fixed, and RC_PARAMS="seed=N max_success=N" tries others.
#include <fcntl.h>
#include <fmt/core.h>
#include <rapidcheck.h>

#include <clocale>
#include <cstdlib>
#include <cwchar>

#include "derail/checkpoint/compare/compare.h"
#include "derail/checkpoint/layout.h"
#include "derail/checkpoint/store.h"
#include "derail/core/descriptor.h"
#include "derail/core/history_format.h"
#include "derail/core/text.h"
#include "derail/scenarios/spec/scenario_file.h"
#include "derail/scenarios/spec/writer.h"
#include "support/sandbox.h"

namespace derail::test {
namespace {

using namespace std::chrono_literals;

// Everything is drawn through these two, since each type of generator costs seconds to compile.
int64_t below(int64_t end) { return *rc::gen::resize(rc::kNominalSize, rc::gen::inRange<int64_t>(0, end)); }
int64_t any_integer() { return *rc::gen::arbitrary<int64_t>(); }

bool any_flag() { return below(2) == 1; }

std::string any_bytes(size_t count) {
  std::string bytes;
  while (bytes.size() < count) bytes += static_cast<char>(below(256));
  return bytes;
}

std::string any_of(const std::vector<std::string>& choices) { return choices[below(std::ssize(choices))]; }

// Valid UTF-8, rich in what means something to JSON, YAML or a terminal.
std::string any_text() {
  static const std::vector<std::string> pieces = {
      "a",  "Z",    "7",    " ",    "\t",     "\n",     "\r",     "\"",         "'",     "\\",
      ":",  "#",    "-",    ",",    "[",      "]",      "{",      "}",          "&",     "*",
      "!",  "|",    ">",    "%",    "@",      "`",      "?",      "~",          ": ",    " #",
      "<<", "null", "\x1b", "\x7f", "\u00e9", "\u0085", "\u2028", "\U0001F600", "\uFEFF"};
  std::string text;
  for (int64_t count = below(6); count > 0; --count) text += any_of(pieces);
  return text;
}

Event any_event() {
  const Attempt who{any_text(), static_cast<int>(below(INT32_MAX))};
  const Frame frame{.function = any_text(), .line = 7, .offset = static_cast<uint64_t>(any_integer())};
  const auto step = any_flag() ? std::optional(any_integer() / 4) : std::nullopt;
  const std::vector<EventData> choices = {
      StepReported{who, any_integer() / 4, step, {{any_text(), any_text()}}},
      FaultFired{.fault = -1, .who = who, .effect = static_cast<Effect>(below(8)), .step = step},
      Crashed{who, 11, UINT64_MAX, any_text(), step, {.threads = {{.frames = {frame}}}}},
      TaskExited{who, {0, 9}, 1s, {any_text()}, Exception{any_text(), {frame}, any_flag()}},
      Compared{any_text(), static_cast<Likeness>(below(4))},
      JobEnded{static_cast<Outcome>(below(5)), any_flag()}};
  return {Duration(below(int64_t{1} << 50)), choices[below(std::ssize(choices))]};
}

struct Tensor {
  std::string name;
  ElementType type = ElementType::u8;
  Shape shape;
  std::string bytes;
};

std::vector<Tensor> any_tensors() {
  std::vector<Tensor> tensors(1 + below(4));
  for (int number = 0; Tensor & tensor : tensors) {
    tensor = {any_text() + "/" + std::to_string(number++), static_cast<ElementType>(below(13))};
    for (int64_t axes = below(3); axes > 0; --axes) tensor.shape.push_back(below(4));
    tensor.bytes = any_bytes(*byte_count(tensor.type, tensor.shape));
  }
  return tensors;
}

std::string as_safetensors(const std::vector<Tensor>& tensors) {
  std::vector<TensorView> views;
  for (const Tensor& tensor : tensors)
    views.push_back({tensor.name, tensor.type, tensor.shape, tensor.bytes});
  std::string bytes;
  write_safetensors(views, [&](std::string_view piece) { bytes += piece; });
  return bytes;
}

State state_of(std::vector<Tensor>& tensors) {
  State state("model");
  for (Tensor& tensor : tensors) state.add(tensor.name, tensor.type, tensor.shape, tensor.bytes);
  return state;
}

class Property : public Sandbox {
 protected:
  static void check(const std::function<void()>& property) {
    setenv("RC_PARAMS", "seed=1", 0);
    EXPECT_TRUE(rc::check([&] { property(); }));
  }
};

TEST_F(Property, PrintableTextIsUnicodeWithoutControlCharacters) {
  ASSERT_NE(std::setlocale(LC_CTYPE, "C.UTF-8"), nullptr);
  check([] {
    const std::string line = printable(any_text() + any_bytes(below(8)) + any_text() + any_bytes(below(8)));
    std::wstring characters(line.size(), L'\0');
    const size_t count = std::mbstowcs(characters.data(), line.c_str(), characters.size());
    RC_ASSERT(count <= line.size() && line.find('\0') == std::string::npos);
    for (const wchar_t character : characters.substr(0, count))
      RC_ASSERT(character == '\t' || (character >= 0x20 && character < 0x7F) || character >= 0xA0);
    RC_ASSERT(printable(line) == line);
  });
}

TEST_F(Property, ADurationIsTheSumOfItsParts) {
  check([] {
    const std::chrono::hours hours(below(100));
    const std::chrono::minutes minutes(below(1000));
    const std::chrono::milliseconds rest(below(100'000));
    const auto read = parse_duration(fmt::format("{}h{}m{}ms", hours.count(), minutes.count(), rest.count()));
    RC_ASSERT(read.value_or(-1ns).count() == Duration(hours + minutes + rest).count());
  });
}

TEST_F(Property, AnEventComesBackFromItsLine) {
  check([] {
    const Event event = any_event();
    const std::string line = encode(event);
    RC_ASSERT(line.find('\n') == line.size() - 1);
    const Event read = decode_event(line);
    RC_ASSERT(read.time.count() == event.time.count() && read.data.index() == event.data.index());
    RC_ASSERT(encode(read) == line);
    if (const auto* step = std::get_if<StepReported>(&event.data)) {
      const auto& other = std::get<StepReported>(read.data);
      RC_ASSERT((other.who == step->who && other.step == step->step && other.epoch == step->epoch &&
                 other.values == step->values));
    }
  });
}

TEST_F(Property, AHistoryCutAtAnyByteOpensWithItsWholeLines) {
  check([&] {
    std::string whole = history_header();
    for (int64_t count = below(4); count > 0; --count) whole += encode(any_event());
    const std::string cut = whole.substr(0, below(std::ssize(whole) + 1));
    std::string read = history_header();
    for (const Event& event : read_history(write("history", cut)).events) read += encode(event);
    RC_ASSERT(read == whole.substr(0, std::max(cut.rfind('\n') + 1, history_header().size())));
  });
}

TEST_F(Property, AScenarioComesBackFromItsFile) {
  check([&] {
    Scenario scenario{"n" + any_text()};
    Job& job = scenario.job;
    job.source = folder();
    job.roles = {{"worker", static_cast<int>(1 + below(8)), {"sh", any_text(), any_text()}}};
    job.environment["V" + any_text()] = any_text();
    job.seed = below(INT64_MAX);
    job.grace = std::chrono::microseconds(below(100'000'000));
    job.faults = {{.kind = any_of({"kill", "segfault", "hang"}), .when = {.step = below(INT64_MAX)}},
                  {.kind = "slow", .when = {.point = "p" + any_text()}, .by = 1ms * below(5000)}};
    const std::string text = derail::write_scenario(scenario, any_text());
    RC_LOG() << text;
    const Scenario first = read_scenario(write("case.yaml", text));
    for (const Scenario& read : {first, read_scenario(write("replay.yaml", first.replay))}) {
      RC_ASSERT(read.name == scenario.name);
      RC_ASSERT(read.job.roles.at(0).command == job.roles[0].command);
      RC_ASSERT((read.job.environment == job.environment && read.job.seed == job.seed));
      RC_ASSERT(read.job.grace.count() == job.grace.count());
      RC_ASSERT(derail::write_scenario(read, "") == derail::write_scenario(scenario, ""));
    }
  });
}

TEST_F(Property, TensorsComeBackFromSafetensors) {
  check([&] {
    const std::vector<Tensor> tensors = any_tensors();
    const std::string bytes = as_safetensors(tensors);
    const auto index = read_safetensors_index(open_file(write("a", bytes), O_RDONLY).get(), "a");
    RC_ASSERT(index.size() == tensors.size());
    for (const Tensor& tensor : tensors) {
      const StoredTensor& stored = index.at(tensor.name);
      RC_ASSERT(describe(stored.type, stored.shape) == describe(tensor.type, tensor.shape));
      RC_ASSERT(bytes.substr(stored.offset, stored.bytes) == tensor.bytes);
      RC_ASSERT(stored.offset % size_of(stored.type) == 0U);
    }
    const ScopedFd cut = open_file(write("b", bytes.substr(0, below(std::ssize(bytes)))), O_RDONLY);
    RC_ASSERT_THROWS_AS(read_safetensors_index(cut.get(), "b"), Error);
  });
}

TEST_F(Property, ComparingTensorsIgnoresTheirOrderAndSeesAnyChangedValue) {
  check([&] {
    std::vector<Tensor> tensors = any_tensors();
    const Path expected = write("a.safetensors", as_safetensors(tensors));
    const auto likeness = [&] {
      return compare_paths(expected, write("b.safetensors", as_safetensors(tensors)), 0).result;
    };
    std::reverse(tensors.begin(), tensors.end());
    RC_ASSERT((likeness() == Likeness::identical));
    // All NaNs are equal. With this bit of its last byte clear, no number is one.
    Tensor& tensor = tensors[0];
    RC_PRE(!tensor.bytes.empty());
    const size_t width = size_of(tensor.type);
    char* value = &tensor.bytes[below(std::ssize(tensor.bytes)) / width * width];
    const std::string before(value, width);
    value[below(static_cast<int64_t>(width))] ^= static_cast<char>(1 << below(8));
    value[width - 1] &= ~0x40;
    RC_PRE(std::string(value, width) != before);
    RC_ASSERT((likeness() == Likeness::different));
  });
}

TEST_F(Property, ComparingJsonIgnoresItsLayoutAndSeesAnyChangedValue) {
  check([&] {
    const auto any_value = [] {
      return any_of({std::to_string(any_integer()), fmt::format("{}.5", below(1000)),
                     fmt::format("\"{}\"", below(9)), "1" + std::string(25, '0') + std::to_string(below(10)),
                     "null", "true", "NaN", "[]", "{}"});
    };
    const std::string first = any_value();
    const std::string second = any_value();
    const std::string other = any_value();
    const Path expected = write("a.json", fmt::format(R"({{"a.b":{},"a":{{"b":[0,{}]}}}})", first, second));
    const Path actual = write("b.json", fmt::format(R"({{"a": {{"b": [0, {}]}}, "a.b": {}}})", other, first));
    RC_ASSERT((compare_paths(expected, actual, 0).result ==
               (other == second ? Likeness::identical : Likeness::different)));
  });
}

TEST_F(Property, AStoreGivesBackWhatWasSavedOrSaysThatItIsDamaged) {
  check([&] {
    const Path store = folder() / "store";
    remove_tree(store);
    std::vector<Tensor> tensors = any_tensors();
    const std::string saved = as_safetensors(tensors);
    const int64_t step = below(INT64_MAX);
    const State state = state_of(tensors);
    CheckpointStore(store).save(step, state);
    const auto restores = [&] {
      for (Tensor& tensor : tensors) std::fill(tensor.bytes.begin(), tensor.bytes.end(), 0);
      return CheckpointStore(store).restore(state) == step && as_safetensors(tensors) == saved;
    };
    RC_ASSERT(restores());

    const Path file = checkpoint_folder(store, step) / any_of({"manifest.json", "rank-0.safetensors"});
    std::string bytes = read_file(file);
    bytes[below(std::ssize(bytes))] ^= static_cast<char>(1 << below(8));
    write_file(file, bytes);
    RC_ASSERT_THROWS_AS(restores(), DamagedCheckpoint);
  });
}

}  // namespace
}  // namespace derail::test
