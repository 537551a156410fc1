#include "usage.hpp"

#include <CLI/CLI.hpp>

#include "hints.hpp"
#include "output.hpp"
#include "reference.hpp"

namespace kpk::tool {
namespace {

void set_action(CLI::App& sub, Action& action, Action own) {
  sub.callback([&action, own = std::move(own)] { action = own; });
}

/// A subcommand that fills in `command` and, if it is the one chosen, makes running it the `action`.
template <class Command>
CLI::App& add_command(CLI::App& app, Action& action, Command& command, const char* name, const char* summary,
                      const char* examples) {
  CLI::App& sub = *app.add_subcommand(name, summary)->footer(cat("Examples:\n", examples));
  if constexpr (requires { command.json; }) sub.add_flag("--json", command.json, "Print one JSON object");
  set_action(sub, action, [&] { return run(command); });
  return sub;
}

void add_list(CLI::App& sub, const char* name, std::vector<std::string>& values, const char* type, const char* help) {
  sub.add_option(name, values, help)->type_name(type)->allow_extra_args(false);
}

void add_device_flags(CLI::App& sub, DeviceFlags& flags, const char* help) {
  CLI::Option* const device = sub.add_option("--device", flags.devices, help)->type_name("LIST");
  device->multi_option_policy(CLI::MultiOptionPolicy::Join);
  sub.add_option("--driver", flags.driver, "The driver to assume: its CUDA version (12.4) or its own (550)")
      ->type_name("VERSION")
      ->needs(device);
}

void add_paths(CLI::App& sub, Paths& paths) {
  sub.add_option("file", paths.names, "Packages, binaries, PTX, folders, wheels or other archives")
      ->type_name("PATH")
      ->required();
  add_list(sub, "--exclude", paths.excludes, "GLOB", "Leave out these files, folders or libraries");
  sub.add_flag("--no-libraries", paths.no_libraries, "Do not follow the shared libraries that a program links");
}

void describe_build(CLI::App& app, Action& action, BuildCommand& command) {
  CLI::App& sub =
      add_command(app, action, command, "build", "Make a package",
                  "  kpack build -o model.kpk --arch sm_86,sm_90,compute_80 gemm.cu attention.cu -- -lineinfo\n"
                  "  kpack build -o ggml.kpk libggml-cuda.so");
  sub.add_option("-o,--output", command.output, "The package to write")->type_name("FILE")->required();
  sub.add_option("--arch", command.archs, "What to build .cu files for, and the SASS to add to imported PTX")
      ->type_name("LIST")
      ->multi_option_policy(CLI::MultiOptionPolicy::Join);
  add_list(sub, "--profile", command.profiles, "FILE", "Kernels to compile first; stored in the package");
  sub.add_option("--compression", command.compression, "From 1, the quickest, to 19, the smallest and the default")
      ->type_name("LEVEL")
      ->check(CLI::Range(1, 19));
  sub.add_flag("--fatbin", command.fatbin, "For build systems: compile one .cu file to a fatbin, to be packed later");
  add_list(sub, "--min-ptx", command.minimum_ptx, "ARCH[@MODULE]",
           "Never use older PTX than this, or with 'none' any PTX");
  sub.add_option("input", command.inputs,
                 ".cu, .ptx, .cubin or .fatbin files, objects, archives, libraries, programs or packages. "
                 "What follows -- goes to nvcc")
      ->type_name("FILE")
      ->required();
}

void describe_header(CLI::App& app, Action& action, HeaderCommand& command) {
  CLI::App& sub =
      add_command(app, action, command, "header", "Write a C++ header with a typed launcher for each kernel",
                  "  kpack header model.kpk -o model.hpp --namespace model --include params.hpp");
  sub.add_option("file", command.file, "A package, or anything that 'build' can import")->type_name("FILE")->required();
  sub.add_option("-o,--output", command.output, "The header to write")->type_name("FILE")->required();
  sub.add_option("--namespace", command.name, "Where the launchers go")->type_name("NAME")->required();
  add_list(sub, "--include", command.includes, "HEADER", "Declares your own types that the kernels take");
  add_list(sub, "--source", command.sources, "FILE", "Take the parameters' names from this source and its headers");
  add_list(sub, "-I", command.folders, "DIR", "Look for those headers here too");
  add_list(sub, "--kernel", command.kernels, "GLOB", "Only these kernels");
  sub.add_option("--windows-object", command.windows_object, "Also write an object file that embeds the package")
      ->type_name("FILE");
}

void describe_inspect(CLI::App& app, Action& action, InspectCommand& command) {
  CLI::App& sub = add_command(app, action, command, "inspect", "Show architectures, sizes, kernels and units",
                              "  kpack inspect model.kpk\n"
                              "  kpack inspect libggml-cuda.so --kernels --device sm_90");
  add_paths(sub, command.paths);
  sub.add_flag("--kernels", command.kernels, "List each kernel with its unit and resources");
  add_device_flags(sub, command.device, "Show the code that this GPU would run, compiling it if need be");
}

void describe_warm(CLI::App& app, Action& action, WarmCommand& command) {
  CLI::App& sub = add_command(app, action, command, "warm", "Fill the cache, or a seed for other machines",
                              "  kpack warm model.kpk\n"
                              "  kpack warm model.kpk --device sm_90 --kernel 'gemm<*' --seed /opt/model/kernels\n"
                              "  kpack warm --profile server.profile --device A100@535,B200 --seed kernels");
  add_paths(sub, command.paths);
  sub.get_option("file")->required(false);
  add_device_flags(sub, command.device, "Compile for these GPUs, such as sm_90, and not for this machine's");
  add_list(sub, "--kernel", command.kernels, "GLOB", "Only these kernels");
  add_list(sub, "--profile", command.profiles, "FILE", "Only this profile's kernels, and what was recorded beside it");
  sub.add_option("--seed", command.seed, "Fill this folder, readable by everyone, and not the cache")->type_name("DIR");
  sub.add_flag("--from-cache", command.from_cache, "Copy into the seed what this machine's cache has")->needs("--seed");
  sub.add_flag("--check", command.check, "Compile nothing, and fail if anything would have to be");
}

void describe_embed(CLI::App& app, Action& action, EmbedCommand& command) {
  CLI::App& sub = add_command(app, action, command, "embed",
                              "Put a profile and its kernels' code into a program that links the adapter",
                              "  kpack embed server --profile server.profile --device H100,L4");
  add_paths(sub, command.paths);
  sub.get_option("file")->description("The program or library to change, and then any libraries that it opens");
  add_list(sub, "--profile", command.profiles, "FILE", "The kernels that it uses");
  sub.get_option("--profile")->required();
  add_device_flags(sub, command.device, "Also compile those kernels for these GPUs");
}

void describe_verify(CLI::App& app, Action& action, VerifyCommand& command) {
  CLI::App& sub = add_command(app, action, command, "verify", "Check every checksum, and that the PTX assembles",
                              "  kpack verify model.kpk\n"
                              "  kpack verify model.kpk --device sm_90,sm_120");
  add_paths(sub, command.paths);
  add_device_flags(sub, command.device, "Assemble the PTX for these GPUs");
}

void describe_explain(CLI::App& app, Action& action, ExplainCommand& command) {
  CLI::App& sub = add_command(app, action, command, "explain",
                              "Say whether it runs at once, stalls or cannot run, and what cures it",
                              "  kpack explain ./server\n"
                              "  kpack explain .venv --device H100\n"
                              "  kpack explain model.kpk --device 'RTX A4000' --driver 550");
  add_paths(sub, command.paths);
  sub.add_flag("--long", command.is_long, "List the modules of each library, with their routes");
  add_device_flags(sub, command.device, "Answer for these GPUs and not for this machine's");
  add_list(sub, "--profile", command.profiles, "FILE", "Also estimate a start that needs only these kernels");
}

void describe_check(CLI::App& app, Action& action, CheckCommand& command) {
  CLI::App& sub = add_command(app, action, command, "check", "Show modules against GPUs, and fail if there is a gap",
                              "  kpack check model.kpk --device sm_80,sm_90,sm_120\n"
                              "  kpack check libengine.so --device 'A100,L4,H100' --require sass");
  add_paths(sub, command.paths);
  add_device_flags(sub, command.device, "The GPUs that must be covered");
  sub.get_option("--device")->required();
  sub.add_option("--require", command.require, "With 'sass', needing a compiler is a gap too")
      ->transform(CLI::IsMember({"sass"}, CLI::ignore_case));
  sub.add_option("--max-stall", command.max_stall, "Fail also if the likely stall is longer")
      ->type_name("SECONDS")
      ->check(CLI::NonNegativeNumber);
  add_list(sub, "--profile", command.profiles, "FILE", "Count only the stall for these kernels");
}

void describe_audit(CLI::App& app, Action& action, AuditCommand& command) {
  CLI::App& sub =
      add_command(app, action, command, "audit", "Find kernels and variables that a program keeps outside its packages",
                  "  kpack audit build/server");
  sub.add_option("file", command.file, "A program or library that uses packages")->type_name("FILE")->required();
  sub.add_option("--package", command.packages, "A package that it uses and does not embed")
      ->type_name("FILE")
      ->allow_extra_args(false);
}

void describe_arch(CLI::App& app, Action& action, ArchCommand& command) {
  CLI::App& sub =
      add_command(app, action, command, "arch", "Show a GPU's architecture, its toolkits and the images that it runs",
                  "  kpack arch RTX A4000\n"
                  "  kpack arch sm_120");
  sub.add_option("name", command.words, "A product, or an architecture such as sm_86 or 8.6")
      ->type_name("NAME")
      ->required();
}

void describe_cache(CLI::App& app, Action& action, CacheCommand& command) {
  CLI::App& group = *app.add_subcommand("cache", "Look after the cache in KPACK_CACHE_DIR")->require_subcommand(1);
  group.add_flag("--json", command.json, "Print one JSON object");
  group.footer("Examples:\n  kpack cache stats\n  kpack cache export kernels.kpx");
  const auto add = [&](CacheCommand::Action what, const char* name, const char* summary,
                       const char* example) -> CLI::App& {
    CLI::App& sub = add_command(group, action, command, name, summary, example);
    sub.preparse_callback([&command, what](size_t /*arguments*/) { command.action = what; });
    return sub;
  };
  using enum CacheCommand::Action;
  add(kStats, "stats", "Show its size, hits, misses by reason and the time saved", "  kpack cache stats --json");
  add(kVerify, "verify", "Check every entry, and remove the damaged ones", "  kpack cache verify");
  CLI::App& prune = add(kPrune, "prune", "Enforce the limits now", "  kpack cache prune --max-size 500M --max-age 2w");
  prune.add_option("--max-size", command.max_size, "In place of KPACK_CACHE_MAX_SIZE")->type_name("SIZE");
  prune.add_option("--max-age", command.max_age, "In place of KPACK_CACHE_MAX_AGE")->type_name("AGE");
  add(kClear, "clear", "Remove every entry, and the statistics", "  kpack cache clear");
  add(kExport, "export", "Write every entry into one file", "  kpack cache export kernels.kpx")
      .add_option("file", command.file, "The file to write")
      ->type_name("FILE")
      ->required();
  add(kImport, "import", "Add the entries of an export", "  kpack cache import kernels.kpx")
      .add_option("file", command.file, "An export from a source that you trust")
      ->type_name("FILE")
      ->required();
}

void describe_status(CLI::App& app, Action& action, StatusCommand& command) {
  CLI::App& sub =
      add_command(app, action, command, "status", "Show the progress of running processes, or probe their readiness",
                  "  KPACK_STATUS_FILE=/run/kpack/%p.json kpack status --ready --expect 8");
  sub.add_option("file", command.file, "In place of KPACK_STATUS_FILE")->type_name("FILE");
  CLI::Option* const ready = sub.add_flag("--ready", command.ready, "Fail unless every running process is ready");
  sub.add_option("--expect", command.expect, "Fail also while there are fewer than this many")
      ->type_name("N")
      ->check(CLI::Range(1U, 1U << 20))
      ->needs(ready);
}

void describe_doctor(CLI::App& app, Action& action, DoctorCommand& command) {
  CLI::App& sub = add_command(app, action, command, "doctor", "Report the driver, compiler, GPUs, cache and settings",
                              "  kpack doctor\n  kpack doctor --device H100 --driver 550");
  add_device_flags(sub, command.device, "Say which compiler would serve these GPUs, and leave this machine's out");
}

void add_profile_flags(CLI::App& sub, std::vector<std::string>& profiles, std::string& record) {
  add_list(sub, "--profile", profiles, "FILE", "Compile these kernels from the start, in parallel");
  sub.add_option("--record", record, "Add the kernels that the program uses to this profile")->type_name("FILE");
}

void describe_env(CLI::App& app, Action& action, EnvCommand& command) {
  CLI::App& sub =
      add_command(app, action, command, "env", "Print the variables that put programs on kpack, as 'run' does",
                  "  eval \"$(kpack env --profile server.profile)\"");
  add_profile_flags(sub, command.profiles, command.record);
}

void describe_run(CLI::App& app, Action& action, RunCommand& command) {
  CLI::App& sub = add_command(app, action, command, "run", "Run an unmodified CUDA program on kpack",
                              "  kpack run -- ./server --port 8080\n"
                              "  kpack run --profile server.profile --record server.profile -- ./server");
  add_profile_flags(sub, command.profiles, command.record);
  sub.add_option("command", command.command, "The program and its arguments, after --")->type_name("PROGRAM");
}

void describe_retarget(CLI::App& app, Action& action, RetargetCommand& command) {
  CLI::App& sub =
      add_command(app, action, command, "retarget", "Give a binary SASS for more GPUs, in a copy or in place",
                  "  kpack retarget libfoo.so --device H100,sm_120 -o fixed/libfoo.so\n"
                  "  kpack retarget foo-1.0-py3-none-linux_x86_64.whl --device H100 --drop others -o fixed/\n"
                  "  kpack retarget .venv --in-place --device Hopper,Blackwell --exclude 'libcudnn*'");
  sub.add_option("input", command.paths.names,
                 "A library, program, DLL, object, static library, fatbin, wheel or folder")
      ->type_name("PATH")
      ->required();
  sub.add_option("-o,--output", command.output, "The copy to write, or for a file the folder to write it in")
      ->type_name("PATH");
  sub.add_flag("--in-place", command.in_place, "Replace each file atomically. It takes several paths");
  add_list(sub, "--exclude", command.paths.excludes, "GLOB", "Leave these files or folders as they are");
  add_list(sub, "--profile", command.profiles, "FILE", "Only the modules that hold this profile's kernels");
  add_device_flags(sub, command.device, "The GPUs or generations to add SASS for, or 'all', if not this machine's");
  sub.get_option("--driver")
      ->description("The oldest driver that the copy must suit: its CUDA version (12.4) or its own (550)");
  sub.add_option("--drop", command.drop,
                 "Images to leave out, such as sm_50,compute_52. 'others' is all SASS that none of the GPUs runs")
      ->type_name("LIST")
      ->multi_option_policy(CLI::MultiOptionPolicy::Join);
  sub.add_flag("--allow-gaps", command.allow_gaps, "Write the copy even if some modules cannot be given SASS");
}

void describe_help(CLI::App& app, Action& action, HelpCommand& command) {
  CLI::App& sub = *app.add_subcommand("help", "Show a command's options and examples");
  sub.footer("Examples:\n  kpack help explain\n  kpack help --man | man -l -");
  sub.add_option("command", command.words, "A command, such as 'cache prune'")->type_name("COMMAND");
  sub.add_flag("--man", command.manual_page, "Print the manual page, in roff");
  set_action(sub, action, [&] {
    // App::help() would describe the subcommand that has been parsed, which is this one.
    const CLI::App& subject = find_command(app, command.words);
    const std::string help = app.get_formatter()->make_help(&subject, full_name(subject), CLI::AppFormatMode::Normal);
    print(command.manual_page ? manual_page(app) : std::string(trim(help)));
    return kSuccess;
  });
}

void describe_completion(CLI::App& app, Action& action, std::string& shell) {
  CLI::App& sub = *app.add_subcommand("completion", "Print the script that completes kpack's commands in a shell");
  sub.footer("Examples:\n  source <(kpack completion bash)\n  kpack completion zsh > ~/.zfunc/_kpack");
  sub.add_option("shell", shell, "bash or zsh")
      ->type_name("SHELL")
      ->required()
      ->transform(CLI::IsMember({"bash", "zsh"}, CLI::ignore_case));
  set_action(sub, action, [&] {
    print(shell == "bash" ? bash_completion(app) : zsh_completion(app));
    return kSuccess;
  });
}

/// They are taken before a command's name and after it.
void add_common_flags(CLI::App& command, CommonFlags& flags) {
  command.add_flag("-q,--quiet", flags.quiet, "Show no progress, warnings or closing summary")->group(kCommonOptions);
  command.add_option("-j,--jobs", flags.jobs, "In place of KPACK_JOBS")->type_name("N")->group(kCommonOptions);
  command.add_option("--cache-dir", flags.cache_dir, "In place of KPACK_CACHE_DIR")
      ->type_name("DIR")
      ->group(kCommonOptions);
  for (CLI::App* const each : command.get_subcommands({})) add_common_flags(*each, flags);
}

}  // namespace

void describe_commands(CLI::App& app, Commands& commands, Action& action) {
  describe_build(app, action, commands.build);
  describe_header(app, action, commands.header);
  describe_inspect(app, action, commands.inspect);
  describe_warm(app, action, commands.warm);
  describe_embed(app, action, commands.embed);
  describe_verify(app, action, commands.verify);
  describe_explain(app, action, commands.explain);
  describe_check(app, action, commands.check);
  describe_audit(app, action, commands.audit);
  describe_run(app, action, commands.run);
  describe_env(app, action, commands.env);
  describe_retarget(app, action, commands.retarget);
  describe_cache(app, action, commands.cache);
  describe_status(app, action, commands.status);
  describe_arch(app, action, commands.arch);
  describe_doctor(app, action, commands.doctor);
  describe_help(app, action, commands.help);
  describe_completion(app, action, commands.shell);
  add_common_flags(app, commands.common);
}

}  // namespace kpk::tool
