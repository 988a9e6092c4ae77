#include "launch/upload.h"

#include <fmt/ranges.h>
#include <fnmatch.h>
#include <re2/re2.h>

#include <algorithm>
#include <set>
#include <span>
#include <sstream>

#include "base/error.h"
#include "base/files.h"
#include "base/helper_process.h"
#include "base/text.h"
#include "base/units.h"
#include "record/run_record.h"

namespace trainfare::launch {
namespace {

namespace fs = std::filesystem;

constexpr const char* kSkyIgnore = ".skyignore";

bool is_present(const fs::path& path) {
  std::error_code ignored;
  return fs::exists(path, ignored);
}

bool lies_in(const fs::path& path, const fs::path& folder) {
  return std::ranges::mismatch(folder, path).in1 == folder.end();
}

bool is_in_repository(const fs::path& folder) {
  return is_present(folder / ".git") ||
         (folder.has_relative_path() && is_in_repository(folder.parent_path()));
}

bool is_credential_folder(const fs::path& folder) {
  static const RE2 name(
      R"(/(\.(aws|azure|cloudflare|gnupg|kaggle|kube|lambda_cloud|oci|runpod|secrets|sky|ssh)|\.config/(gcloud|gh|rclone|vastai))$)");
  return RE2::PartialMatch(folder.native(), name);
}

bool is_credential_file(const fs::path& path, std::uintmax_t bytes) {
  static const RE2 example(R"((?i)[._-](example|sample|template|dist)(\.\w+)?$)");
  static const RE2 name(
      R"((?i)/(\.env([._-][^/]*)?|[^/]*\.(env|p12|pfx|ppk)|\.(envrc|git-credentials|npmrc|pgpass|pypirc|s3cfg|boto|secrets)|)"
      R"([._]netrc|rclone\.conf|kaggle\.json|\.?(credentials|secrets?)(\.(csv|ini|json|toml|txt|ya?ml))?|client_secret[^/]*\.json|)"
      R"([^/]*_accesskeys\.csv|id_(rsa|dsa|ecdsa|ed25519)|\.?(\w+[_-])?(api|hf|access)[_-]?(key|token)(\.txt)?|)"
      R"(\.?huggingface/(token|stored_tokens)|\.docker/config\.json|\.dvc/config\.local)$)");
  if (RE2::PartialMatch(path.native(), name)) return !RE2::PartialMatch(path.native(), example);
  // Keys go by any name, but are small, and of few types.
  constexpr std::uintmax_t kMostKeyBytes = 16'384;
  static const std::set<fs::path> types{"", ".cfg", ".conf", ".ini", ".json", ".key", ".pem", ".txt"};
  static const RE2 key(
      R"re(-----BEGIN [A-Z ]*PRIVATE KEY|"refresh_token"\s*:\s*"|(?i:secret_access_key)"?\s*[=:]\s*"?\w)re",
      RE2::Latin1);
  return bytes <= kMostKeyBytes && types.contains(path.extension()) &&
         RE2::PartialMatch(read_file(path, 2 * kMostKeyBytes), key);
}

// The lines of a .skyignore, or of a .gitignore that no repository has.
class IgnoreFile {
 public:
  IgnoreFile() = default;
  explicit IgnoreFile(const fs::path& file) {
    if (!is_present(file)) return;
    std::istringstream lines(read_file(file, std::size_t{16} << 20U));
    for (std::string line; std::getline(lines, line);) {
      if (line.starts_with("\xEF\xBB\xBF")) line.erase(0, 3);
      std::string_view text = trimmed(line);
      if (text.empty() || text == "!" || text.starts_with('#')) continue;
      Rule rule{.ignores = !text.starts_with('!'), .needs_folder = text.ends_with('/')};
      if (!rule.ignores) text.remove_prefix(1);
      if (!text.starts_with('/')) rule.parts.emplace_back("**");
      for (const fs::path& part : fs::path(text).relative_path()) {
        if (!part.empty() && part != ".") rule.parts.push_back(part);
      }
      rules_.push_back(std::move(rule));
    }
  }

