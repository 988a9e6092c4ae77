#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include "base/secrets.h"
#include "launch/folder_watch.h"
#include "launch/job_log.h"
#include "support/testing.h"

namespace trainfare::launch {
namespace {

// A script's folder, on a clock that moves only when told to. A file's size stands for the step that it
// holds.
class Script {
 public:
  void write(const std::string& name, std::int64_t bytes) { tree[name] = {bytes, ++writes_}; }
  // What was saved meanwhile.
  std::vector<Tree> wait(double seconds) {
    std::vector<Tree> saved;
    for (const double until = now_ + seconds; now_ < until - 1e-9;) {
      watch.look(tree, open, now_ += 0.1);
      if (const auto complete = watch.complete()) watch.mark_saved(saved.emplace_back(*complete));
    }
    return saved;
  }

  Tree tree;
  std::set<std::string> open;
  FolderWatch watch{{}, {}, 2};

 private:
  double now_ = 0;
  std::int64_t writes_ = 0;
};

TEST(FolderWatch, WaitsForAFileThatIsOpenHoweverStillItIs) {
  Script script;
  script.write("model.pt", 5);
  script.open = {"model.pt"};
  EXPECT_TRUE(script.wait(200).empty());
  EXPECT_EQ(script.watch.obstacle(120), "model.pt");
  script.open = {};
  EXPECT_TRUE(script.wait(1.5).empty());
  EXPECT_EQ(script.wait(60).size(), 1);
}

TEST(FolderWatch, SavesAFinishedFolderWhileTheNextIsWritten) {
  Script script;
  script.write("checkpoint-10/model.pt", 10);
  script.wait(1);
  script.write("checkpoint-20/model.pt", 20);
  script.open = {"checkpoint-20/model.pt"};
  const std::vector<Tree> saved = script.wait(10);
  ASSERT_EQ(saved.size(), 1);
  EXPECT_EQ(saved[0], (Tree{{"checkpoint-10/model.pt", {10, 1}}}));
}

TEST(FolderWatch, TakesNeitherADeletionNorWhatACrashLeftForACheckpoint) {
  Script script;
  script.write("checkpoint-10/model.pt", 10);
  const Tree saved = script.tree;
  script.write("checkpoint-20/model.pt", 1);
  script.watch = FolderWatch(saved, script.tree, 2);
  script.tree.erase("checkpoint-10/model.pt");
  EXPECT_TRUE(script.wait(10).empty());
  script.write("checkpoint-30/model.pt", 30);
  EXPECT_EQ(script.wait(10), (std::vector<Tree>{{{"checkpoint-30/model.pt", {30, 3}}}}));
}

RC_GTEST_PROP(FolderWatch, SavesOnlyFilesThatBelongTogetherHoweverOftenTheScriptSaves, ()) {
  const int tenths_within = *rc::gen::inRange(1, 15);
  const int tenths_between = (3 * tenths_within) + *rc::gen::inRange(2, 40);
  Script script;
  std::size_t count = 0;
  for (std::int64_t step = 100; step > 80; --step) {
    script.write("model.pt", step);
    RC_ASSERT(script.wait(tenths_within / 10.0).empty());
    script.write("optimizer.pt", step);
    count += script.wait(tenths_between / 10.0).size();
  }
  RC_ASSERT(count >= 2U);
}

TEST(JobLog, ADayOfChatterStaysUnderANotebooksLimit) {
  const TemporaryFolder folder;
  std::vector<std::string> shown;
  JobLog log(folder.path() / "log", [&](const std::string& line) { shown.push_back(line); }, 0);
  for (int second = 0; second < 86'400; second += 3) {
    log.write("\r 10%|\x1b[32m#\x1b[0m|\rloss 1\n", second);
    log.tick(second);
  }
  EXPECT_LT(shown.size(), 4000);
  EXPECT_GT(shown.size(), 2000);
  EXPECT_EQ(shown.back(), "[+9 lines] loss 1");
}

TEST(Secrets, AreHiddenAndNothingElseIs) {
  EXPECT_EQ(command_without_secrets({"t.py", "--hf_token", "abc", "--api-key=abc", "--max_tokens", "9",
                                     "--text_key=body", "WANDB_API_KEY=abc", "https://me:abc@host/x"}),
            "t.py --hf_token *** '--api-key=***' --max_tokens 9 --text_key=body 'WANDB_API_KEY=***' "
            "'https://***@host/x'");
  EXPECT_EQ(without_secrets("bad key: hunter22", ":sftp,host=h,pass='hunter22':x"), "bad key: ***");
}

}  // namespace
}  // namespace trainfare::launch
