//===- Runner.cpp - Run a model on a file of numbers ----------------------===//

#include "Runner.h"

#include "rptq/Runtime/Engine.h"
#include "rptq/Runtime/Handles.h"

#include <getopt.h>

#include <array>
#include <cmath>
#include <cstring>
#include <fstream>
#include <iostream>
#include <optional>

using namespace rptq_runtime;

static constexpr const char *kUsage = R"( MODEL --input FILE [options]

Runs a model on a text file of token ids, or of floats that fill whole rows, and
prints a row of output for each row of input.

  --expect FILE    Compare the output with FILE instead of printing it
  --tolerance X    The largest difference allowed (default 0)
  --generate N     Print N more token ids instead, each the likeliest
  --threads N      For a compiled model (default: each usable CPU)
)";

namespace {
struct Options {
  std::string model;
  std::string input;
  std::string expected;
  float tolerance = 0;
  int64_t generate = 0;
  int32_t threads = 0;
};
} // namespace

static void check(bool succeeded) {
  if (!succeeded)
    fail(rptq_last_error());
}

template <typename T>
static T parseNumber(const std::string &word, const std::string &source) {
  T number = 0;
  std::istringstream stream(word);
  if (!(stream >> number) || !stream.eof())
    fail(source, ": '", word, "' is not ",
         std::is_integral_v<T> ? "an integer" : "a number");
  return number;
}

template <typename T>
static std::vector<T> readNumbers(const std::string &path) {
  std::ifstream file(path);
  if (!file)
    fail("cannot read ", path, ": ", std::strerror(errno));
  std::vector<T> numbers;
  for (std::string word; file >> word;)
    numbers.push_back(parseNumber<T>(word, path));
  return numbers;
}

/// Nothing if the user asked for help.
static std::optional<Options> parseOptions(int argc, char **argv) {
  static constexpr std::array<option, 7> kOptions = {
      {{"input", required_argument, nullptr, 'i'},
       {"expect", required_argument, nullptr, 'e'},
       {"tolerance", required_argument, nullptr, 't'},
       {"generate", required_argument, nullptr, 'g'},
       {"threads", required_argument, nullptr, 'j'},
       {"help", no_argument, nullptr, 'h'},
       {}}};
  Options options;
  opterr = 0;
  while (true) {
    switch (getopt_long(argc, argv, "h", kOptions.data(), nullptr)) {
    case 'i':
      options.input = optarg;
      break;
    case 'e':
      options.expected = optarg;
      break;
    case 't':
      options.tolerance = parseNumber<float>(optarg, "--tolerance");
      break;
    case 'g':
      options.generate = parseNumber<int64_t>(optarg, "--generate");
      break;
    case 'j':
      options.threads = parseNumber<int32_t>(optarg, "--threads");
      break;
    case 'h':
      return std::nullopt;
    case -1:
      if (optind + 1 != argc || options.input.empty())
        fail("expected a model and --input; see --help");
      options.model = argv[optind];
      return options;
    default:
      fail("bad option '", argv[optind - 1], "'; see --help");
    }
  }
}

static void compare(const std::vector<float> &actual, int64_t width,
                    const Options &options) {
  std::vector<float> expected = readNumbers<float>(options.expected);
  if (expected.size() != actual.size())
    fail(options.expected, " has ", expected.size(),
         " numbers, but the output has ", actual.size());
  float largest = 0;
  for (int64_t i = 0; i < std::ssize(actual); ++i) {
    float difference = std::abs(actual[i] - expected[i]);
    if (std::isnan(difference) || difference > options.tolerance)
      fail("row ", i / width, ", column ", i % width, " is ", actual[i],
           ", but ", expected[i], " was expected");
    largest = std::max(largest, difference);
  }
  std::cout << actual.size() << " numbers agree; the largest difference is "
            << largest << '\n';
}

static void generate(rptq_model *model, rptq_request request, int64_t count) {
  auto sampler = openHandle<rptq_sampler>(rptq_sampler_open, 0.0F, 1.0F, 0);
  check(sampler != nullptr);
  std::vector<float> logits(rptq_model_shape(model).output_width);
  int32_t token = 0;
  request.wanted = 1;
  for (int64_t i = 0; i < count; ++i) {
    check(rptq_forward(model, &request, 1, logits.data()) == 0);
    check(rptq_sample(sampler.get(), logits.data(), std::ssize(logits),
                      &token) == 0);
    std::cout << token << (i + 1 < count ? ' ' : '\n') << std::flush;
    request = {request.sequence, &token, 1, 1};
  }
}

static void run(rptq_model *model, const Options &options) {
  rptq_shape shape = rptq_model_shape(model);
  auto sequence = openHandle<rptq_sequence>(rptq_sequence_open, model);
  check(sequence != nullptr);

  std::vector<int32_t> tokens;
  std::vector<float> floats;
  rptq_request request = {sequence.get(), nullptr, 0, 0};
  if (shape.input_width == 0) {
    tokens = readNumbers<int32_t>(options.input);
    request.input = tokens.data();
    request.rows = std::ssize(tokens);
  } else {
    if (options.generate > 0)
      fail("--generate needs a model that takes tokens");
    floats = readNumbers<float>(options.input);
    if (floats.size() % shape.input_width != 0)
      fail(options.input, " has ", floats.size(),
           " numbers, which do not fill rows of ", shape.input_width);
    request.input = floats.data();
    request.rows = std::ssize(floats) / shape.input_width;
  }
  if (options.generate > 0) {
    generate(model, request, options.generate);
    return;
  }

  request.wanted = request.rows;
  std::vector<float> output(std::min(request.rows, shape.context_length) *
                            shape.output_width);
  check(rptq_forward(model, &request, 1, output.data()) == 0);
  if (!options.expected.empty()) {
    compare(output, shape.output_width, options);
    return;
  }
  std::cout.precision(std::numeric_limits<float>::max_digits10);
  for (size_t i = 0; i < output.size(); ++i)
    std::cout << output[i] << ((i + 1) % shape.output_width ? ' ' : '\n');
}

int rptq_runtime::runMain(int argc, char **argv,
                          decltype(rptq_model_open) *open) {
  int status = guard([&] {
    std::optional<Options> options = parseOptions(argc, argv);
    if (!options) {
      std::cout << "usage: " << argv[0] << kUsage;
      return;
    }
    auto model =
        openHandle<rptq_model>(open, options->model.c_str(), options->threads);
    check(model != nullptr);
    run(model.get(), *options);
  });
  if (status != 0)
    std::cerr << "error: " << rptq_last_error() << '\n';
  return status;
}
