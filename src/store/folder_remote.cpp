#include "base/error.h"
#include "base/files.h"
#include "store/remote.h"

namespace trainfare::store {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t kMostFileBytes = std::size_t{256} << 20U;

class FolderRemote final : public Remote {
 public:
  FolderRemote(const fs::path& root, std::stop_token cancel)
      : root_((fs::absolute(root) / "").lexically_normal().parent_path()), cancel_(std::move(cancel)) {}

  Sizes list() override {
    check_reachable();
    Sizes sizes;
    for (const char* folder : kFolders) {
      std::error_code error;
      for (fs::directory_iterator entry(root_ / folder, error), end; entry != end; entry.increment(error)) {
        std::error_code is_gone;
        const auto bytes = static_cast<std::int64_t>(entry->file_size(is_gone));
        if (!is_gone) sizes[fmt::format("{}/{}", folder, entry->path().filename().string())] = bytes;
      }
      if (error && error != std::errc::no_such_file_or_directory)
        throw Error("cannot list {}: {}", (root_ / folder).string(), error.message());
    }
    return sizes;
  }

  void upload(const fs::path& from, const Paths& paths) override {
    check_reachable();
    for (const std::string& path : paths) copy(from / path, root_ / path);
  }

  void download(const Paths& paths, const fs::path& to) override {
    for (const std::string& path : paths) {
      if (std::error_code error; fs::exists(root_ / path, error) || error) copy(root_ / path, to / path);
    }
    check_reachable();
  }

  void remove(const Paths& paths) override {
    for (const std::string& path : paths) {
      if (std::error_code error; !fs::remove(root_ / path, error) && error)
        throw Error("cannot remove {}: {}", (root_ / path).string(), error.message());
    }
  }

 private:
  // Creating the path to a drive that is not mounted would put the checkpoints on the disk that they must
  // outlive.
  void check_reachable() {
    std::error_code ignored;
    if (fs::is_directory(root_, ignored)) {
      has_existed_ = true;
    } else if (fs::exists(root_, ignored)) {
      throw Error("it is not a folder");
    } else if (has_existed_ || !fs::is_directory(root_.parent_path(), ignored)) {
      throw Error("{} does not exist; is its drive mounted?",
                  (has_existed_ ? root_ : root_.parent_path()).string());
    }
  }

  void copy(const fs::path& from, const fs::path& to) const {
    if (cancel_.stop_requested()) throw Error("time ran out");
    make_folder(to.parent_path());
    write_file_atomically(to, bytes_of(read_file(from, kMostFileBytes)));
  }

  fs::path root_;
  std::stop_token cancel_;
  bool has_existed_ = false;
};

}  // namespace

std::unique_ptr<Remote> open_folder(const fs::path& root, const std::stop_token& cancel) {
  return std::make_unique<FolderRemote>(root, cancel);
}

}  // namespace trainfare::store
