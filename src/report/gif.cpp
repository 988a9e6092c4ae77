#include <gif_lib.h>

#include <algorithm>
#include <array>
#include <memory>

#include "base/error.h"
#include "report/play_text.h"

namespace trainfare::report {
namespace {

constexpr int kGifZoom = 2;

// Of what differs between two frames, and at least one pixel.
struct Box {
  int top = 0;
  int left = 0;
  int bottom = 0;
  int right = 0;

  Box(std::string_view before, std::string_view after, int width) {
    bool is_empty = true;
    for (int i = 0; i < std::ssize(after); ++i) {
      if (!before.empty() && before[i] == after[i]) continue;
      if (std::exchange(is_empty, false)) top = i / width, left = right = i % width;
      left = std::min(left, i % width);
      right = std::max(right, i % width);
      bottom = i / width;
    }
  }
};

void check_gif(int result) {
  if (result != GIF_OK) throw Error("cannot encode the GIF");
}

void put_frame(GifFileType* gif, std::string_view before, std::string_view after, int width) {
  constexpr int kHundredths = (100 + (record::Film::kFramesPerSecond / 2)) / record::Film::kFramesPerSecond;
  const GraphicsControlBlock control{DISPOSE_DO_NOT, false, kHundredths, NO_TRANSPARENT_COLOR};
  std::array<GifByteType, 4> extension{};
  check_gif(EGifPutExtension(gif, GRAPHICS_EXT_FUNC_CODE,
                             static_cast<int>(EGifGCBToExtension(&control, extension.data())),
                             extension.data()));
  const Box box(before, after, width);
  const int columns = kGifZoom * (box.right - box.left + 1);
  const int rows = kGifZoom * (box.bottom - box.top + 1);
  check_gif(EGifPutImageDesc(gif, kGifZoom * box.left, kGifZoom * box.top, columns, rows, false, nullptr));
  std::vector<GifPixelType> line(columns);
  for (int row = 0; row < rows; ++row) {
    for (int column = 0; column < columns; ++column)
      line[column] = after[((box.top + (row / kGifZoom)) * width) + box.left + (column / kGifZoom)];
    check_gif(EGifPutLine(gif, line.data(), columns));
  }
}

}  // namespace

std::string gif_of(const record::Film& film) {
  std::string bytes;
  const auto append = [](GifFileType* gif, const GifByteType* data, int size) {
    static_cast<std::string*>(gif->UserData)->append(data, data + size);
    return size;
  };
  std::unique_ptr<GifFileType, decltype([](GifFileType* gif) { EGifCloseFile(gif, nullptr); })> gif(
      EGifOpen(&bytes, append, nullptr));
  check_gif(gif ? GIF_OK : GIF_ERROR);
  std::array<GifColorType, 256> colours{};
  film.palette.copy(reinterpret_cast<char*>(colours.data()), sizeof colours);
  const ColorMapObject palette{colours.size(), 8, false, colours.data()};
  EGifSetGifVersion(gif.get(), true);
  check_gif(EGifPutScreenDesc(gif.get(), kGifZoom * film.width, kGifZoom * film.height(), 8, 0, &palette));
  // Netscape's extension, which makes it repeat for ever.
  check_gif(EGifPutExtensionLeader(gif.get(), APPLICATION_EXT_FUNC_CODE));
  check_gif(EGifPutExtensionBlock(gif.get(), 11, "NETSCAPE2.0"));
  check_gif(EGifPutExtensionBlock(gif.get(), 3, "\1\0\0"));
  check_gif(EGifPutExtensionTrailer(gif.get()));
  std::string_view before;
  for (const std::string& frame : film.frames)
    put_frame(gif.get(), std::exchange(before, frame), frame, film.width);
  gif.reset();
  return bytes;
}

}  // namespace trainfare::report