  [[nodiscard]] bool lists(const fs::path& relative, bool is_folder) const {
    const std::vector<std::string> names(relative.begin(), relative.end());
    bool is_listed = false;
    for (const Rule& rule : rules_) {
      if ((is_folder || !rule.needs_folder) && matches(rule.parts, names)) is_listed = rule.ignores;
    }
    return is_listed;
  }

 private:
  struct Rule {
    bool ignores = true;
    bool needs_folder = false;
    std::vector<std::string> parts;
  };

  static bool matches(std::span<const std::string> parts, std::span<const std::string> names) {
    if (parts.empty()) return names.empty();
    if (parts[0] == "**")
      return matches(parts.subspan(1), names) || (!names.empty() && matches(parts, names.subspan(1)));
    return !names.empty() && ::fnmatch(parts[0].c_str(), names[0].c_str(), 0) == 0 &&
           matches(parts.subspan(1), names.subspan(1));
  }

  std::vector<Rule> rules_;
};

class FileCollector {
 public:
  FileCollector(const fs::path& folder, const std::vector<fs::path>& omitted) {
    upload_.folder = fs::canonical(folder);
    for (const fs::path& path : omitted) omitted_.insert(fs::weakly_canonical(path));
    omitted_.erase(upload_.folder);
    upload_.needs_staging = is_in_repository(upload_.folder);
  }

  void obey_ignore_files() {
    const fs::path& root = upload_.folder;
    if (is_present(root / kSkyIgnore)) {
      ignore_file_ = IgnoreFile(root / kSkyIgnore);
    } else if (asks_git_ = is_in_repository(root) && ask_git(root); !asks_git_) {
      ignore_file_ = IgnoreFile(root / ".gitignore");
    }
  }

  Upload collect() && {
    try {
      add_folder("", upload_.folder);
    } catch (const fs::filesystem_error& error) {
      throw BadInput("cannot read {}: {}", error.path1().string(), error.code().message());
    }
    return std::move(upload_);
  }

 private:
  // False if Git cannot say, or ignores the folder as a whole.
  bool ask_git(const fs::path& folder) {
    if (!find_on_path("git")) return false;
    const HelperResult result = run_helper({"git", "-C", folder.string(), "ls-files", "-z", "--others",
                                            "--ignored", "--exclude-standard", "--directory"},
                                           {}, "", {});
    if (result.exit_status != 0 || result.output.starts_with("./")) return false;
    std::istringstream names(result.output);
    for (std::string name; std::getline(names, name, '\0');)
      omitted_.insert((folder / name / "").parent_path());
    return true;
  }

  [[nodiscard]] bool is_omitted(const fs::path& path) const {
    const bool is_folder = fs::is_directory(path);
    // An environment works only where it was made.
    if (is_folder && (is_present(path / "pyvenv.cfg") || is_present(path / "conda-meta"))) return true;
    // A run's folder, as after a rehearsal, has second copies of its checkpoints.
    if (is_folder && is_present(path / record::kFileName) && is_present(path / record::kSnapshotsName))
      return true;
    return path.filename() == ".git" || omitted_.contains(path) ||
           ignore_file_.lists(path.lexically_relative(upload_.folder), is_folder);
  }

  // Whether `test` holds for the path, or for a folder between it and the root.
  [[nodiscard]] bool holds_on_the_way_to(fs::path path, const auto& test) const {
    for (; path != upload_.folder; path = path.parent_path()) {
      if (test(path)) return true;
    }
    return false;
  }

  void add_folder(const fs::path& place, const fs::path& folder) {
    if (asks_git_ && !place.empty() && is_present(folder / ".git")) ask_git(folder);
    open_folders_.push_back(folder);
    std::vector<fs::directory_entry> entries(fs::directory_iterator(folder), {});
    std::ranges::sort(entries);
    for (const fs::directory_entry& entry : entries) {
      const fs::path name = entry.path().filename();
      const bool is_left_out = is_omitted(entry.path());
      upload_.needs_staging |=
          is_left_out || entry.is_symlink() || name == ".gitignore" || name == kSkyIgnore;
      if (is_left_out || name == kSkyIgnore) continue;
      entry.is_symlink() ? add_link(place / name, entry.path()) : add(place / name, entry.path());
    }
    open_folders_.pop_back();
  }

