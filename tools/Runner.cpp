//===- Runner.cpp - Run a model on a file of numbers ----------------------===//

#include "Runner.h"

#include "rptq/Runtime/Errors.h"
#include "rptq/Runtime/Handles.h"

#include <getopt.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <fstream>
#include <functional>
#include <optional>
#include <print>
#include <ranges>
#include <sstream>

using namespace rptq_runtime;

static constexpr const char *kUsage = R"( MODEL --input FILE [options]

Runs a model on a text file of token ids, or of floats that fill whole rows, and
prints a row of output for each row of input.

  --expect FILE    Compare the output with FILE instead of printing it
  --tolerance X    The largest difference allowed (default 0)
  --step N         Feed the input N rows at a time
  --generate N     Print N more token ids instead, each the likeliest
  --threads N      For a compiled model (default: each usable CPU)

With --bench in place of --input, times a compiled model as `rptq bench` does,
by --prompt N, --generate N, --depth N, --batch N and --profile, and prints JSON.
)";

namespace {
struct Options {
  std::string model;
  std::string input;
  std::string expected;
  float tolerance = 0;
  int64_t step = 0;
  bool benches = false;
  bool profiles = false;
  rptq_load load = {.prompt = 512, .generate = 0, .depth = 0, .batch = 1};
  int32_t threads = 0;
};
} // namespace

template <typename T>
static T parseNumber(const std::string &word, const std::string &source) {
  T number = 0;
  std::istringstream stream(word);
  if (!(stream >> number) || !stream.eof())
    fail("{}: '{}' is not {}", source, word,
         std::is_integral_v<T> ? "an integer" : "a number");
  return number;
}

template <typename T>
static std::vector<T> readNumbers(const std::string &path) {
  std::ifstream file(path);
  if (!file)
    fail("cannot read {}: {}", path, std::strerror(errno));
  std::vector<T> numbers;
  for (std::string word; file >> word;)
    numbers.push_back(parseNumber<T>(word, path));
  return numbers;
}

/// Nothing if the user asked for help.
static std::optional<Options> parseOptions(int argc, char **argv) {
  Options options;
  std::optional<int64_t> generate;
  bool helps = false;
  auto into = []<typename T>(T &field) {
    return [&field](const std::string &flag) {
      if constexpr (std::is_arithmetic_v<T>)
        field = parseNumber<T>(optarg, flag);
      else
        field = optarg;
    };
  };
  struct Flag {
    const char *name;
    std::function<void(const std::string &flag)> set;
    int takes = required_argument;
  };
  std::vector<Flag> flags = {
      {"input", into(options.input)},
      {"expect", into(options.expected)},
      {"tolerance", into(options.tolerance)},
      {"step", into(options.step)},
      {"generate",
       [&](const std::string &flag) { into(generate.emplace())(flag); }},
      {"threads", into(options.threads)},
      {"prompt", into(options.load.prompt)},
      {"depth", into(options.load.depth)},
      {"batch", into(options.load.batch)},
      {"bench", [&](const std::string &) { options.benches = true; },
       no_argument},
      {"profile", [&](const std::string &) { options.profiles = true; },
       no_argument},
      {"help", [&](const std::string &) { helps = true; }, no_argument}};

  std::vector<option> table(flags.size() + 1);
  std::ranges::transform(flags, table.begin(), [](const Flag &flag) {
    return option{flag.name, flag.takes, nullptr, 0};
  });
  opterr = 0;
  int index = 0;
  for (int found = 0;
       (found = getopt_long(argc, argv, "", table.data(), &index)) != -1;) {
    if (found != 0)
      fail("bad option '{}'; see --help", argv[optind - 1]);
    flags[index].set(std::string("--") + flags[index].name);
  }
  if (helps)
    return std::nullopt;
  if (optind + 1 != argc || options.input.empty() != options.benches)
    fail("expected a model, and --input or --bench; see --help");
  options.model = argv[optind];
  options.load.generate = generate.value_or(options.benches ? 128 : 0);
  return options;
}

