// The command line: its options, its help and its exit statuses. CLI11 is slow to compile, so only
// this file includes it.

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <CLI/CLI.hpp>
#include <csignal>
#include <cstdio>
#include <new>
#include <sstream>

#include "tools/cli/arrays/literal.h"
#include "tools/cli/arrays/result_file.h"
#include "tools/cli/base/console.h"
#include "tools/cli/base/exit_status.h"
#include "tools/cli/base/fail.h"
#include "tools/cli/base/scanner.h"
#include "tools/cli/base/spelling.h"
#include "tools/cli/commands/commands.h"
#include "tools/cli/commands/completion.h"
#include "tools/repro/names.h"
#include "treadle/threads.h"
#include "treadle/version.h"

namespace treadle::cli {
namespace {

constexpr const char* kNumberedGpu = "cuda:K";

struct Arguments {
  CallOptions call;
  ScaleOptions scale;
  std::vector<std::string> feed_names;
  std::string output;
  std::string trace;
  std::string shell;
  std::vector<std::string> repro_words = {""};  // the name, and then the flags
  int64_t batch_size = 0;
  double seconds = 1;
  bool profile = false;
  Format format = Format::kText;
  std::map<const CLI::Option*, std::vector<std::string>> choices;  // for completion
};

// An option whose value goes to `use`. An Error from there is wrong usage.
CLI::Option* add_option(CLI::App& command, const std::string& name, const std::string& value_name,
                        const std::string& help,
                        const std::function<void(const std::string&)>& use) {
  const auto use_each = [=](const CLI::results_t& values) {
    try {
      for (const std::string& value : values) use(value);
    } catch (const Error& error) {
      throw CLI::ValidationError(name, error.what());
    }
    return true;
  };
  return command.add_option(name, use_each, help)->type_name(value_name);
}

// One that takes a word of a list. The word "cuda:K" stands for any number in the place of K.
CLI::Option* add_choice(CLI::App& command, Arguments& arguments, const std::string& name,
                        const std::string& value_name, const std::string& help,
                        const std::vector<std::string>& choices,
                        const std::function<void(const std::string&)>& use) {
  std::vector<std::string> offered = choices;
  std::erase(offered, kNumberedGpu);
  CLI::Option* option = add_option(command, name, value_name, help, [=](const std::string& value) {
    const bool numbered = value.starts_with("cuda:") && parse_number<unsigned>(value.substr(5));
    if (value == kNumberedGpu ||
        std::ranges::count(choices, numbered ? kNumberedGpu : value) == 0) {
      fail("'{}' is not {} or {}{}", value, fmt::join(choices.begin(), choices.end() - 1, ", "),
           choices.back(), suggestion(value, offered));
    }
    use(value);
  });
  arguments.choices[option] = offered;
  return option;
}

CLI::Option* repeatable(CLI::Option* option) {
  return option->multi_option_policy(CLI::MultiOptionPolicy::TakeAll);
}

auto into(std::string& text) {
  return [&text](const std::string& value) {
    if (value.empty()) fail("the value is empty");
    text = value;
  };
}

auto onto(std::vector<std::string>& list) {
  return [&list](const std::string& value) { list.push_back(value); };
}

template <class T>
T parse_at_least(T lowest, std::string_view text) {
  const std::optional<T> number = parse_number<T>(text);
  if (!number || *number < lowest) fail("'{}' is not a whole number of {} or more", text, lowest);
  return *number;
}

double parse_seconds(std::string_view text) {
  constexpr double kLongest = 1e9;  // well short of overflowing a count of nanoseconds
  const double seconds = parse_number<double>(text).value_or(0);
  if (seconds > 0) return std::min(seconds, kLongest);
  fail("'{}' is not a positive number of seconds", text);
}

std::pair<std::string, std::string> parse_assignment(const std::string& text) {
  const size_t equals = text.find('=');
  if (equals == 0 || equals == std::string::npos) fail("'{}' does not start with NAME=", text);
  return {text.substr(0, equals), text.substr(equals + 1)};
}

CLI::Option* add_device(CLI::App& command, Arguments& arguments, const std::string& help) {
  return add_choice(command, arguments, "--device", "DEVICE", help,
                    {"cpu", "cuda", kNumberedGpu, "auto"}, into(arguments.call.session.device));
}

CLI::Option* add_format(CLI::App& command, Arguments& arguments, const std::string& name,
                        Format format, const std::string& help) {
  return command.add_flag_callback(name, [&arguments, format] { arguments.format = format; }, help);
}

CLI::Option* add_json(CLI::App& command, Arguments& arguments) {
  return add_format(command, arguments, "--json", Format::kJson, "Print JSON");
}

CLI::Option* add_threads(CLI::App& command) {
  return add_option(command, "--threads", "N",
                    "The thread budget (default: what the job was given; see 'treadle threads')",
                    [](const std::string& value) { set_num_threads(parse_at_least(1, value)); });
}

void add_graph(CLI::App& command, CallOptions& call) {
  add_option(command, "GRAPH", "FILE",
             "A SavedModel, a checkpoint with its .meta file, or a GraphDef", into(call.graph))
      ->required();
  repeatable(
      add_option(command, "--fetch", "NAME",
                 "A tensor to compute, as a key, node or node:port (default: the graph's outputs)",
                 onto(call.goals.fetches)));
  repeatable(add_option(command, "--target", "NODE",
                        "A node to run for its effect, such as a step of training",
                        onto(call.goals.targets)));
  add_option(command, "--signature", "KEY",
             "Whose keys are names (default: serving_default, or the only one)",
             into(call.signature));
}

// With `implied_by`, they all need that option, and inputs that are not given are always made up.
void add_feeds(CLI::App& command, FeedOptions& feeds, bool always_random = false) {
  command.option_defaults()->group("Inputs");
  CLI::Option* input = add_option(
      command, "--input", "NAME=VALUE",
      "Feed a tensor from a .npy file, or a literal such as 0.5, true or [[1,2],[3,4]]; "
      "'python -m treadle' also reads CSV and Parquet",
      [&](const std::string& value) { feeds.inputs.push_back(parse_assignment(value)); });
  CLI::Option* inputs =
      add_option(command, "--inputs", "FILE.npz", "Feed each array to the tensor of its name",
                 onto(feeds.archives));
  repeatable(input);
  repeatable(inputs);
  CLI::Option* random = always_random ? nullptr
                                      : command.add_flag_callback(
                                            "--random-inputs", [&] { feeds.random = true; },
                                            "Make up the inputs that are not given");
  CLI::Option* batch = add_option(
      command, "--batch", "N", "Their first size, where the graph leaves it open (default: 1)",
      [&](const std::string& value) { feeds.batch = parse_at_least<int64_t>(0, value); });
  CLI::Option* shape = add_option(command, "--shape", "NAME=1,3,4",
                                  "The whole shape of one of them", [&](const std::string& value) {
                                    const auto [name, sizes] = parse_assignment(value);
                                    feeds.shapes.emplace_back(name, parse_shape(sizes));
                                  });
  repeatable(shape);
  if (always_random) return;
  batch->needs(random);
  shape->needs(random);
}

void add_resources(CLI::App& command, Arguments& arguments) {
  CallOptions& call = arguments.call;
  command.option_defaults()->group("Resources");
  add_threads(command);
  add_option(command, "--inter-op", "N", "At most this many nodes at once, within the budget",
             [&](const std::string& value) { call.session.inter_op = parse_at_least(0, value); });
  add_option(command, "--intra-op", "N", "At most this many threads in one node, within the budget",
             [&](const std::string& value) { call.session.intra_op = parse_at_least(0, value); });
  add_device(command, arguments, "cpu (the default), cuda, cuda:K or auto");
  command.add_flag_callback(
      "--allow-tf32", [&] { call.session.allow_tf32 = true; },
      "Let a GPU multiply float32 with 10 bits of precision, for speed");
  add_choice(command, arguments, "--precision", "TYPE",
             "float32 (the default), or bfloat16 for faster products where the CPU has it",
             {"float32", "bfloat16"}, into(call.session.precision));
  add_option(command, "--memory-limit", "SIZE",
             "Refuse a run that needs more tensor memory, as in 512M or 2G",
             [&](const std::string& value) { call.session.memory_limit = parse_size(value); });
  add_option(command, "--timeout", "SECONDS", "Stop a run that takes longer",
             [&](const std::string& value) { call.timeout_seconds = parse_seconds(value); });
}

void define_run(CLI::App& app, Arguments& arguments) {
  CLI::App& command = *app.add_subcommand("run", "Run a graph, and save or show its results");
  add_graph(command, arguments.call);
  CLI::Option* output = add_option(
      command, "--output", "OUT.npz",
      "Save one array per fetch, or a single fetch as .npy or .csv (default: print a summary)",
      [&](const std::string& value) {
        into(arguments.output)(value);
        result_format(value);  // to refuse another format as wrong usage
      });
  add_option(
      command, "--batch-size", "N", "Read, run and write N rows at a time, for inputs of any size",
      [&](const std::string& value) { arguments.batch_size = parse_at_least<int64_t>(1, value); })
      ->needs(output);
  add_option(command, "--trace", "OUT.json", "Save what ran when and on which thread, for Perfetto",
             into(arguments.trace));
  add_feeds(command, arguments.call.feeds);
  add_resources(command, arguments);
  command.footer(
      "Examples:\n"
      "  treadle run model.pb --input x=batch.npy --fetch logits --output out.npz\n"
      "  treadle run model/ --input x=big.npy --batch-size 256 --output out.npz\n"
      "  treadle run model.pb --input 'x=[[1,2,3]]' --input training=false --threads 2");
  command.callback([&] {
    run_command(arguments.call, arguments.batch_size, arguments.output, arguments.trace);
  });
}

void define_bench(CLI::App& app, Arguments& arguments) {
  CLI::App& command =
      *app.add_subcommand("bench", "Time a graph's loading, first run and warm runs");
  add_graph(command, arguments.call);
  add_option(command, "--seconds", "S", "How long to measure (default: 1)",
             [&](const std::string& value) { arguments.seconds = parse_seconds(value); });
  command.add_flag_callback(
      "--profile", [&] { arguments.profile = true; },
      "Also show where the time goes, and what more threads could gain");
  add_json(command, arguments);
  add_feeds(command, arguments.call.feeds);
  add_resources(command, arguments);
  command.footer("Example:\n  treadle bench model.pb --random-inputs --batch 32 --threads 4");
  command.callback([&] {
    bench_command(arguments.call, arguments.seconds, arguments.profile, arguments.format);
  });
}

void add_modes(CLI::App& command, Arguments& arguments) {
  std::vector<std::string> names(kModes.size());
  std::ranges::transform(kModes, names.begin(), &ModeWords::name);
  names.emplace_back("all");
  repeatable(add_choice(command, arguments, "--mode", "MODE",
                        "inter-op (the default), intra-op, callers or all", names,
                        [&](const std::string& value) {
                          for (const ModeWords& words : kModes) {
                            if (value == words.name || value == "all") {
                              arguments.scale.modes.push_back(words.mode);
                            }
                          }
                        }));
}

void define_scale(CLI::App& app, Arguments& arguments) {
  CLI::App& command = *app.add_subcommand(
      "scale", "Run N copies of some work on N threads, and show the efficiency per core");
  ScaleOptions& scale = arguments.scale;
  add_graph(command, arguments.call);
  CLI::Option* graph = command.get_option("GRAPH")->required(false);
  add_choice(command, arguments, "--work", "NAME",
             "In place of a graph: matmul (the default) or conv3d", {"matmul", "conv3d"},
             into(scale.work))
      ->excludes(graph);
  add_modes(command, arguments);
  command.add_flag_callback(
      "--strong", [&] { scale.strong = true; }, "Give every count of threads the same work");
  add_option(command, "--max-threads", "N", "The most threads to try (default: the budget)",
             [&](const std::string& value) {
               constexpr int kMost = 4096;
               scale.max_threads = parse_at_least(1, value);
               if (scale.max_threads > kMost) fail("'{}' is more than {}", value, kMost);
             });
  add_option(command, "--seconds", "S", "How long to measure each row (default: 1)",
             [&](const std::string& value) { arguments.seconds = parse_seconds(value); });
  CLI::Option* json = add_json(command, arguments);
  add_format(command, arguments, "--csv", Format::kCsv, "Print the rows as CSV")->excludes(json);
  add_option(command, "--plot", "OUT.svg", "Also save a plot", into(scale.plot));
  add_feeds(command, arguments.call.feeds);
  for (const char* name :
       {"--fetch", "--target", "--signature", "--input", "--inputs", "--random-inputs"}) {
    command.get_option(name)->needs(graph);
  }
  command.footer(
      "Examples:\n"
      "  treadle scale --mode all --plot scaling.svg\n"
      "  treadle scale model.pb --random-inputs --batch 32 --mode callers --max-threads 16");
  command.callback(
      [&] { scale_command(arguments.call, scale, arguments.seconds, arguments.format); });
}

void define_inspect(CLI::App& app, Arguments& arguments) {
  CLI::App& command = *app.add_subcommand(
      "inspect", "Show a graph's inputs, outputs and ops, and whether it will run");
  add_graph(command, arguments.call);
  CLI::Option* feed =
      add_option(command, "--feed", "NAME",
                 "A tensor that will be fed, so that what computes it is not needed",
                 onto(arguments.feed_names));
  repeatable(feed);
  CLI::Option* json = add_json(command, arguments);
  CLI::Option* dot = add_format(command, arguments, "--dot", Format::kDot,
                                "Draw the graph or the plan, for Graphviz")
                         ->excludes(json);
  CLI::Option* device =
      add_device(command, arguments,
                 "Also show where each step would run, for these or made-up inputs; needs no GPU")
          ->excludes(feed);
  CLI::Option* plan =
      command.add_flag("--plan")
          ->description("Show the steps of a run instead, for these or made-up inputs")
          ->excludes(feed, json);
  add_feeds(command, arguments.call.feeds, /*always_random=*/true);
  command.footer(
      "Examples:\n"
      "  treadle inspect model.pb\n"
      "  treadle inspect model.pb --device cuda --batch 32\n"
      "  treadle inspect model.pb --plan\n"
      "  treadle inspect model.pb --fetch logits --dot | dot -Tsvg > model.svg");
  command.callback([&arguments, &command, device, dot, plan] {
    if (plan->count() > 0) return inspect_plan_command(arguments.call, arguments.format);
    if (device->count() > 0) {
      if (dot->count() > 0) throw CLI::RequiresError("--dot with --device", "--plan");
      return inspect_placement_command(arguments.call, arguments.format);
    }
    for (const char* name : {"--input", "--inputs", "--batch", "--shape"}) {
      if (command.count(name) > 0) throw CLI::RequiresError(name, "--device or --plan");
    }
    inspect_command(arguments.call, arguments.feed_names, arguments.format);
  });
}

void define_repro(CLI::App& app, Arguments& arguments) {
  CLI::App& command = *app.add_subcommand(
      "repro", "Redo one of five public reports against TensorFlow, and judge the result");
  std::vector<std::string>& words = arguments.repro_words;
  using namespace repro;
  add_choice(command, arguments, "NAME", "TEXT", "One reproducer, 'all', or 'list' for their names",
             {kThreadLimitName, kThreadStarvedName, kThreadpoolctlName, kOomDeadlockName,
              kWeakScalingName, "all", "list"},
             [&](const std::string& name) { words.front() = name; })
      ->required();
  const auto pass_on = [&](const char* flag, const char* help) {
    return command.add_flag_callback(flag, [&words, flag] { words.emplace_back(flag); }, help);
  };
  pass_on("--quick", "Use small sizes, and judge counts and results but no times");
  CLI::Option* tensorflow =
      pass_on("--tensorflow", "Try TensorFlow instead, in TREADLE_PYTHON or else python3");
  add_option(command, "--threads", "N", "The budget to try (default: each report's own)",
             [&words](const std::string& value) {
               words.insert(words.end(), {"--threads", std::to_string(parse_at_least(2, value))});
             })
      ->excludes(tensorflow);
  pass_on("--json", "Print JSON");
  command.footer("Examples:\n  treadle repro all\n  treadle repro thread-limit --tensorflow");
  command.callback([&] { repro_command(words); });
}

void define_threads(CLI::App& app, Arguments& arguments) {
  CLI::App& command =
      *app.add_subcommand("threads", "Show the thread budget, and the limits that decided it");
  add_threads(command);
  add_json(command, arguments);
  command.footer("Example:\n  srun --cpus-per-task 4 treadle threads");
  command.callback([&] { threads_command(arguments.format); });
}

void define_ops(CLI::App& app, Arguments& arguments) {
  CLI::App& command = *app.add_subcommand("ops", "List the ops that Treadle runs");
  CLI::Option* json = add_json(command, arguments);
  add_format(command, arguments, "--markdown", Format::kMarkdown, "Print the table of the manual")
      ->excludes(json);
  command.footer("Example:\n  treadle ops | grep Conv");
  command.callback([&] { ops_command(arguments.format); });
}

void define_completion(CLI::App& app, Arguments& arguments) {
  CLI::App& command =
      *app.add_subcommand("completion", "Print the script with which a shell completes commands");
  add_choice(command, arguments, "SHELL", "TEXT", "bash or zsh", {"bash", "zsh"},
             into(arguments.shell))
      ->required();
  command.footer(
      "Examples:\n"
      "  source <(treadle completion bash)\n"
      "  source <(treadle completion zsh)");
  command.callback([&] { print(completion_script(arguments.shell)); });
}

// By subcommand, with the command's own options under the empty name.
std::map<std::string, Syntax> syntax_of(const CLI::App& app, Arguments& arguments) {
  std::map<std::string, Syntax> all;
  const auto add = [&](const std::string& name, const CLI::App& command) {
    for (const CLI::Option* option : command.get_options()) {
      all[name][option->get_name()] = {option->get_expected_min() > 0, arguments.choices[option]};
    }
  };
  add("", app);
  for (const CLI::App* command : app.get_subcommands({})) add(command->get_name(), *command);
  return all;
}

// A word that is not known is named first, as it is the likely cause of any other complaint.
std::string misuse(const CLI::App& app, const std::map<std::string, Syntax>& syntax,
                   const CLI::ParseError& error) {
  const std::vector<CLI::App*> chosen = app.get_subcommands();
  const std::string subcommand = chosen.empty() ? "" : chosen.front()->get_name();
  const std::string see =
      fmt::format("\nSee 'treadle {}{}--help'.", subcommand, chosen.empty() ? "" : " ");
  for (const std::string& word : app.remaining(/*recurse=*/true)) {
    const bool is_option = word.starts_with('-');
    const std::string name = word.substr(0, word.find('='));
    if (word == "--" || syntax.at(subcommand).contains(name)) continue;
    if (!is_option && !chosen.empty()) continue;
    std::vector<std::string> names;
    if (is_option) {
      for (const auto& option : syntax.at(subcommand)) names.push_back(option.first);
    } else {
      for (const auto& command : syntax) names.push_back(command.first);
    }
    return fmt::format("'{}' is no {}{}{}", name, is_option ? "option" : "subcommand",
                       suggestion(name, names), see);
  }
  return error.what() + see;
}

int parse_and_run(int argc, const char* const* argv) {
  Arguments arguments;
  CLI::App app("Runs TensorFlow models on exactly the threads it is given.", "treadle");
  app.set_version_flag(
      "--version", [] { return fmt::format("treadle {} ({})", version(), instruction_set()); },
      "Print the version and the instruction set in use");
  app.get_formatter()->column_width(32);
  app.require_subcommand(0, 1);  // with (1, 1), CLI11 would not name a misspelt one
  define_run(app, arguments);
  define_bench(app, arguments);
  define_inspect(app, arguments);
  define_scale(app, arguments);
  define_repro(app, arguments);
  define_threads(app, arguments);
  define_ops(app, arguments);
  define_completion(app, arguments);
  app.footer(
      "Example:\n  treadle run model.pb --input x=batch.npy --output out.npz --threads 4\n\n"
      "Exit status: 0 for success, 1 for a fault in the graph, an input or the run, 2 for wrong "
      "usage.");

  if (argc > 1 && argv[1] == kCompleteWord) {
    complete_command(syntax_of(app, arguments), {argv + 2, argv + argc});
    return 0;
  }
  try {
    app.parse(argc, argv);
    if (!app.get_subcommands().empty()) return 0;
    std::fputs(app.help().c_str(), stderr);
  } catch (const CLI::Success& help_or_version) {
    std::ostringstream text;
    app.exit(help_or_version, text);
    print(text.str());
    return 0;
  } catch (const CLI::ParseError& error) {
    complain("error", misuse(app, syntax_of(app, arguments), error));
  }
  return kWrongUsage;
}

}  // namespace
}  // namespace treadle::cli

int main(int argc, char** argv) {
  // A closed pipe or a limit on file size then fails the write, which is reported and cleaned up.
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  try {
    return treadle::cli::parse_and_run(argc, argv);
  } catch (const std::bad_alloc&) {
    std::fputs(
        "treadle: error: out of memory; try a smaller batch (run --batch-size N) or fewer threads, "
        "or raise the job's memory limit (ulimit -v)\n",
        stderr);
  } catch (const std::exception& error) {
    treadle::cli::complain("error", error.what());
  }
  return treadle::cli::kFault;
}
