#include <exception>
#include <new>

#include "base/error.h"
#include "cli/arguments.h"
#include "cli/console.h"

namespace trainfare::cli {
namespace {

ExitCode run(int argument_count, char** arguments) {
  try {
    const std::vector<std::unique_ptr<Command>> commands = all_commands();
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