static void compare(const std::vector<float> &actual, int64_t width,
                    const Options &options) {
  std::vector<float> expected = readNumbers<float>(options.expected);
  if (expected.size() != actual.size())
    fail("{} has {} numbers, but the output has {}", options.expected,
         expected.size(), actual.size());
  float largest = 0;
  for (int64_t i = 0; i < std::ssize(actual); ++i) {
    float difference = std::abs(actual[i] - expected[i]);
    if (std::isnan(difference) || difference > options.tolerance)
      fail("row {}, column {} is {}, but {} was expected", i / width, i % width,
           actual[i], expected[i]);
    largest = std::max(largest, difference);
  }
  std::println("{} numbers agree; the largest difference is {}", actual.size(),
               largest);
}

static void generate(rptq_model *model, rptq_request request, int64_t count) {
  auto sampler =
      check(openHandle<rptq_sampler>(rptq_sampler_open, 0.0F, 1.0F, 0));
  std::vector<float> logits(rptq_model_shape(model).output_width);
  int32_t token = 0;
  request.wanted = 1;
  for (int64_t i = 0; i < count; ++i) {
    check(rptq_forward(model, &request, 1, logits.data()));
    check(
        rptq_sample(sampler.get(), logits.data(), std::ssize(logits), &token));
    std::print("{}{}", token, i + 1 < count ? ' ' : '\n');
    std::fflush(stdout);
    request = {request.sequence, &token, 1, 1};
  }
}

static void run(rptq_model *model, const Options &options) {
  rptq_shape shape = rptq_model_shape(model);
  auto sequence = check(openHandle<rptq_sequence>(rptq_sequence_open, model));

  std::vector<int32_t> tokens;
  std::vector<float> floats;
  rptq_request request = {sequence.get(), nullptr, 0, 0};
  if (shape.input_width == 0) {
    tokens = readNumbers<int32_t>(options.input);
    request.input = tokens.data();
    request.rows = std::ssize(tokens);
  } else {
    if (options.load.generate > 0)
      fail("--generate needs a model that takes tokens");
    floats = readNumbers<float>(options.input);
    if (floats.size() % shape.input_width != 0)
      fail("{} has {} numbers, which do not fill rows of {}", options.input,
           floats.size(), shape.input_width);
    request.input = floats.data();
    request.rows = std::ssize(floats) / shape.input_width;
  }
  if (options.load.generate > 0) {
    generate(model, request, options.load.generate);
    return;
  }

  std::vector<float> output(std::min(request.rows, shape.context_length) *
                            shape.output_width);
  int64_t rows = request.rows;
  int64_t rowBytes = 4 * std::max<int64_t>(shape.input_width, 1);
  int64_t done = 0;
  do {
    request.rows = request.wanted =
        options.step > 0 ? std::min(options.step, rows - done) : rows;
    check(rptq_forward(model, &request, 1,
                       output.data() + done * shape.output_width));
    request.input =
        static_cast<const char *>(request.input) + request.rows * rowBytes;
    done += request.rows;
  } while (done < rows);
  if (!options.expected.empty()) {
    compare(output, shape.output_width, options);
    return;
  }
  for (auto [i, value] : std::views::enumerate(output))
    std::print("{}{}", value, (i + 1) % shape.output_width ? ' ' : '\n');
}

static void bench(const Options &options) {
  const char *report = nullptr;
  check(rptq_bench(options.model.c_str(), options.threads, &options.load,
                   options.profiles, &report));
  std::println("{}", report);
}

int rptq_runtime::runMain(int argc, char **argv,
                          decltype(rptq_model_open) *open) {
  int status = guard([&] {
    std::optional<Options> options = parseOptions(argc, argv);
    if (!options) {
      std::print("usage: {}{}", argv[0], kUsage);
      return;
    }
    if (options->benches) {
      bench(*options);
      return;
    }
    auto model = check(
        openHandle<rptq_model>(open, options->model.c_str(), options->threads));
    run(model.get(), *options);
  });
  if (status != 0)
    std::println(stderr, "error: {}", rptq_last_error());
  return status;
}
