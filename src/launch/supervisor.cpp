#include "launch/supervisor.h"

#include <cstring>
#include <thread>

#include "base/clock.h"
#include "base/units.h"
#include "launch/attempt.h"
#include "launch/stored_job.h"

namespace trainfare::launch {
namespace {

using Ending = Attempt::Ending;
using Rehearsal = Attempt::Rehearsal;

constexpr int kMostCrashes = 100;

std::string status_text(int status) {
  return status > 128 && status < 128 + NSIG
             ? fmt::format("status {} ({})", status, ::strsignal(status - 128))
             : fmt::format("status {}", status);
}

class Supervisor {
 public:
  Supervisor(const RunOptions& options, const Console& console)
      : options_(&options),
        console_(&console),
        state_(options, console),
        log_(state_.path() / kLogFileName, console.show, monotonic_seconds()),
        rehearsal_(options.rehearses ? Rehearsal::kill_after_saving : Rehearsal::none) {}

  RunOutcome run() && {
    if (state_.was_finished()) {
      console_->warn("nothing to do: this job has finished; --restart begins it again");
    } else if (seconds_left(*options_, state_.run()).value_or(1) <= 0) {
      end(record::status::kFailed,
          fmt::format("the job has already used its time limit or budget, in {}; raise it to go on",
                      format_seconds(state_.run().seconds)));
    } else {
      keep_running();
    }
    state_.save_record(true);
    outcome_.upload_failure = state_.keeper().flush(
        deadline_ ? *deadline_ - monotonic_seconds() : store::kLastUploadSeconds, deadline_.has_value());
    for (const std::string& warning : state_.keeper().take_warnings()) console_->warn(warning);
    outcome_.run = state_.run();
    outcome_.folder = state_.path();
    return std::move(outcome_);
  }

 private:
  void keep_running() {
    if (const auto& checkpoint = state_.checkpoint())
      console_->tell(fmt::format("Going on from checkpoint {}.", checkpoint->step));
    console_->tell(fmt::format("The whole log goes to {}", (state_.path() / kLogFileName).string()));
    try {
      while (state_.run().status == record::status::kRunning)
        answer(Attempt(*options_, *console_, state_, log_, rehearsal_).follow());
    } catch (const BadInput&) {
      state_.run().status = record::status::kFailed;
      state_.save_record(true);
      state_.keeper().flush(0, false);
      throw;
    } catch (const std::exception& error) {
      end(record::status::kFailed, error.what());
    }
  }

  void end(std::string_view status, const std::string& verdict) {
    state_.run().status = status;
    if (status == record::status::kFailed) state_.run().warnings.push_back(verdict);
    outcome_.verdict = verdict;
  }

  void answer(const Attempt::Result& result) {
    switch (result.ending) {
      case Ending::finished:
        return finish();
      case Ending::stopped:
        deadline_ = result.deadline;
        end(record::status::kInterrupted, result.reason);
        return result.has_left_whole_files && state_.has_unsaved_files() ? state_.commit_all()
                                                                         : state_.roll_back();
      case Ending::crashed:
        return recover(result);
      case Ending::began_again:
        state_.roll_back();
        if (std::exchange(has_kept_doubtful_files_, false))
          return again(
              "The command could not use what the crash left, so it starts from the checkpoint before.");
        return end(
            record::status::kFailed,
            fmt::format(
                "the command does not resume: {}. Every interruption would cost all its work. Have it load "
                "its latest checkpoint from {} as it starts (--no-resume-check goes on regardless)",
                result.reason, options_->checkpoints.string()));
      case Ending::killed_for_rehearsal:
        rehearsal_ = Rehearsal::stop_after_resuming;
        if (const auto failure = state_.keeper().flush(store::kLastUploadSeconds, false))
          throw Error("the rehearsal failed to upload: {}", *failure);
        state_.roll_back();
        return again("Rehearsal: the command was killed after a checkpoint, and starts again.");
      case Ending::rehearsed:
        state_.roll_back();
        outcome_.has_passed_rehearsal = true;
        return end(record::status::kInterrupted,
                   fmt::format("Rehearsal passed: the command resumed after a kill; {}.", result.reason));
    }
  }

  void finish() {
    end(record::status::kFinished, "");
    record::RunRecord& run = state_.run();
    if (!run.total_steps && run.steps > 0) run.total_steps = run.steps;
    state_.commit_all();
    if (state_.saved_tree().empty())
      console_->warn(
          fmt::format("the command saved nothing in {}, so an interruption would have cost all its work",
                      options_->checkpoints.string()));
    outcome_.has_passed_rehearsal = rehearsal_ == Rehearsal::stop_after_resuming;
    if (outcome_.has_passed_rehearsal)
      outcome_.verdict = "Rehearsal passed: the command resumed after a kill, and finished.";
    if (rehearsal_ == Rehearsal::kill_after_saving)
      throw Error("nothing was rehearsed: the command finished before a checkpoint was complete");
  }

  // A kill can land in the middle of a save, and an error rarely does. If the first guess does not help, the
  // other is tried.
  void recover(const Attempt::Result& result) {
    const bool has_advanced = state_.run().steps > best_step_ || state_.run().steps == 0;
    best_step_ = std::max(best_step_, state_.run().steps);
    const bool is_fruitful =
        result.has_progressed || (result.has_unsaved_changes && has_advanced && state_.run().steps > 0);
    fruitless_ = is_fruitful ? 0 : fruitless_ + 1;
    const bool was_killed = result.exit_status > 128;
    if (result.has_left_whole_files && result.has_unsaved_changes) state_.commit_all();
    has_kept_doubtful_files_ = !result.has_left_whole_files && result.has_unsaved_changes &&
                               (!state_.has_something_to_resume() || !was_killed || fruitless_ > 0);
    if (!has_kept_doubtful_files_) state_.roll_back();
    if (fruitless_ > options_->most_fruitless_restarts || options_->most_fruitless_restarts == 0 ||
        ++crashes_ > kMostCrashes) {
      return end(
          record::status::kFailed,
          fmt::format("the command failed with {}, and {} restarts did not help; see {}",
                      status_text(result.exit_status), crashes_, (state_.path() / kLogFileName).string()));
    }
    for (const double until = monotonic_seconds() + (0.5 * static_cast<double>(fruitless_));
         monotonic_seconds() < until && !console_->wants_to_stop();) {
      std::this_thread::sleep_for(std::chrono::milliseconds(20));
    }
    if (console_->wants_to_stop()) return end(record::status::kInterrupted, "it was told to stop");
    again(fmt::format("The command ended with {}, and starts again.", status_text(result.exit_status)));
  }

  void again(const std::string& message) {
    console_->tell(message);
    state_.begin_stretch();
  }

  const RunOptions* options_;
  const Console* console_;
  RunState state_;
  JobLog log_;
  Rehearsal rehearsal_;
  RunOutcome outcome_;
  std::optional<double> deadline_;
  std::int64_t fruitless_ = 0;
  std::int64_t best_step_ = 0;
  int crashes_ = 0;
  bool has_kept_doubtful_files_ = false;
};

}  // namespace

RunOutcome supervise(const RunOptions& options, const Console& console) {
  return Supervisor(options, console).run();
}

}  // namespace trainfare::launch
