#include "base/download.h"

#include <curl/curl.h>

#include <array>
#include <cstdlib>
#include <exception>
#include <memory>

#include "base/error.h"

namespace trainfare {
namespace {

struct Transfer {
  CURL* handle;
  const ByteSink* sink;
  const DownloadProgress* progress;
  std::int64_t received_bytes = 0;
  std::exception_ptr failure;
};

std::size_t receive(char* data, std::size_t /*one*/, std::size_t count, void* context) {
  auto& transfer = *static_cast<Transfer*>(context);
  try {
    (*transfer.sink)(bytes_of({data, count}));
    transfer.received_bytes += static_cast<std::int64_t>(count);
    curl_off_t total_bytes = 0;
    curl_easy_getinfo(transfer.handle, CURLINFO_CONTENT_LENGTH_DOWNLOAD_T, &total_bytes);
    (*transfer.progress)(transfer.received_bytes, std::max<std::int64_t>(total_bytes, 0));
    return count;
  } catch (...) {
    transfer.failure = std::current_exception();  // It must not unwind through C.
    return 0;
  }
}

// The path built into libcurl is that of the machine that built it, which a packaged copy has left behind.
const char* system_certificates() {
  const std::array<const char*, 5> candidates{
      std::getenv("SSL_CERT_FILE"), "/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt",
      "/etc/ssl/ca-bundle.pem", "/etc/ssl/cert.pem"};
  for (const char* path : candidates) {
    std::error_code ignored;
    if (path != nullptr && std::filesystem::exists(path, ignored)) return path;
  }
  return nullptr;
}

}  // namespace

void download(const std::string& url, const ByteSink& sink, std::int64_t limit_bytes,
              const DownloadProgress& progress) {
  const std::unique_ptr<CURL, decltype(&curl_easy_cleanup)> owner(curl_easy_init(), curl_easy_cleanup);
  CURL* handle = owner.get();
  if (handle == nullptr) throw Error("{}: libcurl did not start", url);
  Transfer transfer{.handle = handle, .sink = &sink, .progress = &progress};
  std::array<char, CURL_ERROR_SIZE> cause{};
  curl_easy_setopt(handle, CURLOPT_URL, url.c_str());
  curl_easy_setopt(handle, CURLOPT_USERAGENT, "trainfare/" TRAINFARE_VERSION);
  curl_easy_setopt(handle, CURLOPT_FOLLOWLOCATION, 1L);
  curl_easy_setopt(handle, CURLOPT_FAILONERROR, 1L);
  curl_easy_setopt(handle, CURLOPT_CONNECTTIMEOUT, 10L);
  curl_easy_setopt(handle, CURLOPT_LOW_SPEED_LIMIT, 100L);
  curl_easy_setopt(handle, CURLOPT_LOW_SPEED_TIME, 30L);
  curl_easy_setopt(handle, CURLOPT_MAXFILESIZE_LARGE, static_cast<curl_off_t>(limit_bytes));
  curl_easy_setopt(handle, CURLOPT_ERRORBUFFER, cause.data());
  curl_easy_setopt(handle, CURLOPT_WRITEFUNCTION, receive);
  curl_easy_setopt(handle, CURLOPT_WRITEDATA, &transfer);
  if (const char* certificates = system_certificates())
    curl_easy_setopt(handle, CURLOPT_CAINFO, certificates);

  const CURLcode result = curl_easy_perform(handle);
  if (transfer.failure) std::rethrow_exception(transfer.failure);
  if (result != CURLE_OK)
    throw Error("{}: {}", url, cause[0] != '\0' ? cause.data() : curl_easy_strerror(result));
}

}  // namespace trainfare
