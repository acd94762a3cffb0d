#include "tools/cli/scale/plot.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <span>

#include "tools/cli/base/text.h"

namespace treadle::cli {
namespace {

using Row = Scaling::Row;

constexpr double kWidth = 860;
constexpr double kHeight = 420;
constexpr double kMargin = 24;
constexpr double kPanelWidth = 346;
constexpr double kTop = 104;
constexpr double kBottom = 316;

// It paints its own background, so it is legible on a page of either scheme. The modes' colours are
// Okabe and Ito's, which the colour-blind can tell apart.
constexpr std::string_view kStyle = R"(<style>
text { font: 13px system-ui, "Segoe UI", Helvetica, Arial, sans-serif; fill: #1f2328 }
.title { font-size: 17px; font-weight: 600 } .heading { font-weight: 600 } .note { fill: #59636e }
.page { fill: #fff } .past { fill: #f0f2f4 } .grid { stroke: #d8dee4 }
.line { fill: none; stroke: currentColor; stroke-width: 2; stroke-linejoin: round }
.dot { fill: currentColor } .band { fill: currentColor; opacity: 0.15 }
.ceiling { color: #1f2328; stroke-dasharray: 6 4 } .ideal { color: #8c959f; stroke-dasharray: 2 3 }
.inter-op { color: #0072b2 } .intra-op { color: #d55e00 } .callers { color: #009e73 }
@media (prefers-color-scheme: dark) {
text { fill: #e6edf3 } .note { fill: #9198a1 }
.page { fill: #0d1117 } .past { fill: #1a2029 } .grid { stroke: #30363d }
.ceiling { color: #e6edf3 } .inter-op { color: #56b4e9 } .intra-op { color: #e69f00 }
}
</style>
)";

std::string escaped(std::string_view text) {
  std::string result;
  for (const char c : printable(text)) {
    result += c == '&' ? "&amp;" : c == '<' ? "&lt;" : c == '>' ? "&gt;" : std::string(1, c);
  }
  return result;
}

// The end of a long name, which for a path says the most.
std::string shortened(const std::string& name) {
  constexpr size_t kLongest = 60;
  if (name.size() <= kLongest) return name;
  size_t start = name.size() - kLongest;
  while (start < name.size() && (name[start] & 0xc0) == 0x80) ++start;
  return "..." + name.substr(start);
}

std::string text(double x, double y, std::string_view style, std::string_view anchor,
                 std::string_view words) {
  return fmt::format("<text x='{:.1f}' y='{:.1f}' class='{}' text-anchor='{}'>{}</text>\n", x, y,
                     style, anchor, escaped(words));
}

std::string rule(double x1, double y1, double x2, double y2, std::string_view style) {
  return fmt::format("<path d='M{:.1f} {:.1f}L{:.1f} {:.1f}' class='{}'/>\n", x1, y1, x2, y2,
                     style);
}

// 1, 2 or 5 times a power of ten, so that at most six steps reach `most`.
double round_step(double most) {
  const double power = std::pow(10, std::floor(std::log10(most / 6)));
  for (const double digit : {1, 2, 5}) {
    if (6 * digit * power >= most) return digit * power;
  }
  return 10 * power;
}

// A chart of efficiency, or of that times the threads.
class Panel {
 public:
  Panel(const Scaling& scaling, std::span<const std::span<const Row>> modes, bool speedup)
      : modes_(modes),
        speedup_(speedup),
        left_(speedup ? kWidth - kMargin - kPanelWidth : kMargin + 40),
        most_threads_(std::max(2, modes.front().back().threads)) {
    top_ = value(most_threads_, 1);
    for (const Row& row : scaling.rows) {
      top_ = std::max(top_, value(row.threads, std::max(row.efficiency, row.ceiling)));
    }
    top_ *= 1.08;
  }

  std::string draw() const {
    const std::span<const Row> rows = modes_.front();
    std::string svg = shade(rows) + axes();
    svg += text(left_ - 40, kTop - 16, "heading", "start",
                speedup_ ? "Throughput, over that of one thread" : "Efficiency");
    svg += rule(x(1), y(1, 1), x(most_threads_), y(most_threads_, 1), "line ideal");
    for (const std::span<const Row> mode : modes_) svg += series(mode);
    svg += "<polyline class='line ceiling' points='";
    for (const Row& row : rows) svg += point(row.threads, row.ceiling);
    return svg + "'/>\n";
  }

 private:
  double value(int threads, double efficiency) const {
    return efficiency * (speedup_ ? threads : 100);
  }
  double x(double threads) const {
    constexpr double kInset = 12;
    return left_ + kInset + (kPanelWidth - 2 * kInset) * (threads - 1) / (most_threads_ - 1);
  }
  double y(double value) const { return kBottom - (kBottom - kTop) * std::min(value / top_, 1.0); }
  double y(int threads, double efficiency) const { return y(value(threads, efficiency)); }
  std::string point(int threads, double efficiency) const {
    return fmt::format("{:.1f},{:.1f} ", x(threads), y(threads, efficiency));
  }

  std::string shade(std::span<const Row> rows) const {
    const auto first =
        std::ranges::find_if(rows, [](const Row& row) { return row.past_cores || row.past_quota; });
    if (first == rows.begin() || first == rows.end()) return {};
    const double start = x(std::prev(first)->threads);
    const double end = left_ + kPanelWidth;
    return fmt::format("<rect x='{:.1f}' y='{}' width='{:.1f}' height='{}' class='past'/>\n", start,
                       kTop, end - start, kBottom - kTop) +
           text(end - 6, kBottom - 8, "note", "end",
                first->past_cores ? "past the physical cores" : "past the CPU quota");
  }

  std::string axes() const {
    std::string svg;
    const double step = round_step(top_);
    for (int i = 0; i * step <= top_; ++i) {
      const double level = y(i * step);
      svg += rule(left_, level, left_ + kPanelWidth, level, "grid");
      svg += text(left_ - 6, level + 4, "note", "end",
                  fmt::format("{:g}{}", i * step, speedup_ ? "\u00D7" : "%"));
    }
    int stride = 1;
    while (most_threads_ > 8 * stride) stride *= 2;
    for (int tick = stride == 1 ? 1 : 0; tick <= most_threads_; tick += stride) {
      const int threads = std::max(tick, 1);
      svg += rule(x(threads), kBottom, x(threads), kBottom + 4, "grid");
      svg += text(x(threads), kBottom + 18, "note", "middle", std::to_string(threads));
    }
    return svg + text(left_ + kPanelWidth / 2, kBottom + 36, "note", "middle", "threads");
  }

  // A line in a band as wide as its spread.
  std::string series(std::span<const Row> rows) const {
    std::string line;
    std::string band;
    std::string dots;
    for (const Row& row : rows) {
      line += point(row.threads, row.efficiency);
      band.insert(0, point(row.threads, row.efficiency * std::max(0.0, 1 - row.spread / 2)));
      band += point(row.threads, row.efficiency * (1 + row.spread / 2));
      dots += fmt::format("<circle cx='{:.1f}' cy='{:.1f}' r='{}' class='dot'/>", x(row.threads),
                          y(row.threads, row.efficiency), rows.size() > 8 ? 2 : 3.5);
    }
    return fmt::format(
        "<g class='{}'><polygon class='band' points='{}'/><polyline class='line' points='{}'/>"
        "{}</g>\n",
        words_for(rows.front().mode).name, band, line, dots);
  }

  std::span<const std::span<const Row>> modes_;
  bool speedup_;
  double left_;
  int most_threads_;
  double top_;
};

std::string legend(std::span<const std::span<const Row>> modes) {
  constexpr double kColumn = 284;
  std::string svg;
  const auto add = [&](double column, double row, std::string_view style, std::string_view words) {
    const double x = kMargin + column * kColumn;
    const double y = kBottom + 60 + 22 * row;
    svg += rule(x, y, x + 22, y, fmt::format("line {}", style));
    svg += text(x + 28, y + 4, "", "start", words);
  };
  double column = 0;
  for (const std::span<const Row> mode : modes) {
    const ModeWords& words = words_for(mode.front().mode);
    add(column++, 0, words.name, fmt::format("{}: {}", words.name, words.meaning));
  }
  add(0, 1, "ceiling", "ceiling: independent processes");
  add(1, 1, "ideal", "ideal");
  return svg;
}

}  // namespace

std::string plot(const Scaling& scaling) {
  const std::vector<std::span<const Row>> modes = scaling.by_mode();
  const std::string title =
      fmt::format("{} scaling of {}", scaling.strong ? "Strong" : "Weak", shortened(scaling.work));
  return fmt::format(
             "<svg xmlns='http://www.w3.org/2000/svg' width='{0}' height='{1}' "
             "viewBox='0 0 {0} {1}' role='img'>\n<title>{2}</title>\n{3}"
             "<rect width='{0}' height='{1}' rx='8' class='page'/>\n",
             kWidth, kHeight, escaped(title), kStyle) +
         text(kMargin, 34, "title", "start", title) +
         text(kMargin, 55, "note", "start",
              fmt::format("{}, {}. Medians of {} rounds; a band is the middle half.", scaling.cpu,
                          count_of(scaling.cores, "core"), scaling.rounds)) +
         Panel(scaling, modes, false).draw() + Panel(scaling, modes, true).draw() + legend(modes) +
         "</svg>\n";
}

}  // namespace treadle::cli
