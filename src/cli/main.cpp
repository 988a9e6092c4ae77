#include <exception>
#include <new>

#include "base/error.h"
#include "cli/arguments.h"
#include "cli/console.h"

namespace trainfare::cli {
namespace {

ExitCode run(int argument_count, char** arguments) {
  try {
    std::vector<std::unique_ptr<Command>> commands;
    for (const auto make : {measure_command, compare_command, plan_command, run_command, status_command,
                            fetch_command, launch_slurm_command, launch_skypilot_command, train_command,
                            bench_command, play_command, prices_command, devices_command, data_command})
      commands.push_back(make());
    Command* command = parse(commands, argument_count, arguments);
    return command != nullptr ? command->run() : ExitCode::success;
  } catch (const BadInput& error) {
    say("error: ", error.what());
    return ExitCode::bad_input;
  } catch (const std::bad_alloc&) {
    say("error: ", "out of memory");
  } catch (const std::exception& error) {
    say("error: ", error.what());
  }
  return ExitCode::job_failed;
}

}  // namespace
}  // namespace trainfare::cli

int main(int argc, char** argv) { return static_cast<int>(trainfare::cli::run(argc, argv)); }
