#include "base/byte_source.h"

#include <iconv.h>
#include <unistd.h>
#include <zlib.h>

#include <cerrno>
#include <memory>
#include <system_error>
#include <utility>
#include <vector>

#include "base/error.h"
#include "base/files.h"

namespace trainfare {
namespace {

constexpr std::size_t kBlockBytes = std::size_t{1} << 18U;

// Through zlib, because libarchive does not verify gzip's checksum.
ByteSource read_through_zlib(gzFile opened, const std::string& origin) {
  if (opened == nullptr) throw BadInput("cannot read {}: {}", origin, std::generic_category().message(errno));
  gzbuffer(opened, kBlockBytes / 2);
  return [origin, file = std::shared_ptr<gzFile_s>(opened, gzclose),
          block = std::vector<std::byte>(kBlockBytes)]() mutable {
    const int count = gzread(file.get(), block.data(), kBlockBytes);
    int status = Z_OK;
    gzerror(file.get(), &status);
    if (status == Z_ERRNO)
      throw BadInput("cannot read {}: {}", origin, std::generic_category().message(errno));
    if (status == Z_BUF_ERROR) throw BadInput("{} is cut short: its gzip stream ends early", origin);
    if (status != Z_OK) throw BadInput("{} is damaged: its gzip stream does not check out", origin);
    return std::span<const std::byte>(block).first(static_cast<std::size_t>(count));
  };
}

ByteSource starting_with(std::string first, ByteSource rest) {
  return [first = std::move(first), rest = std::move(rest), is_given = false]() mutable {
    return std::exchange(is_given, true) || first.empty() ? rest() : bytes_of(first);
  };
}

ByteSource from_utf16(ByteSource source, const std::string& origin) {
  return [source = std::move(source), origin, in = std::string(), out = std::string(),
          converter = std::shared_ptr<void>(iconv_open("UTF-8", "UTF-16"), iconv_close)]() mutable {
    in += text_of(source());  // After what the last block left of a character.
    out.resize(2 * in.size());
    char* from = in.data();
    char* to = out.data();
    std::size_t in_left = in.size();
    std::size_t out_left = out.size();
    if (iconv(converter.get(), &from, &in_left, &to, &out_left) == SIZE_MAX && errno == EILSEQ) {
      throw BadInput("{} begins as UTF-16, but is not that throughout", origin);
    }
    in.erase(0, in.size() - in_left);
    return bytes_of(out).first(out.size() - out_left);
  };
}

}  // namespace

ByteSource open_file(const std::filesystem::path& path) {
  const std::string origin = path.string();
  return read_through_zlib(gzopen(path.c_str(), "rbe"), origin);
}

ByteSource open_standard_input() {
  return read_through_zlib(gzdopen(dup(STDIN_FILENO), "rb"), "standard input");
}

std::string peek(ByteSource& source) {
  std::string first(text_of(source()));
  source = starting_with(first, std::move(source));
  return first;
}

ByteSource as_utf8(ByteSource source, const std::string& origin) {
  std::string first(text_of(source()));
  if (first.starts_with("\xEF\xBB\xBF")) first.erase(0, 3);
  const bool is_utf16 = first.starts_with("\xFF\xFE") || first.starts_with("\xFE\xFF");
  source = starting_with(std::move(first), std::move(source));
  return is_utf16 ? from_utf16(std::move(source), origin) : source;
}

std::string read_text_file(const std::filesystem::path& path, std::size_t limit_bytes) {
  const ByteSource source = as_utf8(open_file(path), path.string());
  std::string text;
  for (auto block = source(); !block.empty(); block = source()) {
    text += text_of(block);
    if (text.size() > limit_bytes) {
      throw BadInput("{} is larger than the limit of {} MiB", path.string(), limit_bytes >> 20U);
    }
  }
  return text;
}

}  // namespace trainfare