  // A bucket holds no links, so what they lead to goes in their place.
  void add_link(const fs::path& place, const fs::path& link) {
    std::error_code is_broken;
    const fs::path target = fs::canonical(link, is_broken);
    if (is_broken) return;
    if (!lies_in(target, upload_.folder)) {
      if (!omitted_.contains(target)) upload_.outward_links.push_back(place);
    } else if (holds_on_the_way_to(target, is_credential_folder)) {
      upload_.credentials.push_back(place);
    } else if (!holds_on_the_way_to(target, [&](const fs::path& path) { return is_omitted(path); }) &&
               std::ranges::count(open_folders_, target) == 0) {
      add(place, target);
    }
  }

  void add(const fs::path& place, const fs::path& source) {
    constexpr std::size_t kMostFiles = 5'000'000;
    const fs::file_status status = fs::status(source);
    const bool is_folder = fs::is_directory(status);
    if (!is_folder && !fs::is_regular_file(status)) return;
    if (++entry_count_ > kMostFiles) {
      throw BadInput("{} has over {} files; put them in a bucket, and give that as --data",
                     upload_.folder.string(), format_count(kMostFiles));
    }
    const std::uintmax_t bytes = is_folder ? 0 : fs::file_size(source);
    const auto is_credential = [&](const fs::path& path) {
      return is_folder ? is_credential_folder(path) : is_credential_file(path, bytes);
    };
    if (const fs::path named = upload_.folder / place;
        is_credential(source) || (named != source && is_credential(named))) {
      upload_.credentials.push_back(place);
      upload_.needs_staging = true;
    } else if (is_folder) {
      add_folder(place, source);
    } else {
      upload_.files.emplace_back(place, source);
      upload_.bytes += static_cast<std::int64_t>(bytes);
    }
  }

  Upload upload_;
  std::set<fs::path> omitted_;
  IgnoreFile ignore_file_;
  bool asks_git_ = false;
  std::vector<fs::path> open_folders_;
  std::size_t entry_count_ = 0;
};

std::string first_few(const std::vector<std::string>& names) {
  constexpr std::size_t kMostShown = 6;
  const std::span shown = std::span(names).first(std::min(names.size(), kMostShown));
  return fmt::format(
      "{}{}", fmt::join(shown, ", "),
      names.size() > shown.size() ? fmt::format(" and {} more", names.size() - shown.size()) : "");
}

}  // namespace

Upload code_in(const fs::path& folder, const std::vector<fs::path>& omitted) {
  FileCollector collector(folder, omitted);
  collector.obey_ignore_files();
  Upload upload = std::move(collector).collect();
  upload.needs_staging = true;
  return upload;
}

Upload data_in(const fs::path& folder, const std::vector<fs::path>& omitted) {
  return FileCollector(folder, omitted).collect();
}

void stage(const Upload& upload, const fs::path& to) {
  make_folder(to);
  for (const Upload::File& file : upload.files) {
    make_folder((to / file.place).parent_path());
    std::error_code error;
    fs::create_hard_link(file.source, to / file.place, error);
    if (error) fs::copy_file(file.source, to / file.place, error);
    if (error) {
      throw Error("cannot copy {} into {}: {}; XDG_CACHE_HOME moves that folder", file.source.string(),
                  to.string(), error.message());
    }
  }
  // With this, SkyPilot heeds no .gitignore.
  write_file_atomically(to / kSkyIgnore, {});
}

std::string summary_of(const Upload& upload, const std::string& name) {
  std::string text =
      fmt::format("{} ({} file{}, {} MB)", name, format_count(std::ssize(upload.files)),
                  upload.files.size() == 1 ? "" : "s", format_count((upload.bytes + 999'999) / 1'000'000));
  if (!upload.credentials.empty()) text += ", without the credentials in " + first_few(upload.credentials);
  if (!upload.outward_links.empty())
    text += ", without the links that lead out of it: " + first_few(upload.outward_links);
  return text;
}

}  // namespace trainfare::launch
