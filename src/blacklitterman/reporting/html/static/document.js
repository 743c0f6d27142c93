// Plotly cannot redraw during print layout, so each chart also gets an SVG image of this width.
const PRINT_WIDTH_PIXELS = 760;
// A printed chart is compressed to this height, so that it leaves no large gap on the page before.
const MAX_PRINT_HEIGHT_PIXELS = 270;
// It stays tall enough for its frame and for each labeled row.
const FRAME_HEIGHT_PIXELS = 84;
const MIN_ROW_HEIGHT_PIXELS = 12;

function computePrintHeight({ height, yaxis }) {
  const rowsHeight = MIN_ROW_HEIGHT_PIXELS * (yaxis?.tickvals?.length ?? 0);
  return Math.min(height, Math.max(MAX_PRINT_HEIGHT_PIXELS, FRAME_HEIGHT_PIXELS + rowsHeight));
}

async function drawAllCharts() {
  const charts = JSON.parse(document.getElementById("charts").textContent);
  const plots = [...document.querySelectorAll(".plot")];
  await Promise.all(plots.map((plot, i) => drawChart(plot, charts[i])));
  await Promise.all(
    plots.map(async (plot, i) => {
      const chart = applyTheme(charts[i], PRINT_WIDTH_PIXELS);
      const height = computePrintHeight(chart.layout);
      Object.assign(chart.layout, { height, font: { size: 11 } });
      const image = Object.assign(new Image(), { className: "paper", alt: plot.ariaLabel });
      image.src = await Plotly.toImage(chart, { format: "svg", width: PRINT_WIDTH_PIXELS, height });
      plot.after(image);
    }),
  );
  document.body.dataset.drawn = plots.length;
}

drawAllCharts();
